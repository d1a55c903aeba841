"""The contract of a job, and a new one from a single file."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from PIL import Image
from support import MOMENTUM
from toy_job import slopes

import landscape as ls

B = {"b": np.linspace(0.5, 2, 40)}
JOBS = {
    "grid": ls.grid,
    "descend": partial(ls.descend, descent=MOMENTUM),
    "basins": partial(ls.basins, descent=MOMENTUM),
    "train": partial(ls.train, descent=ls.Descent("sgd", 0.01, steps=10), target=0.1),
    "toy": slopes,
}


@pytest.mark.parametrize("name", JOBS)
def test_a_job_gets_threads_a_store_its_fingerprint_and_the_memory_check(name, tmp_path):
    job, problem = JOBS[name], ls.sinusoid()
    alone = job(problem, B, threads=1)
    xr.testing.assert_identical(job(problem, B, threads=3, block_size=7), alone)
    xr.testing.assert_identical(job(problem, B, store=tmp_path / "store", block_size=16).load(), alone)
    with pytest.raises(ls.InputError, match=r"the start of a is 1\.0 there, and 2\.0 here"):
        job(problem.start_at(a=2), B, store=tmp_path / "store")
    with pytest.raises(ls.InputError, match="too large for memory"):
        job(problem, {name: np.linspace(0, 1, 100_000) for name in "abcd"})


def test_a_new_job_has_its_figure_and_its_csv(tmp_path):
    u = np.linspace(-1, 2, 7)
    result = slopes(ls.Problem(lambda p, _: p["u"] ** 2 + 2 * p["v"] ** 2, {"u": 0.0, "v": 1.0}), {"u": u})
    for suffix in ("csv", "png", "nc"):
        ls.save(result, tmp_path / f"slopes.{suffix}")
    expected = np.column_stack([u, np.hypot(2 * u, 4)])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "slopes.csv")[["u", "slope"]], expected)
    ls.plot(ls.load(tmp_path / "slopes.nc"), ax := Figure().add_subplot())
    np.testing.assert_allclose(ax.lines[0].get_xydata(), expected)
    with Image.open(tmp_path / "slopes.png") as image:
        assert (31, 119, 180) in {colour for _, colour in image.convert("RGB").getcolors(2**24)}  # the line's
