import jax.numpy as jnp
import numpy as np
import pytest
from scipy.stats import binomtest
from support import surface

import landscape as ls
from landscape.labels.crossings import bands, brackets
from landscape.results.shares import wilson_interval

UNRESOLVED = -ls.Status.UNRESOLVED


def test_the_two_boundaries_of_the_sinusoid():
    result = ls.boundary(ls.sinusoid(), {"b": (0.3, 1.7)}, ls.Descent("sgd", 0.001))
    for edge in (result.low, result.high):
        np.testing.assert_allclose(edge, [0.53216, 1.47272], atol=1e-5)
    assert (result.low < result.high).all()
    assert result.status_below.values.tolist() == [ls.Status.RUNAWAY, ls.Status.MINIMUM]
    assert result.basin_above[0] == result.basin_below[1] == 0
    assert result.minimum_params[result.basin_above[1], 1] == pytest.approx(1.800411, abs=1e-6)


def test_every_ridge_of_a_washboard_is_bracketed():
    board = surface(lambda u, v: v * v - jnp.cos(u) + 0.1 * u)
    result = ls.boundary(board, {"u": (0, 100)}, ls.Descent("sgd", 0.1, precision="float64"), tolerance=1e-9)
    ridges = np.pi + np.arcsin(0.1) + 2 * np.pi * np.arange(16)
    assert ((result.low < ridges) & (ridges < result.high)).all()
    assert (result.high - result.low <= 1e-9).all()
    np.testing.assert_array_equal(result.basin_below, np.arange(16))
    np.testing.assert_array_equal(result.basin_above, np.arange(1, 17))


def test_a_basin_that_the_first_scan_stepped_over_is_found():
    board = surface(lambda u, v: v * v - jnp.cos(u) + 0.1 * u)
    assert ls.boundary(board, {"u": [0, 1, 20]}, ls.Descent("sgd", 0.1)).sizes["boundary"] == 3


def test_a_start_exactly_on_the_ridge_stays_inside_the_bracket():
    result = ls.boundary(surface(lambda u, v: (u * u - 1) ** 2 + v * v), {"u": [-1, 0, 1]}, ls.Descent("sgd", 0.05))
    assert result.sizes["boundary"] == 1
    assert -1e-5 < result.low.item() < 0 < result.high.item() < 1e-5


def test_along_the_learning_rate_it_finds_the_stability_limit():
    result = ls.boundary(ls.sinusoid().start_at(b=1.1), {"learning_rate": (0.01, 0.1)}, ls.Descent(momentum=0.5))
    assert result.crossing.item() == pytest.approx(2 * 1.5 / 38.030, rel=1e-4)


@pytest.mark.slow
def test_shares_of_seeds_agree_with_the_known_ones():
    known = {0.525: 0.009, 0.53: 0.283, 0.535: 0.898, 1.46: 1, 1.465: 0.999, 1.47: 0.894, 1.475: 0.175, 1.48: 0.002}
    descent = ls.Descent("sgd", 0.001, batch_size=5, steps=4000)
    result = ls.boundary(ls.sinusoid(), {"b": [0.51, *known]}, descent, seeds=400)
    expected = np.array(list(known.values()))
    share = result.share.sel(b=list(known), outcome="minimum 0")
    assert (np.abs(share - expected) <= 3.5 * np.sqrt(expected * (1 - expected) / 400) + 0.003).all()
    np.testing.assert_allclose(result.share.sum("outcome"), 1)
    assert ((result.share_low <= result.share) & (result.share <= result.share_high)).all()
    assert ((result.low < [0.53, 1.47]) & (result.high > [0.535, 1.475]) & (result.high - result.low < 0.03)).all()


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (3, 7), (566, 2000), (50, 50)])
def test_intervals_match_scipy(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(np.array(successes / trials), trials), expected, atol=1e-12)


def test_a_wide_unresolved_stretch_is_a_region_and_a_sliver_is_not():
    line, outcome = np.arange(9.0), np.array([0, UNRESOLVED, 1, 1, UNRESOLVED, UNRESOLVED, UNRESOLVED, 2, 2])
    found = brackets(line, outcome, cell=1, tolerance=0.1)
    assert list(zip(found.low, found.high, strict=True)) == [(0, 2), (3, 4), (6, 7)]


def test_a_band_runs_between_the_sure_starts():
    wins = np.array([0, 2, 30, 70, 90, 97, 100])
    found = bands(np.arange(7.0), (np.arange(100) < wins[:, None]).astype(int))
    assert [column.item() for column in found] == pytest.approx([1, 5, 2.5, 0, 1])


@pytest.mark.parametrize(
    ("line", "options", "cause"),
    [
        ({"a": (0, 1), "b": (0, 1)}, {}, "one axis"),
        ({"b": (1, 1)}, {}, "is empty"),
        ({"b": (0, np.inf)}, {}, "finite"),
        ({"f": (0, 1)}, {}, "no parameter 'f'"),
        ({"seed": (0, 9)}, {}, "whole numbers"),
        ({"b": (0, 1)}, {"seeds": 10}, "Give a batch size"),
        ({"b": (0, 1)}, {"seeds": 0}, "whole number"),
        ({"b": (0, 1)}, {"tolerance": 0}, "above 0"),
    ],
)
def test_bad_lines(line, options, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.boundary(ls.sinusoid(), line, **options)
