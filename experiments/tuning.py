"""Choosing a rate and a momentum: by a table, by random search and by a dense map."""

import numpy as np
from output import Output

import landscape as ls

out = Output.from_command_line(__doc__)
problem, sgd = ls.sinusoid().start_at(b=1.3), ls.Descent("sgd")
usual = {"momentum": [0.8, 0.9, 0.95, 0.99], "learning_rate": [0.0001, 0.001, 0.01, 0.1]}
ranges = {"momentum": (0.0, 0.99), "learning_rate": (1e-4, 0.1, "log")}

table = ls.basins(problem, usual, sgd)
out.save(table, "tuning-table.png", colour="steps")

# Many searches of 16 draws each, the table's own budget, in one sweep.
searches = out.size(100, 10)
drawn = ls.basins(problem, ls.sample(ranges, 16 * searches, seed=0), sgd)
out.save(drawn.isel(start=slice(160)), "tuning-search.png", colour="steps")
steps = drawn.steps_to_converge.where(drawn.basin == 0).fillna(np.inf).values.reshape(searches, 16).min(axis=1)
from_lists = ls.scores(ls.basins(problem, ls.sample(usual, 8, seed=0), sgd))

axes = {"momentum": np.linspace(0, 0.99, out.size(67, 12)), "learning_rate": np.geomspace(1e-4, 1, out.size(129, 25))}
dense = ls.basins(problem, axes, sgd)
out.save(dense, "tuning-map.png", colour="steps")

# From inside a sharp well, with a wide one beside it.
axes["learning_rate"] = np.geomspace(1e-3, 3, out.size(129, 25))
wells = ls.basins(ls.open_problem("wells").start_at(x=-1.2, y=0.1), axes, sgd)
out.save(wells, "sharpness.png", colour="sharpness")
sharp, wide = wells.minimum_sharpness.values
leaves = wells.learning_rate.where(wells.basin == 1).min("learning_rate")

cells, dense_cells = ls.scores(table), ls.scores(dense)
best = dense_cells["steps"].idxmin()
out.report(
    table=cells.reset_index().to_dict("records"),
    search={"median_best_steps": np.median(steps), "beats_the_table": np.mean(steps < cells["steps"].min())},
    search_over_the_lists=from_lists.reset_index().to_dict("records"),
    dense_best={"momentum": best[0], "learning_rate": best[1], "steps": dense_cells.loc[best, "steps"]},
    dense_sharpness={"best": dense.minimum_sharpness[0], "sharpest_of_the_rest": dense.minimum_sharpness[1:].max()},
    wells={
        "loss": wells.minimum_loss,
        "sharpness": [sharp, wide],
        "momentum": wells.momentum,
        "lowest_rate_that_ends_in_the_wide_well": leaves,
        "limit_of_the_sharp_well": ls.stability_limit(sharp, wells.momentum),
    },
)
