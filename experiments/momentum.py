"""Plain, heavy-ball and Nesterov descent in a narrow valley, and then on the sinusoid."""

import numpy as np
from output import Output

import landscape as ls

out = Output.from_command_line(__doc__)
valley = ls.open_problem("quadratic")
SHARPNESS = valley.start["k"]

rivals = {
    "plain": ls.Descent("sgd", 0.038, steps=150),
    "heavy ball": ls.Descent("sgd", 0.038, momentum=0.6, steps=150),
    "Nesterov": ls.Descent("nesterov", 0.025, momentum=0.7, steps=150),
}
runs = ls.path(valley, None, rivals, plane={"y": (-1.3, 1.3), "x": (-4.4, 0.6)})
out.save(runs, "valley.png")
too_much = {
    "heavy ball": rivals["heavy ball"],
    "momentum 0.95": ls.Descent("sgd", 0.07, momentum=0.95, steps=150),
    "Nesterov at the plain rate": ls.Descent("nesterov", 0.038, momentum=0.6, steps=150),
}
wild = ls.path(valley, None, too_much, plane={"y": (-5, 5), "x": (-5, 5)})
out.save(wild, "overshoot.png")

# The edge of stability, measured between the last rate at which the loss falls and the first at which it grows.
axes = {"momentum": np.linspace(0, 0.95, out.size(58, 6)), "learning_rate": np.geomspace(0.002, 0.1, out.size(128, 32))}
methods = {"heavy ball": ls.Descent("sgd", steps=3000), "Nesterov": ls.Descent("nesterov", steps=3000)}
maps = ls.compare(valley, axes, methods)
out.save(maps, "stability.png", colour="steps")
grows = ~(maps.final_loss < runs.path_loss.sel(step=0)[0].item())
cell = np.log(axes["learning_rate"][1] / axes["learning_rate"][0])
edge = maps.learning_rate.where(grows).min("learning_rate") * np.exp(-cell / 2)
cells_off = {
    name: np.abs(
        np.log(edge.sel(optimizer=name) / ls.stability_limit(SHARPNESS, maps.momentum, name == "Nesterov"))
    ).max()
    / cell
    for name in methods
}
table = ls.scores(maps).reset_index().sort_values("steps", kind="stable")
fastest = {
    "plain": table.query("momentum == 0").iloc[0],
    **{name: table[table.optimizer == name].iloc[0] for name in methods},
}

side = out.size(96, 24)
usual = [
    ls.Descent("sgd", 0.01),
    ls.Descent("sgd", 0.01, momentum=0.9),
    ls.Descent("nesterov", 0.01, momentum=0.9),
    ls.Descent("adam", 0.01),
]
sinusoid = ls.compare(ls.sinusoid(), {"a": np.linspace(0.1, 2, side), "b": np.linspace(0.05, 3, side)}, usual)
out.save(sinusoid, "optimisers.png")

across = np.abs(runs.path_params.sel(parameter="y"))
out.report(
    steps=runs.steps_to_converge.to_series().to_dict(),
    zigzag_in_steps_10_to_30=across.sel(step=slice(10, 30)).max("step").to_series().to_dict(),
    overshoot_along_the_valley=wild.path_params.sel(parameter="x").max("step").to_series().to_dict(),
    widest_swing_across=np.abs(wild.path_params.sel(parameter="y")).max("step").to_series().to_dict(),
    wild_outcomes={name: ls.Status(status).label for name, status in wild.status.to_series().items()},
    edge_in_cells_from_theory=cells_off,
    fastest={name: row[["learning_rate", "momentum", "steps"]].to_dict() for name, row in fastest.items()},
    sinusoid=ls.scores(sinusoid).to_dict("index"),
)
