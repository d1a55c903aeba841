"""Minibatch gradients on 1,000 noisy points: their bias, their variance, and what progress costs with each."""

import time

import numpy as np
from output import Output, panels

import landscape as ls

out = Output.from_command_line(__doc__)
POINTS = 1000
x = np.linspace(-10, 10, POINTS)
y = np.sin(x) + 0.3 * np.random.default_rng(0).normal(size=POINTS)
# The last term rules out the sinusoid's tables, with which a full batch would cost less than for any other model.
problem = ls.curve("a*sin(b*x + c) + d + 0*x", x, y, {"a": 0.5, "b": 1.2, "c": 0.3, "d": 0.2})
sizes = np.array(out.size([1, 5, 32, 64, 128, POINTS], [1, 32, POINTS]))

# One step at rate 1 moves the parameters by minus the gradient.
axes = {"batch_size": sizes, "seed": range(out.size(4000, 600))}
moved = ls.descend(problem, axes, ls.Descent("sgd", 1.0, steps=1))
gradient = problem.start["b"] - moved.final_params.sel(parameter="b")
full, samples = gradient.sel(batch_size=POINTS)[0].item(), gradient.isel(batch_size=slice(-1))
mean, variance = samples.mean("seed"), samples.var("seed", ddof=1)
error = np.sqrt(variance / samples.sizes["seed"])
predicted = variance[0].item() / sizes[:-1] * (POINTS - sizes[:-1]) / (POINTS - 1)

figure, (left, right) = panels(
    "A minibatch gradient is right on average, and its variance falls as 1/size",
    f"The loss's slope along b at a = 0.5, b = 1.2, c = 0.3, d = 0.2, from {samples.sizes['seed']:,} batches a size.",
    columns=2,
)
left.fill_between(
    sizes[:-1],
    *samples.quantile([0.25, 0.75], "seed"),
    color="#0072B2",
    alpha=0.15,
    linewidth=0,
    label="middle half of the batches",
)
left.errorbar(sizes[:-1], mean, 1.96 * error, fmt="o", color="#0072B2", label="mean, with its 95% interval")
left.axhline(full, color="black", linewidth=1, label="full batch")
right.plot(sizes[:-1], variance, "o", label="measured")
right.plot(sizes[:-1], predicted, color="black", linewidth=1, label="σ²/n × (N − n)/(N − 1)")
for ax, label, scale in [(left, "gradient", "linear"), (right, "variance of the gradient", "log")]:
    ax.set(xlabel="batch size n", xscale="log", ylabel=label, yscale=scale)
    ax.set_xticks(sizes[:-1], sizes[:-1])
    ax.legend(fontsize=8.5)
out.save(figure, "gradients.png")

# Each size gets its own best rate, or the comparison would be unfair.
axes = {"batch_size": sizes, "learning_rate": np.geomspace(10**-3.5, 0.1, out.size(26, 11))}
tuned = ls.basins(problem, axes, ls.Descent("sgd", steps=out.size(12_000, 6000)), seeds=out.size(16, 4), within=0.01)
out.save(tuned, "batch-and-rate.png", colour="gradients")
table = ls.scores(tuned).query("share >= 0.9").reset_index()
best = table.loc[table.groupby("batch_size")["gradients"].idxmin()]


def seconds_per_step(size: int) -> float:
    """For one run among 2,048, on one core. The shorter call takes out what does not depend on the steps."""
    starts, steps = {"a": np.linspace(0.4, 0.6, 2048)}, out.size(400_000, 20_000) // (size + 10)
    times = []
    for count in (1, *[1, steps] * 3):  # the first compiles
        began = time.perf_counter()
        ls.descend(problem, starts, ls.Descent("sgd", 0.001, batch_size=size, steps=count), threads=1)
        times.append(time.perf_counter() - began)
    return (min(times[2::2]) - min(times[1::2])) / (steps - 1) / 2048


best["microseconds"] = 1e6 * best["steps"] * [seconds_per_step(size) for size in best["batch_size"]]
figure, axes = panels(
    "Small batches take more steps and less arithmetic. Time is least in between",
    "The cost of making 99% of the fall in loss: the median over seeds, at each size's best rate. "
    "Time is for one run of a sweep, on one core.",
    columns=3,
)
for ax, (column, label) in zip(
    axes, {"steps": "steps", "gradients": "passes over the data", "microseconds": "microseconds"}.items(), strict=True
):
    ax.bar_label(
        ax.bar(best["batch_size"].astype(str), best[column]),
        fmt="{:,.0f}" if column == "steps" else "{:.1f}",
        fontsize=9,
    )
    ax.set(xlabel="batch size", ylabel=label, axisbelow=True)
    ax.margins(y=0.1)
out.save(figure, "batch-cost.png")

out.report(
    sizes=sizes,
    full_gradient=full,
    standard_errors_from_it=(mean - full) / error,
    variance=variance,
    variance_over_predicted=variance / predicted,
    best=best[["batch_size", "learning_rate", "steps", "gradients", "microseconds"]].to_dict("list"),
)
