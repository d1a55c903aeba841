"""Can a penalty rescue a bad start? A reward for amplitude, and a cost on frequency."""

import numpy as np
from output import Output, panels, reached

import landscape as ls

out = Output.from_command_line(__doc__)
rewarded, taxed = ls.sinusoid().with_penalty("-w*a"), ls.sinusoid().with_penalty("w*b^2")
plain = ls.Descent("sgd", 0.001)

weights = out.size(np.arange(41) / 20, [0, 0.1, 0.5, 1, 2])
ends = ls.basins(rewarded, {"w": weights, "b": [1, 2, 5]}, plain)
data_loss = np.append(ends.minimum_data_loss, np.nan)[ends.basin]
figure, axes = panels(
    "A reward for amplitude spoils the good start, and rescues neither bad one",
    "The minimum of mse − w·a that full-batch descent at rate 0.001 reaches from a = 1, c = d = 0.",
    columns=3,
)
shown = {"amplitude a": reached(ends, "a"), "frequency b": reached(ends, "b"), "the data's own loss": data_loss}
for ax, (label, values) in zip(axes, shown.items(), strict=True):
    for b, column, dashes in zip(ends.b.values, np.transpose(np.asarray(values)), ("-", "-", "--"), strict=True):
        ax.plot(weights, column, dashes, label=f"from b = {b:g}")
    ax.set(xlabel="weight w", ylabel=label)
axes[0].legend()
out.save(figure, "reward.png")
out.save(ls.path(rewarded, {"b": [1.2, 2], "w": [0, 0.5, 2]}, plain, records=out.size(1000, 6)), "reward.gif")

# With noise as well, the large amplitude shakes the frequency loose.
shaken = ls.descend(
    rewarded.start_at(w=2, b=2), {"seed": range(200)}, ls.Descent("sgd", 0.01, batch_size=5, steps=5000)
)
shaken_b = np.abs(shaken.final_params.sel(parameter="b"))

axes = {"w": np.geomspace(0.01, 1, out.size(41, 5)), "b": np.linspace(0.05, 5, out.size(100, 21))}
pulled = ls.basins(taxed, axes, ls.Descent("sgd", 0.01, steps=10_000))
rescued = (np.abs(reached(pulled, "b") - 1) < 0.1).sel(b=pulled.b > 1.48).mean("b")
bias = 1 - reached(pulled, "b").sel(b=1, method="nearest")
out.save(pulled, "frequency-penalty.png")

four = {"w": [0.1, 0.5, 1, 2]}
out.report(
    weights=four["w"],
    starts=ends.b,
    amplitude=reached(ends, "a").sel(four),
    frequency=reached(ends, "b").sel(four),
    data_loss=ends.basin.copy(data=data_loss).sel(four),
    shaken={"moved_over_half": (np.abs(shaken_b - 1.8) > 0.5).mean(), "near_1": (np.abs(shaken_b - 1) < 0.2).mean()},
    frequency_penalty={"w": pulled.w, "high_starts_rescued": rescued, "bias_of_b": bias},
)
