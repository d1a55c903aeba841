import json
import shlex
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import SINUSOID_MINIMA

import landscape as ls
from landscape.cli.main import run
from landscape.cli.painter import Painter
from landscape.planning import behaviour

QUICK = "--vary b=0.4:2:9 --lr 0.01 --momentum 0.9"
WELLS = """
import landscape as ls
print("noise from the user's file")
problem = ls.Problem(lambda p, _: (p["u"] ** 2 - 1) ** 2 + 0.1 * p["u"], {"u": 0.5})
"""


@pytest.fixture
def landscape(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def landscape(command, status=0):
        assert run(shlex.split(command)) == status
        return capsys.readouterr()

    return landscape


@pytest.mark.further
def test_the_main_job(landscape):
    table = landscape("basins").out
    result = ls.load("basins.nc")
    assert dict(result.basin.sizes) == {"a": 256, "b": 256}
    assert (result.status == ls.Status.UNRESOLVED).mean() < 0.01
    np.testing.assert_allclose(result.minimum_params, SINUSOID_MINIMA[: result.sizes["minimum"], :4], atol=1e-5)
    assert "1.800411" in table
    assert Path("basins.png").stat().st_size > 10_000


@pytest.mark.further
def test_default_names_never_replace_a_result(landscape):
    Path("basins.png").write_text("mine")
    landscape(f"basins {QUICK}")
    landscape(f"basins {QUICK}")
    assert {path.name for path in Path().iterdir()} == {"basins.png"} | {
        f"basins-{number}.{suffix}" for number in (2, 3) for suffix in ("nc", "png")
    }
    assert Path("basins.png").read_text() == "mine"


@pytest.mark.further
def test_saddles_from_a_saved_map_and_the_way_over_them(landscape):
    landscape("basins muller-brown --vary x=-1.5:1.2:8 --vary y=-0.5:2:8 -o map.nc")
    printed = json.loads(landscape("saddles muller-brown --minima map.nc --json -o links.nc -o links.csv").out)
    assert [sorted(saddle["joins"]) for saddle in printed["saddles"]] == [[1, 2], [0, 2]]
    assert printed["saddles"][1]["params"] == pytest.approx({"x": -0.822002, "y": 0.624313}, abs=1e-6)
    assert [way["minima"] for way in printed["passes"]] == [[1, 2, 0], [2, 0]]
    assert json.loads(landscape("export links.nc --json").out) == printed
    assert len(Path("links.csv").read_text().splitlines()) == 3
    assert "a pass at -40.66484" in landscape("saddles muller-brown --minima links.nc --between 1,0 -o way.nc").out
    assert "another problem" in landscape("saddles himmelblau --minima map.nc", status=2).err


@pytest.mark.further
def test_continuation_and_edges_along_a_penalty(landscape):
    taxed = f"{QUICK} --penalty=w*b^2 --along w=0:0.03:3 --json"
    folds = json.loads(landscape(f"continuation {taxed} -o tracks.nc").out)["folds"]
    assert [fold["params"]["b"] for fold in folds if abs(fold["at"] - 0.019558) < 1e-6] == pytest.approx([1.7159], 1e-4)
    edges = json.loads(landscape(f"boundary {taxed} --tolerance 1e-3 -o edges.nc").out)["boundaries"]
    assert [edge["at"] for edge in edges if edge["basin_below"] == 0] == [0, 0.015, 0.03]


@pytest.mark.further
def test_json_has_every_digit(landscape):
    printed = json.loads(landscape(f"basins {QUICK} --set a=0.5 --fix d=0 --json -o map.nc").out)
    problem = ls.sinusoid().start_at(a=0.5).fix(d=0)
    expected = ls.basins(problem, {"b": np.linspace(0.4, 2, 9)}, ls.Descent("sgd", 0.01, momentum=0.9), report=True)
    xr.testing.assert_identical(ls.load("map.nc"), expected)
    assert [list(item["params"].values()) for item in printed["minima"]] == expected.minimum_params.values.tolist()
    assert [item["loss"] for item in printed["minima"]] == expected.minimum_loss.values.tolist()
    assert printed["status"]["minimum"] + printed["status"]["runaway"] == 9


def test_boundaries_and_shares(landscape):
    command = "boundary --vary b=1.3:1.6:7 --lr 0.003 --steps 1000"
    [edge] = json.loads(landscape(f"{command} --tolerance 1e-4 --json -o edge.nc").out)["boundaries"]
    assert edge["low"] < edge["high"] == pytest.approx(1.4727, abs=2e-4)
    assert (edge["basin_below"], edge["status_above"]) == (0, "minimum")
    assert "chance from" in landscape(f"{command} --batch-size 5 --seeds 32 -o shares.nc").out
    first, *_, last = json.loads(landscape("export shares.nc --json").out)["shares"]
    assert (first["start"], first["outcomes"]["minimum 0"]["share"]) == ({"b": 1.3}, 1)
    assert last["outcomes"]["minimum 0"]["high"] < 0.11


def test_grid_then_export(landscape):
    assert "at a = 1, b = 1" in landscape("grid --vary a=-2:2:5 --vary b=0.1:10:3:log").out
    landscape("export grid.nc -o copy.npz -o table.csv -o figure.svg --surface")
    xr.testing.assert_identical(ls.load("copy.npz"), ls.load("grid.nc"))
    assert Path("table.csv").read_text().startswith("a,b,loss\n-2.0,0.1,")


def test_a_table_and_a_formula(landscape):
    Path("decay.csv").write_text("t,v\n" + "".join(f"{t},{3 * np.exp(-t / 2)}\n" for t in range(9)))
    best = json.loads(landscape("basins decay.csv --model a*exp(-x/tau) --vary tau=1,5 --json").out)["minima"][0]
    assert best["params"] == pytest.approx({"a": 3, "tau": 2})


def test_a_problem_in_a_python_file(landscape):
    Path("wells.py").write_text(WELLS)
    command = "basins wells.py:problem --vary u=-2:2:4 --optimizer adam --lr 0.05 --arg b1=0.8 --json"
    minima = json.loads(landscape(command).out)["minima"]
    assert [item["params"]["u"] for item in minima] == pytest.approx(np.sort(np.roots([4, 0, -4, 0.1]))[[0, 2]])


def test_a_search_and_its_report(landscape):
    t = np.sort(np.random.default_rng(0).uniform(0, 30, 40))
    rows = "".join(f"{x},{2 * np.sin(5 * x) + 0.1 * np.cos(x**2)}\n" for x in t)
    Path("wave.csv").write_text(f"t,=v\n{rows}31,\n")
    printed = json.loads(landscape("basins wave.csv --set b=1.234 --json").out)
    best = printed["minima"][0]
    assert abs(best["params"]["b"] - 5) < 3 * best["errors"]["b"] < 0.01
    assert best["period"]["b"] == pytest.approx(2 * np.pi / best["params"]["b"])
    assert printed["safe_starts"]["b"]["low"] < 4.9 < 5.1 < printed["safe_starts"]["b"]["high"]
    assert printed["settings"]["axes"][:2] == ["a", "b"]
    assert 1.234 in ls.load("basins.nc").b
    table = landscape("export basins.nc").out
    assert all(words in table for words in ("1 row with a missing value dropped, at line 42", "scanned at", "Restarts"))


@pytest.mark.further
def test_advice_works_when_it_is_typed(landscape):
    text = landscape("diagnose --set b=2 --lr 0.06").out
    assert "stability limit of 0.0526" in text
    options = text.splitlines()[-1].split("works: ")[1]
    assert json.loads(landscape(f"diagnose {options} --json").out)["reaches_best"]
    assert not list(Path().iterdir())


@pytest.mark.further
def test_a_penalty(landscape):
    printed = json.loads(landscape("basins --vary b=0.95:1.05:3 --penalty=-w*a --set w=0.5 --lr 0.001 --json").out)
    [best] = printed["minima"]
    assert best["params"]["a"] == pytest.approx(1.52438, abs=1e-5)
    assert (best["penalty"], best["loss"]) == pytest.approx(
        (-0.5 * best["params"]["a"], best["data_loss"] + best["penalty"])
    )
    assert "data loss" in landscape("export basins.nc").out


def test_a_profile_reports_the_parameters_that_it_solved_for(landscape):
    lowest = json.loads(landscape("grid --vary b=0:2:5 --set c=2 --profile --json").out)["lowest"]
    assert lowest["params"] == pytest.approx({"a": 1, "b": 1, "c": 0, "d": 0}, abs=1e-9)


def test_paths_and_their_animation(landscape):
    runs = json.loads(landscape("path --vary b=1.2,0.3 --lr 0.01 --records 5 --plane c --plane b=0:2 --json").out)[
        "runs"
    ]
    assert [(run["start"], run["status"]) for run in runs] == [({"b": 1.2}, "minimum"), ({"b": 0.3}, "runaway")]
    assert ls.load("path.nc").backdrop_across.values[[0, -1]].tolist() == [0, 2]
    assert "b = 0.3    runaway" in landscape("export path.nc").out
    landscape("export path.nc -o fit.gif")
    assert Path("fit.gif").read_bytes().startswith(b"GIF89a")


def test_shared_options_go_to_the_optimisers_that_take_them(landscape):
    command = "compare --vary b=0.4:2:9 --lr 0.01 --momentum 0.9 --optimizer sgd,adam --optimizer sgd:lr=0.003 --json"
    printed = json.loads(landscape(command).out)
    assert [descent["arguments"] for descent in printed["settings"]["descents"].values()] == [
        {"learning_rate": 0.01, "momentum": 0.9},
        {"learning_rate": 0.01},
        {"learning_rate": 0.003, "momentum": 0.9},
    ]
    assert [row["share"] for row in printed["scores"]] == pytest.approx([5 / 9] * 3)
    assert "55.6%" in landscape("export compare.nc").out


def test_a_random_search_over_a_range_and_a_list(landscape):
    command = "basins --set b=1.3 --vary learning_rate=0.01:0.2:log --vary momentum=0,0.5 --random 20 --seed 4"
    table = landscape(f"{command} --colour steps").out
    result = ls.load("basins.nc")
    drawn = ls.sample({"learning_rate": (0.01, 0.2, "log"), "momentum": [0, 0.5]}, 20, seed=4)
    np.testing.assert_array_equal(result.learning_rate, drawn.learning_rate)
    quickest = result.learning_rate[result.steps_to_converge.where(result.basin == 0).argmin("start")].item()
    assert table.split("sharpness\n")[-1].split()[0] == f"{quickest:.4g}"
    assert "95% interval" in table


@pytest.mark.further
def test_a_runaway_that_beats_every_minimum_is_pointed_out(landscape):
    assert "not the best fit" in landscape("basins --vary b=0.3,2 --lr 0.01 --no-report -o map.nc").out
    assert json.loads(landscape("basins --vary b=0.3,2 --lr 0.01 --json -o map.nc").out)["runaway"]["loss"] < 0.46


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("basins --vary f=0:3:100", "no parameter 'f'. Its parameters are a, b, c, d"),
        ("grid --vary learning_rate=1:2:3", "no parameter 'learning_rate'"),
        ("basins --set f=1", "--set f=1: The model has no parameter 'f'"),
        ("basins --fix a=nan", "not finite"),
        ("basins --set a", "equals sign"),
        ("basins --vary b=1:1:5", "range is empty"),
        ("basins --vary b=2:1:5", "range is empty"),
        ("basins --vary b=0:1:0", "range is empty"),
        ("basins --vary b=0:inf:5", "not finite"),
        ("basins --vary b=0:1:5:log", "above 0"),
        ("basins --vary b=0:1:2 --vary b=0:2:2", "given twice"),
        ("basins --vary b=0:1:2 --fix b=1", "also given one value"),
        ("basins --vary learning_rate=1:2:2 --lr 1", "also given one value"),
        ("basins --vary b=0:1:1e13", "too large for memory"),
        ("basins --vary a=0:1:1e6 --vary b=0:1:1e6", "too large for memory"),
        ("basins --lr=-1", "above 0"),
        ("basins --lr fast", "--lr"),
        ("basins --colour red", "--colour"),
        ("basins --optimizer newton", "no optimiser"),
        ("basins --seeds 5", "batch size"),
        ("basins --threads 0", "whole number"),
        ("basins --model 'a*x.real'", "not allowed"),
        ("basins --x t", "data file"),
        ("basins nowhere.csv", "no file or built-in"),
        ("basins good.csv --x time", "no column 'time'. Its columns are t, v"),
        ("basins holes.csv", "line 3: 'high' in 'v' is text"),
        ("basins good.csv", "too few rows: 2, for 4 free parameters"),
        ("diagnose level.csv --model m*x+k", "t is constant"),
        ("basins level.csv --x v --y t --sigma v", "line 2: '0' in 'v' cannot be a sigma"),
        ("basins --bound a=2:1", "not below its upper one"),
        ("basins --bound a=1", "LOW:HIGH"),
        ("basins --bound a=0:1 --set a=2", "a = 2 lies outside its bounds"),
        ("basins --bound a=0:1 --vary a=0:3:4", "a = 2 lies outside its bounds"),
        ("basins rosenbrock --optimizer lm", "needs residuals"),
        ("basins --optimizer lm --lr 0.1", "no argument 'learning_rate'"),
        ("basins level.csv --x v --y t --model sin(b*x) --bound b=0:1e9", "the limit is 20,000,000"),
        ("basins good.csv -o good.csv", "it is the input"),
        ("basins broken.py:problem", "ZeroDivisionError"),
        ("basins empty.py:problem", "no Problem called 'problem'"),
        ("basins -o missing/map.nc", "no folder"),
        ("basins -o folder.nc", "a folder"),
        ("basins -o map.txt", "suffix"),
        ("basins -o " + "m" * 300 + ".nc", "Cannot write"),
        ("grid --vary b=0:1:5 --surface", "two --vary"),
        ("boundary", "exactly one --vary"),
        ("export good.csv -o map.png", "only stores and .nc and .npz"),
        ("export nowhere.nc", "no such file"),
        ("draw", "draw"),
        ("continuation", "needs --along"),
        ("continuation --along b=0:1", "--fix b"),
        ("saddles --between 3", "two minima, as in 3,0"),
        ("saddles --minima map.nc --lr 0.1", "takes the place of a map"),
        ("saddles --limit 0", "--limit"),
        ("basins --penalty=-w*a", "'w' is not one of the parameters (a, b, c, d) and has no value"),
        ("basins --penalty=-w*a --set v=1", "no parameter 'v'"),
        ("basins rosenbrock --model a*x", "brings its own loss"),
        ("basins -o map.gif", "use path"),
        ("basins --optimizer sgd --optimizer adam", "use compare"),
        ("basins --vary b=0:1 --random 5 --sobol 5", "not both"),
        ("basins --vary b=0:1 --random 0", "whole number"),
        ("basins level.csv --x v --y t --model m*x --sobol 8", "needs ranges"),
        ("basins --within 0", "between 0 and 1"),
        ("grid --vary b=0:1:5 -o grid.gif", "two --vary"),
        ("grid --vary a=0:1:5 --vary b=0:1:5 --animate c -o grid.gif", "the axes are a, b"),
        ("grid --vary a=0:1:5 --vary b=0:1:5 --animate a", "needs an animation"),
        ("path --plane z", "no parameter 'z'"),
        ("path --plane a=2:1", "range is empty"),
        ("path --vary a=0:1:999 --vary b=0:1:999", "up to 20,000"),
        ("compare --optimizer adam --optimizer adagrad --momentum 0.9", "no argument 'momentum'"),
        ("compare --optimizer sgd:lr", "equals sign"),
        ("compare --optimizer sgd:momentum=0.5 --vary momentum=0,0.9", "also an axis"),
    ],
    ids=lambda text: text[:40],
)
def test_bad_input_gets_one_line_before_any_work(landscape, monkeypatch, command, cause):
    files = {"good.csv": "t,v\n1,2\n2,3\n", "holes.csv": "t,v\n1,2\n2,high\n", "broken.py": "1/0", "empty.py": ""}
    files["level.csv"] = "t,v\n1,0\n1,3\n1,4\n"
    for name, text in files.items():
        Path(name).write_text(text)
    Path("folder.nc").mkdir()
    monkeypatch.setattr(behaviour, "_remembered", behaviour._observed)  # whatever earlier tests have probed
    monkeypatch.setattr("landscape.backends.xla._jitted", lambda *_: pytest.fail("work began"))
    printed = landscape(command, status=2)
    assert cause in printed.err
    assert (printed.out, printed.err.count("\n")) == ("", 1)
    assert {path.name: path.read_text() for path in Path().iterdir() if path.is_file()} == files


@pytest.mark.parametrize("command", ["", "grid", "basins", "boundary", "diagnose", "path", "compare", "export"])
def test_help_has_examples(landscape, command):
    assert "Examples" in landscape(f"{command} --help").out


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_help_does_not_import_jax():
    code = "import sys; from landscape.cli.main import run; run(['basins', '--help']); print('jax' in sys.modules)"
    assert python(code).endswith("False\n")


def test_using_the_library_changes_no_global_setting():
    code = """
import jax, matplotlib, numpy
def settings(): return dict(jax.config.values), str(dict.copy(matplotlib.rcParams)), numpy.geterr()
before = settings()
from landscape import *
grid(sinusoid(), {"b": [1]})
print(all(dict(old).items() <= dict(new).items() if isinstance(old, dict) else old == new
          for old, new in zip(before, settings())))
"""
    assert python(code) == "True\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_ends_a_sweep_that_would_take_days(tmp_path):
    code = """
from landscape.sweep import supervision
from landscape.cli.main import main
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
real = supervision.checkpoint
supervision.checkpoint = lambda share=None: (share and print(flush=True), real(share))
main()
"""
    command = [sys.executable, "-c", code, "basins", "--lr", "0.001", "--steps", "2000000000"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            process.stdout.readline()
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == "landscape: stopped.\n"
        finally:
            process.kill()
    assert process.returncode == 130
    assert not list(tmp_path.iterdir())


def test_ctrl_c_is_not_lost_inside_a_callback():
    code = """
import landscape.cli.main as cli
class Interrupted:
    def __del__(self): raise KeyboardInterrupt
cli.run = lambda *_, **__: (Interrupted(), 0)[1]
cli.main()
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 130


@pytest.mark.slow
def test_a_second_command_on_xla_compiles_nothing(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.chdir(tmp_path)
    code = f"""
import atexit, sys
from landscape.cli import cache, main
cache.keep_compiled_code()
import jax
events = []
jax.monitoring.register_event_listener(lambda event, **_: events.append(event.split("/")[-1]))
atexit.register(lambda: print(events.count("compile_requests_use_cache"), events.count("cache_hits")))
sys.argv[1:] = "basins {QUICK} --backend xla -o map.nc".split()
main.main()
"""
    first, second = (python(code).splitlines() for _ in range(2))
    asked, found = map(int, second[-1].split())
    assert asked == found > int(first[-1].split()[1])
    assert first[:-1] == second[:-1]


def test_a_helper_process_draws_the_same_figure_and_a_search_loads_no_library_that_it_does_not_need(landscape):
    Path("decay.csv").write_text("".join(f"{t},{3 * np.exp(-t / 2) + 0.01 * (-1) ** t}\n" for t in range(14)))
    command = "basins decay.csv --model a*exp(-x/tau) -o"
    code = f"""
import psutil, sys
from landscape.cli.main import run
status = run("{command} there.png".split(), is_alone=True)
slow = {{"matplotlib", "scipy.stats", "scipy.spatial", "zarr", "openpyxl"}}
print(status, psutil.Process().children(), slow & sys.modules.keys())
"""
    assert python(code).splitlines()[-1] == "0 [] set()"
    landscape(f"{command} here.png")
    assert Path("there.png").read_bytes() == Path("here.png").read_bytes()


def test_a_figure_that_the_helper_cannot_draw_is_left_to_the_command(small_map):
    with closing(Painter()) as painter:
        painter.begin(small_map, Path("map.png"), {"colour": "mauve"})
        assert painter.picture() is None


def test_long_work_shows_its_progress_in_a_pipe(landscape, monkeypatch):
    monkeypatch.setattr("landscape.progress.SECONDS_BETWEEN_LINES", 0)
    said = landscape(f"basins {QUICK} --json -o map.nc")
    assert "Testing starts: 100%" in said.err
    assert json.loads(said.out)["minima"]


def test_a_refined_map(landscape):
    assert "cells were run" in landscape("basins --vary b=0.6:2:400 --lr 0.01 --refine -o map.csv -o map.png").out
    assert {line.split(",")[3] for line in Path("map.csv").read_text().split()} == {"computed", "True", "False"}


def test_a_search_that_finds_no_fit_says_so_first(landscape):
    Path("line.csv").write_text("".join(f"{x},{2 * x + 1}\n" for x in range(32)))
    assert landscape("basins line.csv --model a*exp(-x/tau)+k -o map.nc", status=1).out.startswith("No fit was found")


@pytest.mark.further
def test_parameters_with_names_that_results_use(landscape):
    Path("decay.csv").write_text("".join(f"{t},{3 * np.exp(-t / 2) + 1}\n" for t in range(32)))
    command = "basins decay.csv --model start*exp(-x/steps)+rest --json"
    for more in ("", "--vary steps=1.5,2.5 --optimizer lm --no-report"):
        best = json.loads(landscape(f"{command} {more}").out)["minima"][0]
        assert best["params"] == pytest.approx({"start": 3, "steps": 2, "rest": 1})


@pytest.mark.slow
def test_a_narrow_encoding_and_a_damaged_cache(tmp_path, monkeypatch):
    monkeypatch.delenv("JAX_COMPILATION_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")

    def grid(model):
        command = [sys.executable, "-m", "landscape", "grid", "--model", model, "--vary", "a=0,1", "--bound", "a=0:2"]
        done = subprocess.run(
            [*command, "--backend", "xla", "-o", tmp_path / "grid.nc"], capture_output=True, check=True
        )
        assert done.stderr.count(b"\n") == 1
        return done.stdout

    assert b"0 <= a <= 2" in grid("exp(999*a*x)")
    [entry] = tmp_path.glob("landscape/*evaluate*-cache")
    entry.write_bytes(b"damaged")
    grid("exp(999*a*x)")
    assert entry.stat().st_size > 100
    next(tmp_path.glob("landscape/*-atime")).unlink()
    grid("sqrt(a*x*x)")
    grid("sqrt(a*x*x)")
    assert len(list(tmp_path.glob("landscape/*evaluate*-cache"))) == 2


def test_fit_reads_groups_series_and_complex_cells(landscape):
    x = np.tile(np.arange(1.0, 7), 2)
    rows = zip(x, ["north", "=south"] * 3 + ["=south", "north"] * 3, strict=True)
    lines = [(t, side, (2 if side == "north" else 5) * np.exp(-t / 3)) for t, side in rows]
    Path("runs.csv").write_text(
        "t;side;signal\n" + "".join(f"{t};{side};{y:.9f}\n".replace(".", ",") for t, side, y in lines)
    )
    [best, *_] = json.loads(landscape('fit runs.csv --model "a[side]*exp(-x/tau)" --json').out)["minima"]
    assert best["params"] == pytest.approx({"a[=south]": 5, "a[north]": 2, "tau": 3})
    assert Path("fit.png").stat().st_size > 10_000
    each = json.loads(landscape('fit runs.csv --each side --model "a*exp(-x/tau)" --json -o each.csv').out)["series"]
    assert {row["series"]: round(row["params"]["a"], 5) for row in each} == {"=south": 5, "north": 2}
    assert "\n'=south,minimum," in Path("each.csv").read_text()
    Path("z.csv").write_text("f,Z\nNaN,1+1j\n1,3-4j\n2,(3-8j)\n3,3 - 12i\n0,3\n4,3.0e0-1.6e+1J\n")
    [best] = json.loads(landscape('fit z.csv --model "r + 1j*k*x" --json -o z.nc').out)["minima"]
    assert best["params"] == pytest.approx({"k": -4, "r": 3})
    assert "y has complex values, and the model is real" in landscape('fit z.csv --model "r*x"', 2).err
    Path("n.csv").write_text("e,n\n1,3\n2,-1\n3,4\n")
    assert "line 3: '-1' in 'n' is negative" in landscape('basins n.csv --model "r*x" --loss poisson', 2).err
