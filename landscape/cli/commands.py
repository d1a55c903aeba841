"""The commands. Each checks all of its input, and that its files can be written, before it does any work."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import landscape as ls
from landscape.cli import options as o
from landscape.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from landscape.cli.outputs import Destination

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="rich")


def _examples(*commands: str) -> str:
    return "[bold]Examples[/bold]\n\n" + "\n".join(f"  landscape {command}" for command in commands)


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
        "grid --vary b=0:3:600",
        "grid --vary a=-2:2:201 --vary b=0:3:301 -o surface.png -o surface.nc",
        'grid data.csv --model "a*exp(-x/tau)" --vary a=0:5 --vary tau=0.1:100:log --surface',
    )
)
def grid(
    context: typer.Context,
    source: o.Source = "sinusoid",
    *,
    vary: o.Vary = None,
    sets: o.Set = None,
    fix: o.Fix = None,
    x: o.X = None,
    y: o.Y = None,
    sigma: o.Sigma = None,
    model: o.Model = None,
    outputs: o.Outputs = None,
    surface: o.Surface = False,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Map the loss over parameters. Writes grid.png and grid.nc unless -o is given."""
    destination, axes = _destination(context), _axes(context)
    if surface and axes and sum(len(values) > 1 for values in axes.values()) < 2:
        raise InputError("--surface needs two --vary axes.")
    _finish(ls.grid(_problem(context), axes or None, threads=threads), destination, as_json, surface)


@app.command(
    epilog=_examples(
        "basins",
        "basins --vary b=0.05:3:600 --set a=0.5 --fix d=0 --lr 0.01 --momentum 0.9",
        "basins --vary learning_rate=1e-4:1:128:log --vary momentum=0:0.99:64 --set b=1.3",
        "basins data.csv --x YEAR --y SUNACTIVITY --json",
        "basins wells.py:problem --vary u=-5:5 --vary v=-5:5 --optimizer adam --lr 0.05",
    )
)
def basins(
    context: typer.Context,
    source: o.Source = "sinusoid",
    *,
    vary: o.Vary = None,
    sets: o.Set = None,
    fix: o.Fix = None,
    x: o.X = None,
    y: o.Y = None,
    sigma: o.Sigma = None,
    model: o.Model = None,
    optimizer: o.Optimizer = "sgd",
    learning_rate: o.Rate = None,
    momentum: o.Momentum = None,
    steps: o.Steps = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = 0,
    seeds: o.Seeds = None,
    schedule: o.Schedule = None,
    arguments: o.Arguments = None,
    precision: o.Precision = "auto",
    outputs: o.Outputs = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Label each start by the minimum it reaches. Writes basins.png and basins.nc unless -o is given."""
    destination, axes = _destination(context), _axes(context)
    result = ls.basins(_problem(context), axes or None, _descent(context), seeds=seeds, threads=threads)
    _finish(result, destination, as_json)


@app.command(
    epilog=_examples(
        "boundary --vary b=0.3:1.7 --lr 0.001",
        "boundary --vary b=0.3:1.7 --lr 0.001 --batch-size 5 --seeds 500 --json",
        "boundary --vary learning_rate=0.01:0.1 --set b=1.1",
    )
)
def boundary(
    context: typer.Context,
    source: o.Source = "sinusoid",
    *,
    vary: o.Vary = None,
    sets: o.Set = None,
    fix: o.Fix = None,
    x: o.X = None,
    y: o.Y = None,
    sigma: o.Sigma = None,
    model: o.Model = None,
    optimizer: o.Optimizer = "sgd",
    learning_rate: o.Rate = None,
    momentum: o.Momentum = None,
    steps: o.Steps = None,
    batch_size: o.BatchSize = None,
    seed: o.Seed = 0,
    seeds: o.Seeds = None,
    schedule: o.Schedule = None,
    arguments: o.Arguments = None,
    precision: o.Precision = "auto",
    tolerance: o.Tolerance = None,
    outputs: o.Outputs = None,
    as_json: o.Json = False,
    threads: o.Threads = None,
) -> None:
    """Find each change of basin along one axis. Writes boundary.png and boundary.nc unless -o is given."""
    destination, line = _destination(context), _axes(context, count=None)
    if len(line) != 1:
        raise InputError("boundary needs exactly one --vary, as in --vary b=0.3:1.7.")
    result = ls.boundary(_problem(context), line, _descent(context), seeds=seeds, tolerance=tolerance, threads=threads)
    _finish(result, destination, as_json)


@app.command(epilog=_examples("export basins.nc -o map.pdf -o map.csv", "export grid.nc -o surface.png --surface"))
def export(
    context: typer.Context,
    source: Annotated[Path, typer.Argument(metavar="RESULT", help="A .nc or .npz file that landscape wrote.")],
    *,
    outputs: o.Outputs = None,
    surface: o.Surface = False,
    as_json: o.Json = False,
) -> None:
    """Write a saved result in other formats, redraw its figure, or print its table again."""
    from landscape.cli.reports import report

    destination, result = _destination(context) if outputs else None, ls.load(source)
    if as_json or destination is None:
        typer.echo(report(result, as_json))
    if destination is not None:
        destination.write(result, surface)


# The modules below import NumPy and xarray, which `--help` should not wait for.


def _destination(context: typer.Context) -> "Destination":
    from landscape.cli.outputs import Destination

    destination = Destination(list(map(Path, context.params["outputs"] or [])), str(context.command.name))
    destination.check(str(context.params["source"]))
    return destination


def _axes(context: typer.Context, **settings: Any) -> dict[str, Any]:
    from landscape.cli import inputs

    given = context.params
    own = [f"{name}=" for name in ("learning_rate", "momentum", "batch_size") if given.get(name) is not None]
    return inputs.axes_from(given["vary"], [*(given["sets"] or []), *(given["fix"] or []), *own], **settings)


def _problem(context: typer.Context) -> "ls.Problem":
    from landscape.cli import inputs

    given = context.params
    problem = ls.open_problem(given["source"], **{name: given[name] for name in ("x", "y", "sigma", "model")})
    return inputs.with_values(problem, given["sets"], given["fix"])


def _descent(context: typer.Context) -> "ls.Descent":
    from landscape.cli import inputs

    names = ("optimizer", "learning_rate", "momentum", "steps", "batch_size", "seed", "schedule", "precision")
    named = {name: context.params[name] for name in names}
    return ls.Descent(**inputs.optimizer_arguments(context.params["arguments"], **named))


def _finish(result: "xr.Dataset", destination: "Destination", as_json: bool, surface: bool = False) -> None:
    from landscape.cli.reports import report

    try:
        typer.echo(report(result, as_json))
    finally:  # a closed pipe must not cost the result
        destination.write(result, surface)
