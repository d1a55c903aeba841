import json

import numpy as np
import pytest
from support import X, Y, heavy_ball

import landscape as ls


def precision_of(result):
    return json.loads(result.settings)["descent"]["precision"]


def test_ordinary_data_runs_in_float32(small_map):
    assert precision_of(small_map) == "float32"


@pytest.mark.parametrize(
    ("x", "y", "rate"),
    [(X + 2_450_000, Y, 1e-14), (X, Y + 1e6, 0.01), (X, Y, 1e-9)],
    ids=["Julian dates", "a large offset", "updates below rounding"],
)
def test_float64_is_used_where_float32_would_change_the_answer(x, y, rate):
    start = np.array([1, 1.2, 0.3, y.mean()])
    problem = ls.sinusoid(x, y).start_at(c=0.3, d=y.mean())
    result = ls.descend(problem, {"b": [1.2]}, ls.Descent("sgd", rate, steps=20))
    assert precision_of(result) == "float64"
    moved = heavy_ball(start, rate, 0, 20, x=x, y=y) - start
    np.testing.assert_allclose(result.final_params[0] - start, moved, atol=1e-5 * np.abs(moved).max())
