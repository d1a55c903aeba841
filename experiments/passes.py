"""Why every pass of the sinusoid lies at an amplitude near zero, and what that means for escaping by noise."""

import numpy as np
from output import Output, panels

import landscape as ls

out = Output.from_command_line(__doc__)
sinusoid = ls.sinusoid()
x, y = sinusoid.data
starts = {"a": [-0.2, 0.2, 1], "b": np.linspace(0.05, 3, 60)}
links = ls.saddles(sinusoid, ls.basins(sinusoid, starts), limit=out.size(None, 8))
out.save(links, "passes.png")
potential = ls.open_problem("muller-brown")
out.save(ls.saddles(potential, ls.basins(potential, out.size(None, {"x": [-1, 0, 1]}))), "muller-brown.png")

# For each frequency, the best amplitude, phase and offset are a linear fit.
frequencies = np.linspace(0.25, 3, 2751)
columns = [np.column_stack([np.sin(b * x), np.cos(b * x), np.ones_like(x)]) for b in frequencies]
amplitude = np.array([np.hypot(*np.linalg.lstsq(terms, y)[0][:2]) for terms in columns])
shown = links.isel(saddle=np.flatnonzero(links.saddle_params.sel(parameter="b") < 3))
a, b = shown.saddle_params.sel(parameter=["a", "b"]).values.T
is_dip = (amplitude[1:-1] < amplitude[:-2]) & (amplitude[1:-1] < amplitude[2:])

stuck = int(np.abs(links.minimum_params.sel(parameter="b") - 1.8).argmin("minimum"))
way = ls.lowest_way(links, stuck, 0)
well, first_pass = links.minimum_params.values[stuck], links.saddle_params.values[way.way_saddles[0]]
line = np.linspace(well, links.minimum_params.values[0], 201)
on_line = [np.mean((p[0] * np.sin(p[1] * x + p[2]) + p[3] - y) ** 2) for p in line]


def noise_in_b(a: float, b: float, c: float, d: float) -> float:
    """The spread, from point to point, of the slope along the frequency."""
    return float(np.std(2 * (a * np.sin(b * x + c) + d - y) * a * x * np.cos(b * x + c)))


def escapes(name: str, values: np.ndarray, descent: ls.Descent) -> dict[str, np.ndarray]:
    runs = ls.descend(sinusoid.with_params(well), {name: values, "seed": range(out.size(400, 24))}, descent)
    gaps = np.abs(np.abs(runs.final_params.sel(parameter="b").values)[..., None] - [well[1], 1])
    return {"left": (gaps[..., 0] > 0.17).mean(axis=1), "at_best": (gaps[..., 1] < 0.1).mean(axis=1)}


steps, rate = 20_000, 0.01
rates = out.size(np.arange(1, 11) * 0.005, np.array([0.01, 0.04]))
heats = out.size(np.array([2, 3, 5, 7, 10, 15, 20, 30, 50, 70, 100, 200]) * 1e-4, np.array([3e-4, 1e-2]))
batches = {size: escapes("learning_rate", rates, ls.Descent(batch_size=size, steps=steps)) for size in (1, 5)}
added = escapes("eta", 2 * heats / rate, ls.Descent("noisy_sgd", rate, gamma=0, steps=steps))

figure, (lobes, minibatch, heated) = panels(
    "The passes lie where the amplitude all but vanishes, and the noise of minibatches vanishes with it",
    f"On the right are runs of {steps:,} steps from the minimum at b = 1.8. Added noise is at rate {rate}.",
    columns=3,
)
lobes.semilogy(frequencies, amplitude, label="the best amplitude")
lobes.plot(b, a, "X", color="black", label="the saddles")
lobes.set(xlabel="frequency b", ylabel="amplitude a")
for size, shares in batches.items():
    [drawn] = minibatch.plot(rates, shares["left"], "--", label=f"batches of {size}: left the well")
    minibatch.plot(rates, shares["at_best"], color=drawn.get_color(), label="and ended at b = 1")
minibatch.set(xlabel="learning rate", ylabel="share of seeds", ylim=(-0.03, 1.4))
heated.semilogx(heats, added["left"], "--", color="#009E73", label="added noise: left the well")
heated.semilogx(heats, added["at_best"], color="#009E73", label="and ended at b = 1")
heated.set(xlabel="temperature: rate × variance / 2", ylim=(-0.03, 1.4))
for ax in (minibatch, heated):
    ax.set_yticks(np.linspace(0, 1, 6))
for ax in figure.axes:
    ax.legend(fontsize=8, loc="upper right" if ax is lobes else "upper left")
out.save(figure, "escape-by-noise.png")

out.report(
    saddles={"a": a, "b": b, "under_the_flat_line": np.var(y) - shown.saddle_loss},
    dips={"a": amplitude[1:-1][is_dip], "b": frequencies[1:-1][is_dip]},
    barrier=way.way_loss.max() - links.minimum_loss[stuck],
    highest_on_a_line=max(on_line),
    noise_in_b={"well": noise_in_b(*well), "pass": noise_in_b(*first_pass)},
    minibatches={"rates": rates, **batches},
    added_noise={"temperatures": heats, **added},
)
