import errno
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time

import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from support import MOMENTUM, X, Y, himmelblau, square, surface

import landscape as ls
from landscape.cli.main import run
from landscape.io.ledger import Ledger
from landscape.io.store_writer import Store

AXES = {"a": np.linspace(0.1, 2, 8), "b": np.linspace(0.05, 3, 60)}
NOISY = "basins --vary a=0.1:2:24 --vary b=0.05:3:100 --seeds 3 --lr 0.003 --momentum 0.5 --batch-size 5 --no-report"


def mapped(store, problem=None, axes=AXES, descent=MOMENTUM, **options):
    return ls.basins(problem or ls.sinusoid(), axes, descent, store=store, block_size=60, **options)


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def blocks_done(store):
    return int((Ledger.read(store).offsets >= 0).sum()) if (store / "_landscape/journal").exists() else 0


@pytest.fixture
def written(monkeypatch):
    """The numbers of the blocks whose runs are written from now on."""
    numbers, write = [], Store.write_block

    def noting(self, name, number, rows):
        numbers.extend([number] * (name == "final_loss"))
        return write(self, name, number, rows)

    monkeypatch.setattr(Store, "write_block", noting)
    return numbers


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    mapped(path := tmp_path_factory.mktemp("whole") / "map.zarr")
    return path


@pytest.fixture
def store(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "map.zarr")


@pytest.mark.parametrize(
    "job",
    [
        lambda **to: ls.basins(ls.sinusoid(), {"b": AXES["b"], "learning_rate": [50, 60]}, report=True, **to),
        lambda **to: ls.descend(ls.sinusoid(), AXES, MOMENTUM, record_every=300, **to),
        lambda **to: ls.grid(surface(himmelblau).with_penalty("u"), square(5, 23), **to),
        lambda **to: ls.grid(ls.sinusoid().with_penalty("a*b"), AXES | {"d": [-1, 0, 2]}, **to),
        lambda **to: ls.basins(ls.sinusoid(), AXES, report=True, **to),
        lambda **to: ls.basins(ls.sinusoid(X + 1990, Y).bound(a=(0, 2)), AXES, report=True, **to),
        lambda **to: ls.basins(ls.sinusoid(), ls.sample({"a": (0, 2), "b": (0, 3)}, 300), MOMENTUM, report=True, **to),
        lambda **to: ls.basins(
            ls.sinusoid().with_penalty("-w*a"), {"w": [0, 0.1, 0.3], "b": AXES["b"]}, MOMENTUM, **to
        ),
    ],
    ids=["no minima", "paths", "grid", "quadratic grid", "automatic", "report", "samples", "constant"],
)
@pytest.mark.further(after=4)
def test_a_store_holds_what_memory_would(job, tmp_path):
    expected, stored = job(), job(store=tmp_path / "a" / "b", block_size=50)
    assert not any(stored[name].variable._in_memory for name in ("final_loss", "loss") if name in stored)
    xr.testing.assert_identical(stored, expected)
    assert {name: stored[name].dtype for name in stored} == {name: expected[name].dtype for name in expected}
    with xr.open_zarr(tmp_path / "a" / "b") as plain:
        assert all(plain[name].chunks for name in ("final_loss", "loss") if name in plain)
        xr.testing.assert_equal(plain, expected)
    for suffix in ("nc", "npz"):
        ls.save(stored, tmp_path / f"copy.{suffix}")
        xr.testing.assert_identical(ls.load(tmp_path / f"copy.{suffix}"), expected)


def test_an_automatic_rate_that_has_to_be_lowered_voids_the_earlier_blocks(tmp_path):
    def loss(p, _):  # two gentle wells, and between them a sharp one in which only three starts lie
        return 0.1 * jnp.sqrt(p["u"] ** 2 + 1e-5) * jnp.exp(-(p["u"] ** 2)) - jnp.exp(-((jnp.abs(p["u"]) - 4) ** 2))

    wells, side = ls.Problem(loss, {"u": 1.0}), np.linspace(3.5, 4.5, 500)
    axes = {"u": np.concatenate([-side[::-1], [-0.02, 0.01, 0.03], side])}
    stored = ls.basins(wells, axes, store=tmp_path)
    xr.testing.assert_identical(stored, ls.basins(wells, axes))
    xr.testing.assert_identical(ls.basins(wells, axes, store=tmp_path), stored)
    assert Ledger.read(tmp_path).attempt > 0


@pytest.mark.slow
def test_a_finished_store_is_only_read_and_may_gain_a_report(store, small_map, written):
    before = contents(store)
    xr.testing.assert_identical(ls.basins(ls.sinusoid(), AXES, MOMENTUM, store=store, threads=1), small_map)
    assert {path for path, item in contents(store).items() if before.get(path) != item} <= {store / "_landscape/lock"}
    assert "safe_low" in mapped(store, report=True)
    xr.testing.assert_identical(mapped(store), small_map)
    assert not written


@pytest.mark.slow
def test_kills_at_random_moments_and_ctrl_c_change_nothing(tmp_path, interruptible, on_the_cpu):
    store, rng = tmp_path / "map.zarr", np.random.default_rng(0)
    command = [sys.executable, "-m", "landscape", *shlex.split(NOISY), "--store", store, "--threads", "1"]

    for turn, blow in enumerate([signal.SIGKILL, signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGKILL]):
        before = blocks_done(store)
        with subprocess.Popen(command, cwd=tmp_path) as process:
            while process.poll() is None and not (blocks_done(store) > before if turn else store.exists()):
                time.sleep(0.002)
            if turn == 1:
                process.send_signal(signal.SIGSTOP)
                assert run([*map(str, command[3:]), "-o", str(tmp_path / "second.nc")]) == 2  # it is in use
                process.send_signal(signal.SIGCONT)
            time.sleep(rng.uniform(0, 0.15 if turn else 0.02))
            process.send_signal(blow)
            assert process.wait() == (130 if blow == signal.SIGINT else -blow)
        assert blocks_done(store) >= before + bool(turn)
    assert blocks_done(store) < len(Ledger.read(store).boxes)

    subprocess.run(command, cwd=tmp_path, check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"map.zarr", "basins.png"}
    assert run([*shlex.split(NOISY), "-o", str(tmp_path / "calm.nc")]) == 0
    xr.testing.assert_identical(ls.load(store), ls.load(tmp_path / "calm.nc"))
    journal = (store / "_landscape/journal").read_text()
    assert journal.count('"block":') == len(Ledger.read(store).boxes)  # none was run twice


@pytest.mark.parametrize("failing", [2, 5, 9, 22, 31, 56, 60, 67, 73, 76])
@pytest.mark.further(after=2)
def test_a_full_disk_at_any_write_loses_no_other_block(failing, tmp_path, small_map, monkeypatch, written):
    calls = iter(range(10**6))

    def fsync(descriptor):
        if next(calls) == failing:
            os.ftruncate(descriptor, max(os.fstat(descriptor).st_size - 5, 0))
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ls.InputError, match="No space left"):
        mapped(tmp_path)
    xr.testing.assert_identical(mapped(tmp_path), small_map)
    assert len(written) <= len(Ledger.read(tmp_path).boxes) + 1


@pytest.mark.parametrize(
    ("name", "harm", "rerun"),
    [
        ("final_params/c/0/2/0", "cut", 1),
        ("status/c/0/2", "remove", 1),
        ("_landscape/sighting/c/0/2", "cut", 1),
        ("final_loss/c/0/2", "flip", 1),
        ("basin/c/0/2", "cut", 0),
        ("minimum_loss/c/0", "remove", 0),
        ("zarr.json", "remove", 0),
        ("_landscape/journal", "cut", 0),
    ],
)
@pytest.mark.further(after=3)
def test_damage_is_never_read_as_a_value_and_is_mended(store, small_map, written, recwarn, name, harm, rerun):
    file, content = store / name, (store / name).read_bytes()
    file.unlink()
    if harm != "remove":
        file.write_bytes(content[:-9] + (bytes([content[-9] ^ 1]) + content[-8:]) * (harm == "flip"))
    if harm == "flip":
        with pytest.raises(ValueError, match="checksum"):
            ls.load(store).load()
    damaged = ls.load(store, verify=harm == "flip")
    kept = ~damaged.get("missing", xr.DataArray(False))
    assert len(recwarn) == rerun == (not kept.all())
    for variable in ("final_params", "status", "basin"):
        xr.testing.assert_equal(damaged[variable].where(kept), small_map[variable].where(kept))
    xr.testing.assert_identical(mapped(store), small_map)
    assert len(written) == rerun


def test_lost_coordinates_are_refused_and_mended(store, small_map, written):
    (store / "b/c/0").unlink()
    with pytest.raises(ls.InputError, match="values of b are gone"):
        ls.load(store)
    xr.testing.assert_identical(mapped(store), small_map)
    assert not written


def test_an_unfinished_store_says_how_much_is_missing(store, small_map, tmp_path, capsys):
    boxes = Ledger.read(store).boxes
    for name in ("zarr.json", "steps/c/0/1", "steps/c/0/4"):
        (store / name).unlink()
    gone = np.isin(np.arange(480), [boxes.index(1), boxes.index(4)]).reshape(8, 60)
    words = f"{gone.sum()} of its 480 points"
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(store)
    with pytest.warns(UserWarning, match=words):
        part = ls.load(store)
    np.testing.assert_array_equal(part.missing, gone)
    np.testing.assert_array_equal(
        part.final_params[::-3, [50, 9, 9], 1], small_map.final_params.where(~gone[..., None])[::-3, [50, 9, 9], 1]
    )
    assert (part.basin.values[gone] == -1).all()
    assert {part.status.flag_meanings.split()[status] for status in part.status.values[gone]} == {"missing"}
    np.testing.assert_allclose(
        part.minimum_params, small_map.minimum_params[np.unique(small_map.basin.values[~gone])[1:]], atol=1e-7
    )
    assert part.minimum_share[0] == pytest.approx((small_map.basin.values[~gone] == 0).mean())

    outputs = [word for suffix in ("svg", "csv", "nc") for word in ("-o", str(tmp_path / f"part.{suffix}"))]
    assert run(["export", str(store), "--json", *outputs]) == 0
    printed = capsys.readouterr()
    assert words in printed.err
    assert sum(json.loads(printed.out)["status"].values()) == 480 - gone.sum()
    assert words in (tmp_path / "part.svg").read_text()
    rows = pd.read_csv(tmp_path / "part.csv")[gone.ravel()]
    assert (rows.status == "missing").all()
    assert rows[["basin", "steps", "final_loss", "minimum_loss"]].isna().all(axis=None)
    for command in (
        ["export", str(tmp_path / "part.nc")],
        ["measure", str(store)],
        ["explore", str(store), "--port", "0"],
    ):
        assert run(command) == (0 if command[0] == "export" else 2)
        assert words in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"problem": ls.curve("a*cos(b*x + c) + d", X, Y, {"c": 0, "d": 0})}, "the model is"),
        ({"problem": ls.sinusoid(X, Y + 1e-12 * (X == 1))}, "the data is"),
        ({"problem": ls.sinusoid().start_at(c=0.1)}, "the start of c is 0.0 there, and 0.1 here"),
        ({"problem": ls.sinusoid().fix(d=0)}, "fixed parameters is empty there, and d here"),
        ({"problem": ls.sinusoid().bound(d=(0, 1))}, "the bound on d"),
        ({"problem": ls.sinusoid().with_penalty("a")}, "the penalty"),
        ({"axes": AXES | {"a": AXES["a"][::-1]}}, "the axis a"),
        ({"axes": {"b": AXES["b"], "a": AXES["a"]}}, "axes is a, b there, and b, a here"),
        ({"descent": ls.Descent("sgd", 0.02, momentum=0.9, steps=1000)}, "learning_rate is 0.01 there, and 0.02 here"),
        ({"descent": ls.Descent("nesterov", 0.01, momentum=0.9, steps=1000)}, "the optimiser is sgd there"),
        ({"descent": ls.Descent("sgd", 0.01, momentum=0.9, steps=1000, seed=1)}, "seed is 0 there, and 1 here"),
        ({"descent": ls.Descent("sgd", 0.01, momentum=0.9)}, "steps is 1000 there"),
        ({"descent": ls.Descent("sgd", 0.01, momentum=0.9, steps=1000, precision="float64")}, "the precision"),
        ({"within": 0.1}, "within is None"),
    ],
)
def test_other_settings_are_refused_by_name_and_change_nothing(store, change, words):
    before = contents(store)
    with pytest.raises(ls.InputError, match=words):
        mapped(store, **change)
    assert contents(store) == before


@pytest.mark.further
def test_functions_are_told_apart_by_what_they_compute(tmp_path):
    def job(centre=1.0, decay=0.9):
        table = np.full(2000, centre)
        problem = ls.Problem(lambda p, _: jnp.mean((p["u"] - table) ** 2), {"u": 0.0})
        descent = ls.Descent(optax.sgd, optax.exponential_decay(0.1, 10, decay), steps=5)
        return ls.descend(problem, {"u": [0, 1]}, descent, store=tmp_path)

    xr.testing.assert_identical(job(), job())
    with pytest.raises(ls.InputError, match="the model is"):
        job(centre=1 + 1e-12)
    with pytest.raises(ls.InputError, match="code or schedule is"):
        job(decay=0.8)
    with pytest.raises(ls.InputError, match="the job is descend there, and grid here"):
        ls.grid(ls.sinusoid(), AXES, store=tmp_path)


def test_what_is_not_a_store_is_left_alone(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    before = contents(tmp_path)
    for path in (tmp_path, tmp_path / "thesis.txt"):
        with pytest.raises(ls.InputError, match="is not a store"):
            mapped(path)
    with pytest.raises(ls.InputError, match="a folder, but not a store"):
        ls.load(tmp_path)
    assert contents(tmp_path) == before
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (lambda to: mapped(to, refine=True), "A refined map"),
        (lambda to: mapped(to, ls.sinusoid(X, Y), None), "A search"),
        (lambda to: mapped(to, axes={}), "at least one axis"),
        (lambda to: ls.grid(ls.sinusoid(), AXES, profile=True, store=to), "A profile"),
        (
            lambda to: ls.grid(ls.Problem(lambda p, _: p["../u"], {"../u": 1.0}), {"...u": [1]}, store=to),
            "folder's name",
        ),
        (lambda to: mapped(to, axes={name: np.linspace(0, 1, 10**5) for name in "abcd"}), "up to 10,000,000 blocks"),
    ],
)
def test_what_cannot_be_stored(job, words, tmp_path):
    with pytest.raises(ls.InputError, match=words):
        job(tmp_path / "store")
    assert not list(tmp_path.iterdir())


def test_a_large_store_is_read_in_pieces(store, small_map, tmp_path, monkeypatch, capsys):
    ls.save(small_map, tmp_path / "whole.csv")
    ls.save(small_map, tmp_path / "whole.nc")
    assert run(["export", str(tmp_path / "whole.nc")]) == 0
    for module in ("results.boxes", "plots.reducing"):
        monkeypatch.setattr(f"landscape.{module}.PIECE", 130)
    expected = capsys.readouterr().out
    assert run(["export", str(store)]) == 0
    assert capsys.readouterr().out == expected
    ls.save(ls.load(store), tmp_path / "pieces.csv")
    assert (tmp_path / "pieces.csv").read_text() == (tmp_path / "whole.csv").read_text()

    figure = ls.plot(ls.load(store), ax := Figure().add_subplot())
    cells = ax.collections[0].get_array()
    assert cells.shape[:2] == (8, 15)
    assert "one point in each 1 × 4" in figure.axes[0].get_title("left")
    monkeypatch.undo()
    ls.plot(small_map, ax := Figure().add_subplot())
    np.testing.assert_array_equal(cells, ax.collections[0].get_array()[:, ::4])


def test_a_reduced_grid_keeps_its_lowest_point(tmp_path, monkeypatch, capsys):
    for module in ("results.boxes", "plots.reducing"):
        monkeypatch.setattr(f"landscape.{module}.PIECE", 100)
    grid = ls.grid(surface(lambda u, v: (u - 0.3) ** 2 + (v + 0.7) ** 2), square(2, 41), store=tmp_path, block_size=40)
    ls.plot(grid, ax := Figure().add_subplot())
    assert ax.lines[-1].get_xydata()[0] == pytest.approx([-0.7, 0.3])
    assert run(["export", str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["lowest"]["params"] == pytest.approx({"u": 0.3, "v": -0.7})
