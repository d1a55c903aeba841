import itertools

import numpy as np
import pandas as pd
import pytest

from landscape import InputError
from landscape.sweep.axes import as_axes


def test_flat_indices_run_through_the_product_in_order():
    values = {"a": [1.0, 2.0], "b": [5.0, 6.0, 7.0], "c": [0.5, 0.25]}
    columns = as_axes(values).at(np.arange(12))
    assert list(zip(*columns.values(), strict=True)) == list(itertools.product(*values.values()))


def test_coordinates_of_a_vast_sweep_cost_nothing():
    axes = as_axes({name: np.arange(100_000.0) for name in "abc"})
    assert {name: column.item() for name, column in axes.at(np.array([10**15 - 2])).items()} == {
        "a": 99_999,
        "b": 99_999,
        "c": 99_998,
    }


@pytest.mark.parametrize("as_table", [False, True])
def test_blocks_visit_each_point_once_and_one_seed_at_a_time(as_table):
    values = {"b": np.arange(7.0), "seed": [0, 1, 2], "a": [1.0, 2.0]}
    axes = as_axes(pd.DataFrame(itertools.product(*values.values()), columns=list(values)) if as_table else values)
    visited = np.concatenate([axes.block(first, min(first + 5, 42), ["seed"]) for first in range(0, 42, 5)])
    assert sorted(visited) == list(range(42))
    assert (np.diff(axes.at(visited)["seed"]) >= 0).all()


@pytest.mark.parametrize("make", [dict, pd.DataFrame])
def test_the_sample_does_not_depend_on_order(make):
    rng = np.random.default_rng(0)
    a, b, order = rng.random(200), rng.random(200), rng.permutation(200)
    one, other = as_axes(make({"a": a, "b": b})), as_axes(make({"b": b[order], "a": a[order]}))
    for name in "ab":
        np.testing.assert_array_equal(one.sample(16)[name], other.sample(16)[name])


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ({"a": []}, "is empty"),
        ({"a": [0, np.nan]}, "must be finite"),
        ({"a": ["1"]}, "real numbers"),
        ({"a": [1j]}, "real numbers"),
        ({"a": [[1, 2]]}, "one-dimensional"),
        ({"seed": [0.5]}, "whole numbers"),
        ({"batch_size": [0]}, "whole numbers from 1"),
        ({"status": [1]}, "results use that name"),
        ([1, 2], "dict of values"),
    ],
)
def test_bad_axes(axes, cause):
    with pytest.raises(InputError, match=cause):
        as_axes(axes)
