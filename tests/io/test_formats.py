"""Files of each released format version must keep opening, whole. Never write the fixtures again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from support import SINUSOID_MINIMA, heavy_ball

import landscape as ls

FORMAT_1 = Path(__file__).with_name("format1")
VARIABLES = {"final_params", "final_loss", "steps", "status", "basin", "safe_low", "safe_high"} | {
    f"minimum_{name}"
    for name in ("params", "loss", "share", "sharpness", "degenerate", "loose", "errors", "period", "alias_of")
}


@pytest.mark.parametrize("name", ["map.nc", "map.zarr"])
def test_format_1_opens_whole(name, tmp_path):
    result = ls.load(FORMAT_1 / name)
    assert (set(result), result.format_version, result.kind) == (VARIABLES, 1, "basins")
    xr.testing.assert_identical(result, ls.load(FORMAT_1 / "map.nc"))
    starts = [[[a, b, 0, 0] for b in np.linspace(0.4, 2, 5)] for a in (0.5, 1)]
    np.testing.assert_allclose(result.final_params, heavy_ball(starts, 0.01, 0.7, 1000), atol=1e-4)
    assert result.basin.values.tolist() == [[-1, 0, 0, 1, 1]] * 2
    np.testing.assert_allclose(result.minimum_params, SINUSOID_MINIMA[[0, 3], :4], atol=1e-5)
    ls.save(result, tmp_path / "map.png")
    ls.save(result, tmp_path / "map.csv")


@pytest.mark.parametrize("name", ["map.nc", "map.zarr"])
def test_format_2_opens_whole(name):
    result, first = ls.load(FORMAT_1.with_name("format2") / name), ls.load(FORMAT_1 / name)
    added = {"minimum_kink", "minimum_tied", "tried_low", "tried_high"}
    assert (set(result), result.format_version, result.kind) == (VARIABLES | added, 2, "basins")
    assert result.basin.values.tolist() == [[-1, 0, 0, 1, 1]] * 2
    np.testing.assert_allclose(result.final_params, first.final_params, atol=1e-4)
    np.testing.assert_allclose(result.minimum_params, SINUSOID_MINIMA[[0, 3], :4], atol=1e-5)


def test_an_unfinished_store_of_format_1_opens(tmp_path):
    store = shutil.copytree(FORMAT_1 / "map.zarr", tmp_path / "map.zarr")
    (store / "status/c/0/0").unlink()
    with pytest.warns(UserWarning, match="6 of its 10 points"):
        assert ls.load(store).basin.values.tolist() == [[-1, -1, -1, 0, 0]] * 2


def test_a_newer_version_is_refused(tmp_path):
    ls.load(FORMAT_1 / "map.nc").assign_attrs(format_version=3).to_netcdf(tmp_path / "new.nc", engine="h5netcdf")
    store = shutil.copytree(FORMAT_1 / "map.zarr", tmp_path / "new.zarr")
    (store / "_landscape/manifest.json").write_text(json.dumps({"format_version": 3}))
    for job in (
        lambda: ls.load(tmp_path / "new.nc"),
        lambda: ls.load(store),
        lambda: ls.grid(ls.sinusoid(), {"b": [1]}, store=store),
    ):
        with pytest.raises(ls.InputError, match=r"format version 3, and this release reads up to 2\. Upgrade"):
            job()
