"""The sinusoid's landscape: why a start at the wrong frequency loses its amplitude."""

import numpy as np
from output import Output, panels

import landscape as ls

out = Output.from_command_line(__doc__)
problem = ls.sinusoid()
a, b = np.linspace(-2, 2, out.size(201, 41)), np.linspace(0, 3, out.size(601, 151))
frames = out.size(41, 5)

surface = ls.grid(problem, {"a": a, "b": b})
out.save(surface, "surface.png")
out.save(ls.grid(problem, {"a": np.linspace(2, 0, frames), "b": b}), "amplitude-moves.gif")
out.save(ls.grid(problem, {"b": np.linspace(0.6, 2.6, frames), "a": a}), "frequency-moves.gif")

b = b[b >= 0.05]
profile = ls.grid(problem, {"b": b}, profile=True)
amplitude, loss = profile.profile_params.sel(parameter="a"), profile.loss
figure, (left, right) = panels(
    "Away from b = 1, the best thing to do with the sinusoid is to switch it off",
    "a*sin(b*x + c) + d fitted to sin(x) at 100 points. A profile takes the best a, c and d for each b.",
    columns=2,
)
left.plot(b, amplitude)
left.set(xlabel="frequency b", ylabel="best amplitude a", ylim=(0, 1.3))
left.annotate(
    "as b → 0, a huge sinusoid\nimitates a line",
    (b[0], amplitude[0]),
    (0.14, 1.13),
    fontsize=8.5,
    arrowprops={"arrowstyle": "-"},
)
right.plot(b, loss, label="profile")
right.plot(b, surface.loss.sel(a=1, b=b, method="nearest"), label="slice at a = 1, c = d = 0")
right.set(xlabel="frequency b", ylabel="loss")
right.legend(loc="lower right")
out.save(figure, "profile.png")

starts = {"a": np.linspace(0.1, 2, out.size(14, 4)), "b": np.linspace(0.1, 3, out.size(45, 10))}
out.save(ls.path(problem, starts, ls.Descent("sgd", 0.003, steps=2000), records=out.size(48, 6)), "swarm.gif")

band = b[(amplitude > 0.25) & (b > 0.3)]
out.report(
    band_where_amplitude_is_over_a_quarter=[band.min(), band.max()],
    largest_amplitude_outside_band=amplitude.where((b > 0.3) & (np.abs(b - 1) > 0.33)).max(),
    amplitude_at_lowest_frequency={"b": b[0], "a": amplitude[0]},
    profile_minima=b[1:-1][(loss.values[1:-1] < loss.values[:-2]) & (loss.values[1:-1] < loss.values[2:])],
    loss_with_no_amplitude=surface.loss.sel(a=0, b=2, method="nearest"),
    loss_at_a_1_b_2=surface.loss.sel(a=1, b=2, method="nearest"),
)
