import jax.numpy as jnp
import numpy as np
import pytest
from scipy.optimize import brentq
from support import MOMENTUM

import landscape as ls

FOLD = 8 / (3 * np.sqrt(3))
LINE = {"x": np.linspace(-2.05, 1.95, 21)}


def family(function):
    return ls.Problem(lambda p, _: function(p["x"], p["t"]), {"x": 0.5, "t": 0.0}).fix(t=0)


TILTED = family(lambda x, t: (x * x - 1) ** 2 + t * x)


def test_two_wells_keep_their_identities_where_their_losses_cross_and_end_at_folds():
    values = np.linspace(-2, 2.1, 8)
    tracks = ls.continuation(TILTED, {"t": values}, LINE)
    x = tracks.branch_params.sel(parameter="x").values
    left = int(np.nanmean(x[:, 1]) < 0)
    assert tracks.sizes["branch"] == 2
    assert np.nanmax(x[:, left]) < 0 < np.nanmin(x[:, 1 - left])
    np.testing.assert_allclose(tracks.fold_at, [-FOLD, FOLD], atol=1e-7)
    np.testing.assert_allclose(tracks.fold_params.sel(parameter="x"), np.array([-1, 1]) / np.sqrt(3), atol=1e-3)
    assert (tracks.fold_branch.values.tolist(), tracks.fold_vanishes.values.tolist()) == ([left, 1 - left], [0, 1])
    assert tracks.switch_at.values == pytest.approx([0], abs=1e-7)
    assert (tracks.switch_from.item(), tracks.switch_to.item()) == (1 - left, left)
    for row, t in enumerate(values):
        roots = np.sort([root.real for root in np.roots([4, 0, -4, t]) if not root.imag])
        np.testing.assert_allclose(np.sort(x[row][~np.isnan(x[row])]), roots[::2], atol=1e-7)
        assert tracks.branch_share[row, left] == pytest.approx(
            (LINE["x"] < roots[1]).mean() if len(roots) == 3 else 1 if t > 0 else np.nan, nan_ok=True
        )


def test_the_penalty_that_removes_the_sinusoids_bad_minima():
    taxed, starts = ls.sinusoid().with_penalty("w*b^2"), {"b": np.linspace(0.6, 2, 15)}
    tracks = ls.continuation(taxed, {"w": [0, 0.01, 0.05, 0.1]}, starts, MOMENTUM)
    first = tracks.branch_params.sel(w=0, parameter="b", branch=tracks.fold_branch)
    for b, at, last in [(1.800411, 0.0195580, 1.71592), (1.465181, 0.0776566, 1.38142)]:
        [fold] = np.flatnonzero(np.abs(first - b) < 1e-6)
        assert tracks.fold_at[fold] == pytest.approx(at, abs=1e-7)
        assert tracks.fold_params.sel(parameter="b")[fold] == pytest.approx(last, abs=1e-4)
    for w in tracks.w.values:
        alone, here = ls.basins(taxed.start_at(w=w), starts, MOMENTUM), tracks.sel(w=w)
        here = here.isel(branch=np.flatnonzero(here.branch_share > 0)).sortby("branch_loss")
        np.testing.assert_allclose(here.branch_loss, alone.minimum_loss, atol=1e-10)
        np.testing.assert_allclose(here.branch_params, alone.minimum_params, atol=1e-6)
        np.testing.assert_array_equal(here.branch_share, alone.minimum_share)


@pytest.mark.parametrize("count", [2, 5])
@pytest.mark.further(after=1)
def test_minima_that_move_further_than_their_spacing_between_values_are_not_swapped(count):
    sliding = family(lambda x, t: -jnp.cos(5 * (x - t)) + (x - t - 0.2) ** 2 / 2)
    tracks = ls.continuation(sliding, {"t": np.linspace(0, 3, count)}, {"x": np.linspace(-2, 5, 60)})
    offsets = tracks.branch_params.sel(parameter="x") - tracks.t
    assert tracks.sizes["branch"] >= 5
    assert not tracks.sizes["fold"]
    assert np.ptp(offsets.values, axis=0).max() < 1e-7


@pytest.mark.further
def test_a_pitchfork_has_one_fold():
    tracks = ls.continuation(family(lambda x, t: x**4 / 4 - t * x * x / 2), {"t": np.linspace(-1, 1.3, 6)}, LINE)
    assert tracks.sizes["branch"] == 2
    assert tracks.fold_at.values == pytest.approx([0], abs=1e-6)
    np.testing.assert_allclose(np.sort(tracks.branch_params.sel(parameter="x")[-1]), np.sqrt(1.3) * np.array([-1, 1]))


@pytest.mark.further
def test_a_minimum_is_followed_onto_a_kink():
    tracks = ls.continuation(family(lambda x, t: (x - 1) ** 2 / 2 + t * jnp.abs(x)), {"t": [0, 0.4, 0.8, 1.5, 2]}, LINE)
    np.testing.assert_allclose(tracks.branch_params.sel(parameter="x"), [[1], [0.6], [0.2], [0], [0]], atol=1e-6)
    assert not tracks.sizes["fold"]


def test_where_the_optimiser_loses_its_hold_along_its_rate():
    tracks = ls.continuation(TILTED.fix(t=0.5), {"learning_rate": [0.01, 0.1, 0.2, 0.4]}, {"x": [-1.1, 1]})
    roots = np.sort(np.roots([4, 0, -4, 0.5]))[::2]
    np.testing.assert_allclose(tracks.limit_at, 2 / (12 * roots**2 - 4), atol=1e-8)
    assert (tracks.limit_branch.values.tolist(), tracks.limit_held_below.all()) == ([0, 1], True)
    np.testing.assert_array_equal(tracks.branch_share[[0, -1]], [[0.5, 0.5], [0, 0]])
    np.testing.assert_allclose(tracks.branch_share.sum("branch") + tracks.failure_share.sum("failure"), 1)


@pytest.mark.further
def test_where_the_optimiser_loses_its_hold_along_a_constant():
    tracks = ls.continuation(TILTED, {"t": [0.1, 0.7, 1.4]}, {"x": [-1.1]}, ls.Descent("sgd", 0.3, momentum=0.5))
    at = brentq(lambda t: 12 * np.roots([4, 0, -4, t]).real.min() ** 2 - 4 - 2 * 1.5 / 0.3, 0.1, 1.4)
    assert tracks.limit_at[tracks.limit_branch == 0].values == pytest.approx([at], abs=1e-7)


@pytest.mark.parametrize(
    ("along", "axes", "words"),
    [
        ({"x": [0, 1]}, None, "x is a free parameter"),
        ({"q": [0, 1]}, LINE, "'q'"),
        ({"seed": [0, 1]}, LINE, "neither a constant nor a setting"),
        ({"t": [1, 1]}, LINE, "from 2 to 2,000 distinct values"),
        ({"t": np.arange(2001)}, LINE, "not 2,001"),
        ({"t": [0, np.nan]}, LINE, "finite"),
        ({"t": [0, 1], "learning_rate": [1, 2]}, LINE, "one axis"),
        ({"t": [0, 1]}, {"t": [0, 1]}, "cannot be an axis of the starts too"),
        ({"momentum": [0, 0.5]}, {"t": [0, 1]}, "t would move the minima too"),
    ],
)
def test_a_bad_axis_is_named(along, axes, words):
    with pytest.raises(ls.InputError, match=words):
        ls.continuation(TILTED, along, axes)
