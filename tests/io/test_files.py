import errno

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from examples import KINDS

import landscape as ls
from landscape.plots import export


@pytest.mark.parametrize("suffix", [".nc", ".npz"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_result_reads_back_identical(results, kind, tmp_path, suffix):
    result = results[kind]
    for _ in range(2):  # the second replaces the first
        ls.save(result, tmp_path / f"result{suffix}")
    loaded = ls.load(tmp_path / f"result{suffix}")
    xr.testing.assert_identical(loaded, result)
    assert {name: item.dtype for name, item in loaded.items()} == {name: v.dtype for name, v in result.items()}
    assert len(list(tmp_path.iterdir())) == 1


def test_plain_libraries_open_the_files(small_map, tmp_path):
    for name in ("map.nc", "map.npz"):
        ls.save(small_map, tmp_path / name)
    opened = xr.load_dataset(tmp_path / "map.nc")
    assert opened.basin.dtype.kind == opened.status.dtype.kind == "i"
    assert dict(zip(opened.status.flag_meanings.split(), opened.status.flag_values, strict=True))["runaway"] == 4
    with np.load(tmp_path / "map.npz") as arrays:
        np.testing.assert_array_equal(arrays["basin"], small_map.basin)


def as_csv(result, folder):
    ls.save(result, folder / "result.csv")
    text = pd.read_csv(folder / "result.csv", dtype=object)
    return text.astype({name: float for name in text if name.split("_")[0] not in ("status", "outcome", "scaling")})


def test_csv_holds_every_digit_of_every_run(small_map, tmp_path):
    table = as_csv(small_map, tmp_path).set_index(["a", "b"]).to_xarray()
    for name in ("a", "b", "basin", "final_loss", "steps"):
        np.testing.assert_array_equal(table[name], small_map[name])
    np.testing.assert_array_equal(table.final_c, small_map.final_params.sel(parameter="c"))
    np.testing.assert_array_equal(table.minimum_loss, np.append(small_map.minimum_loss, np.nan)[small_map.basin])
    np.testing.assert_array_equal(table.status, np.array(small_map.status.flag_meanings.split())[small_map.status])
    assert (table.scaling == "none").all()


@pytest.mark.parametrize(
    ("kind", "variable"),
    [
        ("volume", "loss"),
        ("dots", "loss"),
        ("paths", "path_loss"),
        ("strip", "basin"),
        ("table", "b"),
        ("no minima", "basin"),
        ("boundaries", "low"),
        ("no boundaries", "low"),
        ("shares", "share_high"),
    ],
)
def test_csv_of_the_other_kinds(results, tmp_path, kind, variable):
    np.testing.assert_array_equal(as_csv(results[kind], tmp_path)[variable], results[kind][variable].values.ravel())


def test_awkward_names_stay_text(tmp_path):
    problem = ls.Problem(lambda p, _: p["=1+1"] ** 2 + p["file"] ** 2, {"=1+1": 0, "file": 0})
    result = ls.grid(problem, {"=1+1": [1, 2], "file": [3]})
    assert list(as_csv(result, tmp_path)) == ["'=1+1", "file", "loss"]
    for name in ("result.nc", "result.npz"):
        ls.save(result, tmp_path / name)
        xr.testing.assert_identical(ls.load(tmp_path / name), result)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(small_map, tmp_path, monkeypatch):
    def fill_the_disk(result, path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "map.nc").write_text("earlier")
    monkeypatch.setitem(export._WRITERS, ".nc", fill_the_disk)
    with pytest.raises(ls.InputError, match="No space left"):
        ls.save(small_map, tmp_path / "map.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_files_that_cannot_be_loaded(small_map, tmp_path):
    small_map.assign_attrs(format_version=3).to_netcdf(tmp_path / "newer.nc")
    xr.Dataset({"a": 1}).to_netcdf(tmp_path / "other.nc")
    np.savez(tmp_path / "other.npz", a=1)
    for suffix in (".nc", ".npz"):
        ls.save(small_map, path := tmp_path / f"cut{suffix}")
        path.write_bytes(path.read_bytes()[:2000])
    causes = {"newer": "format version 3", "other": "not a landscape result", "cut": "damaged"}
    for path in tmp_path.iterdir():
        with pytest.raises(ls.InputError, match=causes[path.stem]):
            ls.load(path)
