"""The commands. Each checks all of its input, and that its files can be written, before it does any work."""

from typing import TYPE_CHECKING

import typer

import landscape as ls
from landscape.cli import options as o
from landscape.cli.painter import SUFFIXES, Painter
from landscape.errors import InputError

if TYPE_CHECKING:
    from landscape.cli.request import Request

_DRAWING = ("grid", "basins", "fit", "boundary", "path", "compare", "saddles", "continuation")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")


def _examples(*commands: str) -> str:
    return "[bold]Examples[/bold]\n\n" + "\n".join(f"  landscape {command}" for command in commands)


def _painter(context: typer.Context) -> Painter | None:
    """For a process of its own that has work to do before it draws."""
    outputs = context.params.get("outputs")
    draws = not outputs or any(str(path).lower().endswith(SUFFIXES) for path in outputs)
    if not (context.obj and draws and context.command.name in _DRAWING and not context.params.get("store")):
        return None
    context.call_on_close((painter := Painter()).close)
    return painter


def _request(context: typer.Context) -> Request:
    painter = _painter(context)
    if name := context.params.get("backend"):
        context.with_resource(ls.backend(name))
    from landscape.cli.request import Request  # it imports NumPy and xarray, which `--help` should not wait for

    flags = {str(option.name): option.opts[0] for option in context.command.params}
    typed = {
        name: flag
        for name, flag in flags.items()
        if getattr(context.get_parameter_source(name), "name", "") != "DEFAULT"
    }
    return Request.checked(str(context.command.name), context.params, typed, painter)


@app.callback(
    invoke_without_command=True,
    epilog=_examples("basins", "basins data.csv --x YEAR --y SUNACTIVITY", "boundary --vary b=0.3:1.7 --lr 0.001"),
)
def landscape(context: typer.Context) -> None:
    """From which starts does this optimiser reach which minimum?"""
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


@app.command(
    epilog=_examples(
        "grid --vary a=-2:2:201 --vary b=0:3:301 -o surface.png -o surface.nc",
        "grid --vary b=0:3:600 --profile",
        "grid --vary a=0:2:41 --vary b=0:3:600 -o slices.gif",
        'grid data.csv --model "a*exp(-x/tau)" --vary a=0:5 --vary tau=0.1:100:log --surface',
    )
)
@o.takes(o.PROBLEM, o.AXES, o.SAMPLING, o.SEED, o.PROFILE, o.OUTPUT, o.GRID_VIEW, o.THREADS, o.LARGE)
def grid(context: typer.Context) -> None:
    """Map the loss over parameters. Writes grid.png and grid.nc unless -o is given."""
    request = _request(context)
    axes = request.axes()
    request.check_grid_view(axes)
    request.finish(ls.grid(request.problem, axes, **request.options("profile", "threads", *o.LARGE)))


@app.command(
    epilog=_examples(
        "basins",
        "basins --vary b=0.05:3:600 --set a=0.5 --fix d=0 --lr 0.01 --momentum 0.9",
        "basins --vary momentum=0:0.99:64 --vary learning_rate=1e-4:1:128:log --set b=1.3 --colour steps",
        "basins --vary learning_rate=1e-4:0.1:log --vary momentum=0.8,0.9,0.99 --set b=1.3 --random 60",
        "basins --vary a=0.1:2:1024 --vary b=0.05:3:1024 --lr 0.01 --refine",
        "basins --vary a=0.1:2:4000 --vary b=0.05:3:5000 --lr 0.01 --store big.zarr --workers 2",
        "basins --vary a=-2:2 --vary b=0:3 --vary c=-3:3 --sobol 4096",
        "basins --vary b=0.05:3:600 --penalty=-w*a --set w=0.5 --lr 0.001",
        "basins data.csv --x YEAR --y SUNACTIVITY --json",
        'basins data.xlsx --x time --y signal --model "a*exp(-x/tau) + k" --bound k=0:',
        "basins mine.py:problem --vary u=-5:5 --vary v=-5:5 --optimizer adam --lr 0.05",
    )
)
@o.takes(
    o.PROBLEM,
    o.AXES,
    o.SAMPLING,
    o.OPTIMISER,
    o.SEEDS,
    o.WITHIN,
    o.SCALE_OVER,
    o.OUTPUT,
    o.MAP_VIEW,
    o.REFINE,
    o.REPORT,
    o.THREADS,
    o.LARGE,
)
def basins(context: typer.Context) -> None:
    """Label each start by the minimum it reaches. Writes basins.png and basins.nc unless -o is given."""
    request = _request(context)
    axes, options = request.axes(), request.options("seeds", "within", "refine", "threads", *o.LARGE)
    options |= {"report": not context.params["no_report"], "scale_over": request.scale_over()}
    request.finish(ls.basins(request.problem, axes, request.chosen_descent(), **options))


@app.command(
    epilog=_examples(
        'fit data.csv --model "a*exp(-x/tau) + k"',
        'fit counts.csv --model "u = (x - m)/s; a*exp(-u^2/2) + b" --loss poisson --json',
        'fit runs.csv --x time --y signal --model "a[run]*exp(-x/tau)"',
        'fit spectra.csv --each sample --model "a*voigt(x - m, s, g) + b" -o peaks.csv',
        'fit data.csv --model "v*x/(k + x)" --set v=2 --set k=1 --no-search',
    )
)
@o.takes(o.PROBLEM, o.FIT, o.OUTPUT, o.THREADS)
def fit(context: typer.Context) -> None:
    """Find the best fit, its errors and its rivals, with no map. Writes fit.png and fit.nc unless -o is given."""
    request = _request(context)
    options = request.options("absolute_sigma", "confidence", "threads")
    request.finish(ls.fit(request.problem, search=not context.params["no_search"], **options))


@app.command(
    epilog=_examples(
        "diagnose data.csv --set a=1 --set b=1",
        'diagnose data.csv --model "m*x + k" --lr 0.001',
        "diagnose --set b=2 --lr 0.001 --json",
    )
)
@o.takes(o.PROBLEM, o.OPTIMISER, o.JSON, o.THREADS)
def diagnose(context: typer.Context) -> None:
    """Say why your start and optimiser miss the best fit, and what to change. The default optimiser is lm."""
    from landscape.fitting.diagnosis import diagnosis_as_json
    from landscape.results.findings import NO_FIT

    request = _request(context)
    diagnosis = ls.diagnose(request.problem, request.chosen_descent(), **request.options("threads"))
    typer.echo(diagnosis_as_json(diagnosis) if context.params["as_json"] else str(diagnosis))
    if "no minimum" in diagnosis.causes:
        raise typer.Exit(NO_FIT)


@app.command(
    epilog=_examples(
        "boundary --vary b=0.3:1.7 --lr 0.001",
        "boundary --vary b=0.3:1.7 --lr 0.001 --batch-size 5 --seeds 500 --json",
        "boundary --vary learning_rate=0.01:0.1 --set b=1.1",
        "boundary --vary b=0.3:1.7 --lr 0.01 --along momentum=0:0.98:50",
        'boundary --vary w=0:0.1 --penalty "w*b^2" --set b=2 --lr 0.01',
    )
)
@o.takes(o.PROBLEM, o.AXES, o.ALONG, o.OPTIMISER, o.SEEDS, o.TOLERANCE, o.OUTPUT, o.THREADS)
def boundary(context: typer.Context) -> None:
    """Find each change of basin along one axis. Writes boundary.png and boundary.nc unless -o is given."""
    request = _request(context)
    if len(line := request.varied(count=None)) != 1:
        raise InputError("boundary needs exactly one --vary, as in --vary b=0.3:1.7.")
    options = request.options("seeds", "tolerance", "threads")
    request.finish(ls.boundary(request.problem, line, request.descent(), along=request.along(), **options))


@app.command(
    epilog=_examples(
        "saddles muller-brown",
        "saddles himmelblau --json",
        "saddles --minima basins.nc --between 3,0 -o way.png",
        'saddles data.csv --model "a*exp(-((x - m)/s)^2) + d"',
    )
)
@o.takes(o.PROBLEM, o.AXES, o.SAMPLING, o.OPTIMISER, o.SADDLES, o.OUTPUT, o.THREADS)
def saddles(context: typer.Context) -> None:
    """Find the saddles and passes between minima. Writes saddles.png and saddles.nc unless -o is given."""
    from landscape.cli.inputs import two_minima

    request = _request(context)
    between, axes, descent = context.params["between"], request.axes(), request.chosen_descent()
    ends = between and two_minima(between)
    if context.params["minima"] and (axes is not None or descent):
        raise InputError("--minima takes the place of a map, so leave out the axes and the optimiser's options.")
    if context.params["minima"]:
        minima = request.loaded("minima")
    else:
        minima = ls.basins(request.problem, axes, descent, report=False, **request.options("threads"))
    links = ls.saddles(request.problem, minima, **request.options("limit", "searches", "threads"))
    request.finish(ls.lowest_way(links, *ends) if ends else links)


@app.command(
    epilog=_examples(
        'continuation --penalty "w*b^2" --along w=0:0.1:21',
        "continuation himmelblau --along learning_rate=0.001:0.03:30 --json",
        "continuation mine.py:problem --fix t --along t=-2:2 --vary x=-3:3",
    )
)
@o.takes(o.PROBLEM, o.ALONG, o.AXES, o.SAMPLING, o.OPTIMISER, o.OUTPUT, o.THREADS)
def continuation(context: typer.Context) -> None:
    """Follow the minima along a constant or a setting. Writes continuation.png and .nc unless -o is given."""
    request = _request(context)
    if not (along := request.along()):
        raise InputError("continuation needs --along, as in --along w=0:0.1:21.")
    options = request.options("threads")
    request.finish(ls.continuation(request.problem, along, request.axes(), request.chosen_descent(), **options))


@app.command(
    epilog=_examples(
        "path --set b=1.2 --lr 0.001 --batch-size 5",
        "path --vary b=2,1.2,0.5 --lr 0.01 -o paths.png -o fits.gif",
        "path rosenbrock --optimizer sgd:lr=0.001,momentum=0.9 --optimizer adam:lr=0.05",
        "path himmelblau --vary y=-5:5:30 --vary x=-5:5:30 --lr 0.002 -o swarm.mp4",
    )
)
@o.takes(o.PROBLEM, o.AXES, o.SAMPLING, o.PROFILE, o.OPTIMISER, o.SEEDS, o.WITHIN, o.OUTPUT, o.PATH, o.THREADS)
def path(context: typer.Context) -> None:
    """Follow one run, a few, or a swarm, step by step. Writes path.png and path.nc unless -o is given."""
    request = _request(context)
    starts, descents = request.axes(), request.descents()
    options = request.options("profile", "records", "seeds", "within", "threads")
    request.finish(
        ls.path(
            request.problem, starts, descents if len(descents) > 1 else descents[0], plane=request.plane(), **options
        )
    )


@app.command(
    epilog=_examples(
        "compare --lr 0.01",
        "compare himmelblau --optimizer sgd --optimizer adam --lr 0.01 --momentum 0.9",
        "compare rosenbrock --optimizer sgd:lr=0.0003,momentum=0.9 --optimizer lbfgs --colour gradients",
    )
)
@o.takes(o.PROBLEM, o.AXES, o.SAMPLING, o.OPTIMISER, o.SEEDS, o.WITHIN, o.OUTPUT, o.MAP_VIEW, o.THREADS)
def compare(context: typer.Context) -> None:
    """Run several optimisers from the same starts. Writes compare.png and compare.nc unless -o is given."""
    request = _request(context)
    axes, options = request.axes(), request.options("seeds", "within", "threads")
    request.finish(ls.compare(request.problem, axes, request.descents(), **options))


@app.command(
    epilog=_examples(
        "explore",
        "explore --lr 0.01 --momentum 0.9",
        "explore --vary momentum=0:0.99 --vary learning_rate=1e-4:1:log --set b=1.3",
        "explore data.csv --x YEAR --y SUNACTIVITY",
        "explore basins.nc --port 8800 --no-browser",
    )
)
@o.takes(o.PROBLEM, o.EXPLORE, o.AXES, o.OPTIMISER, o.SEEDS, o.WITHIN, o.MAP_VIEW, o.REFINE, o.REPORT, o.THREADS)
def explore(context: typer.Context) -> None:
    """Open a page on which to zoom into the basins, move sliders, and click a start to watch it run."""
    from landscape.cli.exploring import explore

    explore(_request(context))


@app.command(
    epilog=_examples(
        "measure basins.nc",
        "measure basins.nc --box 10 --distances 2:32 -o fit.png",
        "measure compare.nc --select optimizer=adam --json",
    )
)
@o.takes(o.RESULT, o.MEASURE)
def measure(context: typer.Context) -> None:
    """Say how tangled a saved map's basins are, and how small a change of start leaves each one."""
    from landscape.cli.measuring import Measures

    request = _request(context)
    measures = Measures.of(request.loaded(), context.params)
    typer.echo(measures.as_json() if context.params["as_json"] else str(measures))
    if context.params["outputs"]:
        request.write(measures.fit)  # type: ignore[arg-type]


@app.command(
    epilog=_examples(
        "export basins.nc -o map.pdf -o map.csv",
        "export grid.nc -o surface.png --surface",
        "export path.nc -o path.gif",
    )
)
@o.takes(o.RESULT, o.OUTPUT, o.GRID_VIEW, o.SAVED_VIEW)
def export(context: typer.Context) -> None:
    """Write a saved result in other formats, redraw its figure, or print its table again."""
    request = _request(context)
    result = request.loaded()
    if context.params["as_json"] or not context.params["outputs"]:
        request.print(result)
    if context.params["outputs"]:
        request.write(result)
