"""When minibatch noise frees a run that full-batch descent leaves stuck, and how a schedule then settles it."""

import numpy as np
from output import Output, panels

import landscape as ls

out = Output.from_command_line(__doc__)
x = 0.2 * np.arange(-50, 50)
y = np.sin(x) + 0.3 * np.random.default_rng(0).normal(size=100)
problem = ls.sinusoid(x, y)
STEPS = 2000

minima = ls.basins(problem.start_at(a=0.2, c=np.pi), {"b": [1, 1.46]}, ls.Descent("sgd", 0.01))
shallow = minima.minimum_params.sel(minimum=1).to_series().to_dict()
floor = minima.minimum_loss[0].item()
# With no amplitude, the slope is zero at the phase for which the wave is uncorrelated with the data.
turn = -np.angle(np.mean((y - y.mean()) * np.exp(1j * x)))
saddle = {"a": 0, "b": 1, "c": turn, "d": y.mean()}
places = {
    f"a shallow minimum (b = {shallow['b']:.2f})": shallow,
    "a saddle (a = 0, b = 1)": saddle,
    "a saddle at which a = b = c = 0": {"a": 0, "b": 0, "c": 0, "d": y.mean()},
}

axes = {"batch_size": out.size([1, 5, 20, 50, 100], [5, 100]), "seed": range(out.size(256, 32))}
figure, sides = panels(
    "Noise frees a run from a shallow minimum and from one saddle, but never from another",
    f"SGD on 100 noisy points for {STEPS:,} steps, {len(axes['seed'])} seeds. "
    "A run has left once b has moved by half a well, or the loss has halved.",
    columns=3,
)
escapes, stuck_as = {}, []
for ax, (title, place), highest in zip(sides, places.items(), (0.4, 0.02, 0.4), strict=True):
    start, rates = problem.start_at(place), np.geomspace(highest / 40, highest, out.size(17, 5))
    sgd = ls.Descent("sgd", steps=STEPS, precision="float64")
    runs = ls.descend(start, axes | {"learning_rate": rates}, sgd, record_every=50)
    wandered = ~(np.abs(runs.path_params.sel(parameter="b") - place["b"]) < 0.16)
    left = (wandered | (runs.path_loss < runs.path_loss.sel(step=0) / 2)).any("step").mean("seed")
    found = (runs.final_loss < 2 * floor).mean("seed")
    escapes[title] = {"rates": rates, "left": left, "ended_at_the_best_fit": found}
    stuck_as.append(
        ls.Status(ls.basins(start, {}, ls.Descent("sgd", 0.005, steps=STEPS, precision="float64")).status.item()).label
    )
    for size in axes["batch_size"]:
        style = (
            {"color": "black", "linestyle": "--", "label": "full batch"}
            if size == 100
            else {"label": f"batches of {size}"}
        )
        ax.plot(rates, left.sel(batch_size=size), marker=".", **style)
    ax.set_title(f"from {title}", fontsize=10)
    ax.set(xlabel="learning rate", xscale="log", ylabel="share that leaves", ylim=(-0.04, 1.04))
sides[2].legend(fontsize=8.5)
out.save(figure, "escape.png")

figure, (left, right) = panels(
    "A steady rate is either slow to leave the saddle or never settles. A decaying one does both well",
    "SGD with batches of 5, from the saddle at b = 1. Lines are medians, and shading is the middle half of the seeds.",
    columns=2,
)
settling, steps = {}, 10_000
for label, rate, schedule in [
    ("steady, 0.002", 0.002, None),
    ("steady, 0.02", 0.02, None),
    ("cosine decay from 0.02", 0.02, "cosine"),
]:
    sgd = ls.Descent("sgd", rate, batch_size=5, steps=steps, schedule=schedule)
    runs = ls.descend(problem.start_at(saddle), {"seed": axes["seed"]}, sgd, record_every=steps // 100)
    excess = (runs.path_loss - floor).fillna(np.inf)
    left.plot(runs.step, excess.median("seed"), label=label)
    left.fill_between(
        runs.step, *excess.quantile([0.25, 0.75], "seed"), color=left.lines[-1].get_color(), alpha=0.2, linewidth=0
    )
    final = excess.isel(step=-1)
    right.ecdf(final.clip(max=10))
    halfway = runs.step.where(excess.median("seed") < excess.sel(step=0)[0] / 2).min()
    settling[label] = {"steps_to_halve_the_loss": halfway, "median_final_excess": final.median()}
left.set(xlabel="step", ylabel="loss above the best fit's", yscale="log")
right.set(xlabel="final loss above the best fit's", xscale="log", ylabel="share of seeds that end below it")
left.legend(loc="lower left", fontsize=8.5)
out.save(figure, "schedule.png")

out.report(batch_sizes=axes["batch_size"], full_batch_ends_as=stuck_as, escapes=escapes, settling=settling)
