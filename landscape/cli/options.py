"""The options that commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Context, Option

Group = dict[str, tuple[Any, Any]]
"""Each option's annotation and default, by name."""


def takes(*groups: Group) -> Callable[[Callable[[Context], None]], Callable[..., None]]:
    """Give a command these options. typer reads them from a signature, and the command from `context.params`."""

    def decorate(command: Callable[[Context], None]) -> Callable[..., None]:
        def with_options(context: Context, **_: Any) -> None:
            command(context)

        options = {"context": (Context, inspect.Parameter.empty)} | {name: g[name] for g in groups for name in g}
        parameters = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)
            for name, (annotation, default) in options.items()
        ]
        with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        with_options.__name__, with_options.__doc__ = command.__name__, command.__doc__
        return with_options

    return decorate


def _option(
    kind: Any, panel: str, *names: str, help: str, metavar: str | None = None, default: Any = None
) -> tuple[Any, Any]:
    option = Option(*names, metavar=metavar, help=help, rich_help_panel=panel, show_default=False)
    return Annotated[kind if default is not None else kind | None, option], default


_SOURCES = (
    "A data file, file.py:name for a Problem, or a built-in: sinusoid, quadratic, rosenbrock, "
    "himmelblau, saddle, wells, muller-brown, rastrigin, ackley, beale or lennard-jones."
)
PROBLEM: Group = {
    "source": (Annotated[str, Argument(metavar="PROBLEM", help=_SOURCES)], "sinusoid"),
    "sets": _option(
        list[str], "Problem", "--set", metavar="NAME=VALUE", help="A start value or a constant. Repeatable."
    ),
    "fix": _option(
        list[str], "Problem", metavar="NAME=VALUE", help="Freeze a parameter. One on an axis takes no value."
    ),
    "bound": _option(
        list[str],
        "Problem",
        metavar="NAME=LOW:HIGH",
        help="Keep a parameter in a range. Leave an end out to keep it open.",
    ),
    "x": _option(str, "Problem", "--x", metavar="COLUMN", help="The x column: a name, or a number from 1."),
    "y": _option(str, "Problem", "--y", metavar="COLUMN", help="The y column."),
    "sigma": _option(str, "Problem", "--sigma", metavar="COLUMN", help="Divide each residual by this."),
    "model": _option(str, "Problem", metavar="FORMULA", help="By default a*sin(b*x+c)+d. It may name other columns."),
    "loss": _option(
        str, "Problem", metavar="NAME", help="squares (the default), poisson for counts, or huber, cauchy or l1."
    ),
    "scale": _option(float, "Problem", help="The residual beyond which huber and cauchy count less. Else estimated."),
    "penalty": _option(
        list[str], "Problem", metavar="FORMULA", help="Add this to the loss, as in --penalty=-w*a --set w=0.5."
    ),
}
AXES: Group = {
    "vary": _option(
        list[str],
        "Problem",
        metavar="NAME=LOW:HIGH:N",
        help="An axis: a parameter, a constant, an optimiser argument, seed or batch_size. Add :log for a log scale, "
        "or list values as NAME=1,2,5. Repeatable.",
    ),
}
SAMPLING: Group = {
    "random": _option(int, "Problem", metavar="N", help="Draw N points at random from the --vary ranges and lists."),
    "sobol": _option(int, "Problem", metavar="N", help="The same, spread evenly by a Sobol sequence."),
}
SEED: Group = {"seed": _option(int, "Problem", default=0, help="The seed for sampling and shuffling. 0 unless given.")}
PROFILE: Group = {
    "profile": _option(
        bool, "Problem", "--profile", default=False, help="Show the lowest loss over the other parameters, not a slice."
    )
}

OPTIMISER: Group = {
    "optimizer": _option(
        list[str],
        "Optimiser",
        metavar="NAME",
        help="sgd, nesterov, adam, lm (Levenberg–Marquardt), or another optax factory, alone or with its own settings "
        "as in sgd:lr=0.01,momentum=0.9. compare and path take several.",
    ),
    "learning_rate": _option(
        float,
        "Optimiser",
        "--lr",
        "--learning-rate",
        help="Your own rate, on the raw parameters. Without it, the problem is centred and scaled for you.",
    ),
    "momentum": _option(float, "Optimiser", help="0 unless given."),
    "steps": _option(int, "Optimiser", help="By default, a number that suits the rate."),
    "batch_size": _option(int, "Optimiser", help="Points in a minibatch. By default, all of them."),
    "schedule": _option(str, "Optimiser", metavar="NAME", help="Decay: cosine, linear or exponential."),
    "arguments": _option(
        list[str], "Optimiser", "--arg", metavar="NAME=VALUE", help="Another argument, such as b1=0.8."
    ),
    "precision": _option(str, "Optimiser", metavar="NAME", help="auto (the default), float32 or float64."),
} | SEED
SEEDS: Group = {
    "seeds": _option(int, "Optimiser", help="Run each start with this many seeds, counting up from --seed."),
}
WITHIN: Group = {
    "within": _option(
        float, "Optimiser", help="A run has converged when this share of its way down is left. 1e-4 unless given."
    )
}

JSON: Group = {
    "as_json": _option(bool, "Output", "--json", default=False, help="Print one JSON object, with every digit."),
}
OUTPUT: Group = {
    "outputs": _option(
        list[Path],
        "Output",
        "-o",
        "--output",
        metavar="FILE",
        help="Write .nc, .npz, .csv, .png, .svg, .pdf, .gif or .mp4. Repeatable.",
    ),
} | JSON
THREADS: Group = {
    "threads": _option(int, "Output", help="By default, one for each core."),
    "backend": _option(str, "Output", help="native or xla. By default, native wherever it can run."),
}
LARGE: Group = {
    "store": _option(
        Path,
        "Large sweeps",
        metavar="DIR",
        help="Write each block to this folder. The same command again does only what is missing.",
    ),
    "workers": _option(int, "Large sweeps", metavar="N", help="Start a local Dask cluster of N processes."),
    "scheduler": _option(
        str, "Large sweeps", metavar="ADDRESS", help="Use this Dask scheduler, as in tcp://host:8786."
    ),
}
GRID_VIEW: Group = {
    "surface": _option(bool, "Output", "--surface", default=False, help="Draw the loss as a 3-D surface."),
    "over": _option(
        str, "Output", "--animate", metavar="NAME", help="The axis that moves in an animation. By default, the first."
    ),
}
MAP_VIEW: Group = {
    "colour": _option(
        Literal["outcome", "steps", "gradients", "sharpness"],
        "Output",
        "--colour",
        "--color",
        metavar="NAME",
        default="outcome",
        help="outcome (the default), steps or gradients to converge, or sharpness.",
    )
}
SAVED_VIEW: Group = {
    "colour": _option(
        str,
        "Output",
        "--colour",
        "--color",
        metavar="NAME",
        default="outcome",
        help="outcome (the default), steps, gradients, sharpness, or a metric that the result holds.",
    )
}
PATH: Group = {
    "plane": _option(
        list[str], "Output", metavar="NAME[=LOW:HIGH]", help="A parameter to draw the paths on. Give up to two."
    ),
    "records": _option(int, "Output", help="The most steps to keep of each run. By default 1,000, or 72 for a swarm."),
}
REPORT: Group = {
    "no_report": _option(
        bool, "Output", "--no-report", default=False, help="Skip the errors, the safe starts and the restarts."
    )
}
FIT: Group = {
    "each": _option(str, "Fit", metavar="COLUMN", help="Fit the rows of each value of this column alone."),
    "no_search": _option(bool, "Fit", "--no-search", default=False, help="Only go down from the start that you set."),
    "absolute_sigma": _option(
        bool, "Fit", "--absolute-sigma", default=False, help="Take --sigma as the noise itself, and not as weights."
    ),
    "confidence": _option(float, "Fit", help="That of the intervals. 0.95 unless given."),
}
REFINE: Group = {
    "refine": _option(
        bool, "Problem", "--refine", default=False, help="Run only the cells near boundaries. It can miss an island."
    )
}
SCALE_OVER: Group = {
    "scale_over": _option(
        list[str],
        "Optimiser",
        metavar="NAME=LOW:HIGH:N",
        help="Choose the scales and any automatic rate as for this wider axis, so that a close-up matches its map.",
    )
}
TOLERANCE: Group = {"tolerance": _option(float, "Output", help="The width of a bracket. By default 1e-6 of the range.")}
ALONG: Group = {
    "along": _option(
        str,
        "Problem",
        metavar="NAME=LOW:HIGH:N",
        help="The axis to follow: a constant, an optimiser argument or batch_size. For boundary, also a parameter.",
    )
}
SADDLES: Group = {
    "minima": _option(Path, "Saddles", metavar="RESULT", help="Take the minima of this saved result, and make no map."),
    "limit": _option(
        int, "Saddles", help="The most minima to search round. By default those of the map, up to 256, and 32 more."
    ),
    "searches": _option(int, "Saddles", help="Round each minimum. By default 24, or one for each parameter."),
    "between": _option(str, "Saddles", metavar="I,J", help="Give only the lowest way from minimum I to minimum J."),
}
RESULT: Group = {
    "source": (
        Annotated[Path, Argument(metavar="RESULT", help="A store, or a .nc or .npz file, that landscape wrote.")],
        inspect.Parameter.empty,
    )
}
MEASURE: Group = {
    "select": _option(
        list[str],
        "Measures",
        metavar="NAME=VALUE",
        help="Measure one slice, as in seed=0 or optimizer=adam. Repeatable.",
    ),
    "box": _option(int, "Measures", help="Cells along the side of a box, for the entropies. 5 unless given."),
    "distances": _option(
        str, "Measures", metavar="LOW:HIGH", help="The range over which the exponent is fitted, in cells."
    ),
    "outputs": _option(
        list[Path], "Output", "-o", "--output", metavar="FILE", help="Write the exponent's fit, as a figure or as data."
    ),
} | JSON
EXPLORE: Group = {
    "source": (
        Annotated[str, Argument(metavar="PROBLEM", help=f"{_SOURCES} Or a saved result.")],
        "sinusoid",
    ),
    "problem": _option(
        str, "Problem", metavar="PROBLEM", help="The problem of a saved result, if it has moved or is in a Python file."
    ),
    "port": _option(int, "Output", help="By default 8765, or any free port if that is taken. 0 means any."),
    "no_browser": _option(bool, "Output", "--no-browser", default=False, help="Only print the page's address."),
}
