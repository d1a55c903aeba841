"""The options that commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def _option(panel: str, *names: str, metavar: str | None = None, help: str) -> Option:  # type: ignore[valid-type]
    return Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)


Source = Annotated[
    str, Argument(metavar="PROBLEM", help="A built-in (sinusoid), a data file, or file.py:name for a Problem.")
]
X = Annotated[str | None, _option("Problem", "--x", metavar="COLUMN", help="The x column: a name, or a number from 1.")]
Y = Annotated[str | None, _option("Problem", "--y", metavar="COLUMN", help="The y column.")]
Sigma = Annotated[str | None, _option("Problem", "--sigma", metavar="COLUMN", help="Divide each residual by this.")]
Model = Annotated[str | None, _option("Problem", metavar="FORMULA", help="By default a*sin(b*x+c)+d.")]
Set = Annotated[list[str] | None, _option("Problem", "--set", metavar="NAME=VALUE", help="A start value. Repeatable.")]
Fix = Annotated[list[str] | None, _option("Problem", metavar="NAME=VALUE", help="Freeze a parameter. Repeatable.")]
Vary = Annotated[
    list[str] | None,
    _option(
        "Problem",
        metavar="NAME=LOW:HIGH:N",
        help="An axis: a parameter, an optimiser argument, seed or batch_size. Add :log for a log scale, "
        "or list values as NAME=1,2,5. Repeatable.",
    ),
]

Optimizer = Annotated[
    str, _option("Optimiser", metavar="NAME", help="sgd (the default), nesterov, adam, or another optax factory.")
]
Rate = Annotated[
    float | None,
    _option(
        "Optimiser",
        "--lr",
        "--learning-rate",
        help="Your own rate, on the raw parameters. Without it, the problem is centred and scaled for you.",
    ),
]
Momentum = Annotated[float | None, _option("Optimiser", help="0 unless given.")]
Steps = Annotated[int | None, _option("Optimiser", help="By default, a number that suits the rate.")]
BatchSize = Annotated[int | None, _option("Optimiser", help="Points in a minibatch. By default, all of them.")]
Seed = Annotated[int, _option("Optimiser", help="The seed for shuffling, or the first of --seeds. 0 unless given.")]
Seeds = Annotated[int | None, _option("Optimiser", help="Run each start with this many seeds, and give shares.")]
Schedule = Annotated[str | None, _option("Optimiser", metavar="NAME", help="Decay: cosine, linear or exponential.")]
Arguments = Annotated[
    list[str] | None, _option("Optimiser", "--arg", metavar="NAME=VALUE", help="Another argument, such as b1=0.8.")
]
Precision = Annotated[str, _option("Optimiser", metavar="NAME", help="auto (the default), float32 or float64.")]
Tolerance = Annotated[float | None, _option("Output", help="The width of a bracket. By default 1e-6 of the range.")]

Outputs = Annotated[
    list[Path] | None,
    _option("Output", "-o", "--output", metavar="FILE", help="Write .nc, .npz, .csv, .png, .svg or .pdf. Repeatable."),
]
Surface = Annotated[bool, _option("Output", "--surface", help="Draw the loss as a 3-D surface.")]
Json = Annotated[bool, _option("Output", "--json", help="Print one JSON object, with every digit.")]
Threads = Annotated[int | None, _option("Output", help="By default, one for each core.")]
