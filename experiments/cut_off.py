"""Where the right fit's basin ends, what moves its edges, and whether a learning rate can stand in for a good start."""

import numpy as np
from output import Output, panels, reached

import landscape as ls

out = Output.from_command_line(__doc__)
problem = ls.sinusoid()
plain = ls.Descent("sgd", 0.001, steps=3000)


def edges(problem: ls.Problem, descent: ls.Descent = plain, tolerance: float = 1e-5) -> list[float]:
    """The boundaries on either side of b = 1."""
    crossings = ls.boundary(problem, {"b": np.linspace(0.05, 2.2, 128)}, descent, tolerance=tolerance).crossing.values
    return [crossings[crossings < 1].max(), crossings[crossings > 1].min()]


low, high = edges(problem, tolerance=1e-6)
line = ls.grid(problem, {"b": np.linspace(1.4, 1.55, 15001)}).loss

# With minibatches, an edge is a probability.
offsets, sizes = np.sinh(np.linspace(-3, 3, out.size(41, 21))) / 200, out.size([1, 2, 5, 10, 20, 50], [1, 5])
near = {"lower": 0.5325 + offsets, "upper": 1.4725 + offsets}
axes = {"batch_size": sizes, "b": np.concatenate(list(near.values()))}
noisy = ls.basins(problem, axes, plain, seeds=out.size(400, 64))
table = ls.shares(noisy).sel(outcome="minimum 0")
figure, sides = panels(
    "With minibatches, each edge of the basin is a probability",
    f"SGD at rate 0.001 from a = 1, c = d = 0. {noisy.sizes['seed']} seeds a start; shading is the 95% interval.",
    columns=2,
)
bands = {side: [] for side in near}
for ax, (side, starts), edge in zip(sides, near.items(), (low, high), strict=True):
    for size in sizes:
        row = table.sel(batch_size=size, b=starts)
        rising = np.maximum.accumulate(row.share.values if side == "lower" else 1 - row.share.values)
        bands[side].append(np.interp([0.05, 0.5, 0.95], rising + 1e-9 * np.arange(len(starts)), starts))
        if size in (1, 5, 50):
            ax.plot(starts, row.share, marker=".", label=f"batches of {size}" + " (the post's)" * (size == 5))
            ax.fill_between(
                starts, row.share_low, row.share_high, color=ax.lines[-1].get_color(), alpha=0.25, linewidth=0
            )
    ax.axvline(edge, color="black", linewidth=1, label=f"full batch: {edge:.5f}")
    ax.set(xlabel="starting b", ylabel="share that reaches the right fit")
sides[1].axvline(1.46, color="black", linestyle=":", label="the post's “roughly 1.46”")
sides[0].legend(loc="lower right", fontsize=8.5)
sides[1].legend(loc="upper right", fontsize=8.5)
out.save(figure, "probability.png")

amplitudes = out.size([0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 1, 1.5, 2, 3], [0.1, 2])
momenta = out.size([0, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99], [0.9])
spans = np.array(out.size([10, 14, 20, 28, 40, 56, 80], [20, 40]))
by_amplitude = np.array([edges(problem.start_at(a=a)) for a in amplitudes])
by_momentum = np.array([edges(problem, ls.Descent("sgd", 0.001, momentum=m, steps=4000), 1e-6) for m in momenta])
xs = [span * np.arange(-50, 50) / 100 for span in spans]
by_span = np.array([edges(ls.sinusoid(x, np.sin(x))) for x in xs])

figure, ((amplitude, momentum), (batch, span)) = panels(
    "The span of x sets the edges. Only a tiny amplitude or a momentum near 1 also moves them",
    "Shaded starts reach the right fit. Unless varied: a = 1, full batch, rate 0.001, no momentum, span 20.",
    rows=2,
    columns=2,
    height=2.8,
)
by_batch = np.array([bands["lower"], bands["upper"]])
for ax, label, values, found in [
    (amplitude, "starting amplitude a", amplitudes, by_amplitude),
    (momentum, "momentum", momenta, by_momentum),
    (batch, "batch size (edges at even odds)", sizes, by_batch[:, :, 1].T),
    (span, "span of x", spans, by_span),
]:
    ax.fill_between(values, *found.T, color="#F5A400", alpha=0.5, linewidth=0)
    ax.plot(values, found, color="black", marker=".", linewidth=1)
    ax.set(xlabel=label, ylabel="starting b", ylim=(0, 2))
span.plot(dense := np.linspace(spans[0], spans[-1]), 1 + np.outer(8.99 / dense, [-1, 1]), "--", color="#0072B2")
span.legend(span.lines[-1:], ["1 ± 8.99/span, the first trough of a sinc"], fontsize=8.5)
out.save(figure, "edges.png")

# The post's question: the right rate, or a lucky start?
axes = {"learning_rate": np.geomspace(1e-4, 1, out.size(49, 9)), "b": np.linspace(0.05, 5, out.size(199, 34))}
rates = ls.basins(problem, axes, ls.Descent("sgd", batch_size=5))
out.save(rates, "rate-or-start.png")
fits = np.abs(reached(rates, "b") - 1) < 1e-3
inside = (rates.b > low) & (rates.b < high)
good, bad = fits.sel(b=inside).mean("b"), fits.sel(b=~inside).mean("b")

along = {"momentum": out.size(np.linspace(0, 0.98, 50), [0, 0.5])}
scan = {"b": out.size((0.3, 1.7), np.linspace(0.3, 1.7, 8))}
out.save(ls.boundary(ls.sinusoid(), scan, ls.Descent("sgd", 0.01), along=along), "edges-along-momentum.png")

out.report(
    edges=[low, high],
    ridge=line.idxmax(),
    batch_sizes=sizes,
    bands_5_50_95=bands,
    share_with_batches_of_5={
        f"{b:.4f}": table.share.sel(batch_size=5).sel(b=b, method="nearest") for b in (1.46, 1.47, 1.475, 1.48)
    },
    by_amplitude=dict(zip(amplitudes, by_amplitude, strict=True)),
    by_momentum=dict(zip(momenta, by_momentum, strict=True)),
    by_span=dict(zip(spans.tolist(), by_span, strict=True)),
    rates=rates.learning_rate,
    good_starts_that_fit=good,
    bad_starts_that_fit=bad,
)
