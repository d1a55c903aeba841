import os
from pathlib import Path

import numpy as np
import pytest
from support import MOMENTUM

import landscape as ls


@pytest.fixture(scope="session")
def data_folder():
    if not os.environ.get("LANDSCAPE_TEST_DATA"):
        pytest.skip("LANDSCAPE_TEST_DATA does not name the folder of real data")
    return Path(os.environ["LANDSCAPE_TEST_DATA"])


@pytest.fixture(scope="session")
def small_map():
    return ls.basins(ls.sinusoid(), {"a": np.linspace(0.1, 2, 8), "b": np.linspace(0.05, 3, 60)}, MOMENTUM)


@pytest.fixture(scope="session")
def results(small_map):
    """One of each kind and shape of result."""
    problem, noisy = ls.sinusoid(), ls.Descent("sgd", 0.003, batch_size=5, steps=1000)
    table = small_map.basin.to_dataframe().reset_index()[["a", "b"]].sample(50, random_state=0)
    plane = {"a": np.linspace(-2, 2, 9), "b": np.linspace(0, 3, 13)}
    return {
        "curve": ls.grid(problem, {"b": plane["b"]}),
        "contours": ls.grid(problem, plane),
        "volume": ls.grid(problem, plane | {"c": [0, 1]}),
        "dots": ls.grid(problem, table),
        "paths": ls.descend(problem, plane, MOMENTUM, record_every=400),
        "map": small_map,
        "strip": small_map.isel(a=3),
        "table": ls.basins(problem, table, MOMENTUM),
        "no minima": ls.basins(problem, {"b": np.linspace(0.9, 1.1, 40)}, ls.Descent("sgd", 50.0)),
        "seeds": ls.basins(problem, {"a": [0.5, 1], "b": np.linspace(1, 2, 6)}, noisy, seeds=16),
        "boundaries": ls.boundary(problem, {"b": np.linspace(0.3, 1.7, 40)}, MOMENTUM, tolerance=1e-3),
        "no boundaries": ls.boundary(problem, {"b": np.linspace(0.9, 1.1, 5)}, MOMENTUM),
        "shares": ls.boundary(problem, {"b": np.linspace(1, 1.7, 8)}, noisy, seeds=32),
    }
