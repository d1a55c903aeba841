"""What the page is given for a command line or a saved result, with no server."""

import json
import shlex
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import MOMENTUM, X, Y

import landscape as ls
from landscape.cli.main import run
from landscape.explorer import messages
from landscape.explorer.subject import Frozen

SMALL = "--vary a=0.2:2:6 --vary b=0.6:2:10"
CODE = """
from pathlib import Path
import landscape as ls
Path("ran").touch()
problem = ls.Problem(lambda p, _: (p["momentum"] ** 2 - 1) ** 2 + p["w"][0] ** 2, {"momentum": 0.5, "w": [1.0]})
problem = problem.with_penalty("0.1*momentum").bound(momentum=(-3, 3))
"""


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"t": X + 1990, "v": 30 * Y + 5, "e": 1 + X**2 / 100}).to_csv("data.csv", index=False)
    Path("mine.py").write_text(CODE)
    subjects = []
    monkeypatch.setattr("landscape.cli.exploring.serve", lambda subject, *_: subjects.append(subject))

    def opened(arguments):
        assert run(shlex.split(f"explore {arguments} --port 0 --no-browser")) == 0
        return subjects.pop()

    return opened


def changed(view, up=None, across=None, **fields):
    spans = {"up": view.up.model_copy(update=up), "across": view.across.model_copy(update=across)}
    return view.model_copy(update=spans | fields)


NETWORK = """
import jax.numpy as jnp, numpy as np, landscape as ls
x = np.linspace(-2, 2, 12, dtype=np.float32)[:, None]
weights = [jnp.array([[1.0, -0.5]]), jnp.array([[1.0], [0.5]])]
net = ls.Problem(lambda w, b: ((jnp.tanh(b[0] @ w[0]) @ w[1] - b[1]) ** 2).mean(), weights, (x, np.sin(x)))
plane = ls.random_plane(net, normalise="layer")
"""


def check_command(subject, view):
    sheet = subject.sheet(view)
    *_, shown = sheet.stages()
    messages.packed(*messages.picture(sheet, view, shown))
    assert run([*shlex.split(sheet.command)[1:], "-o", "again.nc"]) == 0
    xr.testing.assert_equal(shown.drop_vars("minimum_colour", errors="ignore"), again := ls.load("again.nc"))
    settings = [json.loads(result.attrs["settings"]) for result in (shown, again)]
    for record, span in product(settings, view.spans):
        record["problem"]["start"].pop(span.name, None)  # an axis overrides it
    assert settings[0] == settings[1]
    return shown


@pytest.mark.parametrize(
    ("arguments", "changes"),
    [
        (f"data.csv --x t --y v --sigma e {SMALL}", {"across": {"low": 0.9, "high": 1.6}, "values": {"d": -1.0}}),
        (f"{SMALL} --lr 0.01 --fix d=0 --bound c=-1: --penalty=-w*a --set w=0.1", {"values": {"w": 0.2, "d": 0.1}}),
        (f"{SMALL} --lr 0.01 --fix d=0", {"up": {"name": "d", "low": -1.0}, "values": {"learning_rate": None}}),
        (
            f"{SMALL} --optimizer adam --arg b1=0.8 --arg nesterov=true --lr 0.02 --schedule cosine --steps 300",
            {"up": {"name": "b2", "high": 0.9}, "shade": "steps"},
        ),
        (f"{SMALL} --lr 0.003 --batch-size 5 --steps 200", {"up": {"name": "seed", "low": 0.0, "high": 3.0}}),
        ("--vary w=0.1:1:6 --vary b=0.6:2:10 --lr 0.01 --penalty=-w*a", {"up": {"name": "a"}}),
        (f"{SMALL} --lr 0.003", {"optimizer": "nesterov", "everything": True}),
        (
            "mine.py:problem --vary momentum=-2:2:8 --vary optimizer.momentum=0:0.5:3 --lr 0.01 "
            "--penalty k*momentum --set k=0.1",
            {"values": {"w[0]": 2.0}},
        ),
    ],
)
@pytest.mark.further(after=2)
def test_the_command_makes_the_map_that_is_shown(opened, arguments, changes):
    subject = opened(arguments)
    check_command(subject, changed(subject.home, **changes))


def test_data_opens_around_its_best_fit(opened):
    home = (subject := opened("data.csv --x t --y v")).home
    assert (home.up.name, home.across.name) == ("a", "b")
    assert home.up.low < 30 < home.up.high < 100
    view = changed(home, {"count": 5}, {"low": 0.3, "high": 1.7, "count": 15})
    shown = check_command(subject, view)
    assert shown.minimum_params[0].sel(parameter=["a", "b", "d"]).values == pytest.approx([30, 1, 5])
    assert shown.minimum_colour[0] == 0


@pytest.mark.parametrize(
    ("arguments", "axes", "values"),
    [
        ("", ("a", "b"), {}),
        ("--vary c=-1:1", ("a", "c"), {}),
        ("--vary b=1:2 --vary c=0:1 --vary d=0,1,2", ("b", "c"), {"d": 1}),
        ("quadratic --fix x=1", ("y", "learning_rate"), {}),
    ],
)
def test_the_first_view(opened, arguments, axes, values):
    home = opened(arguments).home
    assert ((home.up.name, home.across.name), home.values, home.across.count) == (axes, values, 512)


@pytest.mark.parametrize(
    "arguments",
    [
        f"{SMALL} --lr 0.01 --momentum 0.5 --steps 700 --fix d=0.1 --bound c=-1: --penalty=-w*a --set w=0.1",
        f"data.csv --x t --y v --sigma e {SMALL}",
        f"data.csv --x t --y v {SMALL} --scale-over b=0.1:3:50",
    ],
)
def test_a_saved_map_is_shown_and_then_run_as_it_was_made(opened, arguments, monkeypatch):
    assert run(shlex.split(f"basins {arguments} --no-report -o map.nc")) == 0
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    subject, saved = opened("../map.nc"), ls.load("../map.nc")
    sheet = subject.sheet(changed(subject.home, everything=True))
    [shown] = sheet.stages()
    xr.testing.assert_identical(shown.drop_vars("minimum_colour"), saved)
    xr.testing.assert_equal(sheet.chart.finished(), shown)
    check_command(subject, changed(subject.home, across={"low": 1.2}))


@pytest.mark.further
def test_a_saved_search_and_a_saved_grid_open_as_maps(opened):
    assert run(shlex.split("basins data.csv --x t --y v --no-report -o search.nc")) == 0
    assert opened("search.nc").home == opened("data.csv --x t --y v").home
    assert run(shlex.split(f"grid {SMALL} --set c=0.5 -o grid.npz")) == 0
    subject = opened("grid.npz")
    assert "--set c=0.5 --vary a=0.2:2:6" in subject.sheet(subject.home).command


def test_a_saved_result_never_runs_code_or_uses_changed_data(opened):
    assert run(shlex.split("basins mine.py:problem --vary momentum=-2:2:8 --vary w[0]=0:1:3 --lr 0.01 -o code.nc")) == 0
    Path("ran").unlink()
    assert "--problem mine.py:problem" in opened("code.nc").reason
    assert not Path("ran").exists()
    assert not isinstance(opened("code.nc --problem mine.py:problem"), Frozen)

    assert run(shlex.split(f"basins {Path('data.csv').resolve()} --x t --y v {SMALL} -o map.nc")) == 0
    assert str(Path.cwd()) not in ls.load("map.nc").attrs["settings"]
    Path("data.csv").rename("moved.csv")
    assert "data.csv, is not beside it" in opened("map.nc").reason
    assert not isinstance(opened("map.nc --problem moved.csv"), Frozen)
    pd.read_csv("moved.csv").assign(v=30 * Y + 5.01).to_csv("data.csv", index=False)
    assert "has changed" in opened("map.nc").reason
    assert run(shlex.split("explore map.nc --problem data.csv --port 0")) == 2


def test_an_optimiser_made_in_python_is_not_guessed(opened):
    axes = {"a": [0.5, 1], "b": np.linspace(0.6, 2, 5)}
    ls.save(ls.basins(ls.sinusoid(), axes, ls.Descent("sgd", lambda _: 0.01, steps=500)), "map.nc")
    assert "made in Python" in opened("map.nc").reason
    ls.save(ls.compare(ls.sinusoid(), axes, [MOMENTUM, ls.Descent("sgd", 0.01)]), "rivals.nc")
    assert opened("rivals.nc").job.descent == MOMENTUM


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--vary f=0:1", "no parameter or setting 'f'"),
        ("--lr -1", "above 0"),
        ("--vary momentum=0:2 --lr 0.01", "between 0 and 1"),
        ("--port 70000", "--port must be"),
        ("--seeds 0", "seeds must be"),
        ("--within 2", "between 0 and 1"),
        ("--problem data.csv", "for a saved result"),
        ("none.nc", "no such file"),
        ("none.nc --momentum 0", "leave out --momentum"),
    ],
)
def test_bad_commands(opened, capsys, arguments, words):
    assert run(shlex.split(f"explore --port 0 --no-browser {arguments}")) == 2
    assert words in capsys.readouterr().err


@pytest.mark.further
def test_a_slice_of_a_network_is_explored_like_any_problem(opened):
    Path("net.py").write_text(NETWORK)
    subject = opened("net.py:plane --lr 0.1 --steps 200")
    assert [(span.name, span.count) for span in subject.home.spans] == [("v", 51), ("u", 51)]
    shown = check_command(subject, changed(subject.home, {"count": 6}, {"count": 6}))
    assert shown.minimum_loss[0] < ls.grid(ls.open_problem("net.py:net"), {}).loss

    assert opened("again.nc --problem net.py:plane").saved is not None
    assert run(shlex.split("grid net.py:plane --vary v=-1:1:5 --vary u=0:1:5 -o slice.nc")) == 0
    assert opened("slice.nc --problem net.py:plane").home.across.low == 0
