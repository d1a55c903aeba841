import numpy as np
import pytest
import xarray as xr
from scipy.stats import binom, entropy
from support import MOMENTUM

import landscape as ls

LN2 = np.log(2)


def slanted(side, angle, offset=0.1):
    u, v = np.meshgrid(*[np.linspace(-1, 1, side)] * 2)
    return (u * np.cos(angle) + v * np.sin(angle) > offset).astype(int)


@pytest.mark.parametrize(
    ("labels", "box", "expected"),
    [
        (np.zeros((10, 10), int), 5, (0, 0)),
        (np.indices((8, 8)).sum(axis=0) % 2, 2, (LN2, LN2)),
        (np.arange(36).reshape(6, 6), 3, (np.log(9), np.log(9))),
        (np.tile(np.arange(20) >= 10, (20, 1)), 5, (0, 0)),  # the boundary runs between boxes
        (np.tile(np.arange(20) >= 11, (20, 1)), 5, (entropy([1, 4]) / 4, entropy([1, 4]))),
        (np.pad(np.zeros((4, 4), int), (0, 3), constant_values=7), 4, (0, 0)),  # only partial boxes differ
        (np.array([-1, 3, 3, 3, 9]), 2, (LN2 / 2, LN2)),
        (np.indices((4, 4, 6))[2] % 3, 3, (np.log(3), np.log(3))),
        (np.arange(36).reshape(6, 6), 1, (0, 0)),
    ],
)
def test_entropies_that_can_be_worked_out(labels, box, expected):
    assert ls.basin_entropy(labels, box=box) == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("seed", range(10))
def test_entropies_against_a_loop_over_boxes(seed):
    rng = np.random.default_rng(seed)
    box = int(rng.integers(2, 6))
    labels = rng.choice([-1, 0, 5, 10**12], rng.integers(6, 30, 2), p=[0.02, 0.9, 0.04, 0.04])
    each = np.array(
        [
            entropy(np.unique(labels[i : i + box, j : j + box], return_counts=True)[1])
            for i in range(0, labels.shape[0] - box + 1, box)
            for j in range(0, labels.shape[1] - box + 1, box)
        ]
    )
    assert ls.basin_entropy(labels, box) == pytest.approx((each.mean(), each[each > 0].mean()))


def test_the_entropy_of_coin_tosses():
    heads = np.arange(26)
    expected = binom.pmf(heads, 25, 0.5) @ entropy([heads, 25 - heads])
    assert ls.basin_entropy(np.random.default_rng(0).integers(2, size=(500, 500))).basin == pytest.approx(
        expected, 2e-3
    )


@pytest.mark.parametrize("angle", [0, 0.3, np.pi / 4, 2])
@pytest.mark.parametrize("side", [128, 1000])
def test_a_straight_boundary_has_exponent_one(angle, side):
    fit = ls.uncertainty_exponent(slanted(side, angle))
    assert fit.exponent == pytest.approx(1, abs=0.02)
    assert fit.dimension == pytest.approx(1, abs=0.02)
    assert fit.error < 0.01


def test_random_labels_have_exponent_zero():
    fit = ls.uncertainty_exponent(np.random.default_rng(0).integers(3, size=(256, 256)))
    assert (fit.exponent, fit.dimension) == pytest.approx((0, 2), abs=0.005)
    np.testing.assert_allclose(fit.uncertain, 2 / 3, atol=0.01)


def test_the_gaps_of_a_cantor_set():
    """Each gap has the other label from the gap that it follows in the construction."""
    digits = np.arange(3**12)[:, None] // 3 ** np.arange(11, -1, -1) % 3
    fit = ls.uncertainty_exponent((digits == 1).argmax(axis=1) % 2, distances=(9, 3**7))
    assert fit.dimension == pytest.approx(LN2 / np.log(3), abs=0.03)
    assert (fit.fitted_from, fit.fitted_to) == (9, 3**7)


@pytest.mark.parametrize("side", [256, 1024])
def test_the_map_of_grebogi_mcdonald_ott_and_yorke(side):
    centres = (np.arange(side) + 0.5) / side
    theta, x = np.meshgrid(np.pi * centres, centres - 0.5)
    for _ in range(100):
        theta, x = theta + 1.32 * np.sin(2 * theta) - 0.9 * np.sin(4 * theta) - x * np.sin(theta), -0.3 * np.cos(theta)
    assert (np.abs(np.sin(theta)) < 1e-3).mean() > 0.999
    fit = ls.uncertainty_exponent(np.cos(theta) > 0)
    assert fit.exponent == pytest.approx(0.2, abs=0.03)
    assert fit.dimension == pytest.approx(1.8, abs=0.03)


def test_one_basin_has_no_exponent(tmp_path):
    fit = ls.uncertainty_exponent(np.zeros((32, 32), int))
    assert np.isnan(fit.exponent)
    ls.save(fit, tmp_path / "fit.png")


def test_a_result_is_measured_by_its_outcomes_in_order(small_map):
    outcome = np.where(small_map.basin >= 0, small_map.basin, 100 + small_map.status)
    shuffled = small_map.isel(b=np.random.default_rng(0).permutation(60))
    assert (
        ls.basin_entropy(small_map, 4) == ls.basin_entropy(shuffled, 4) == pytest.approx(ls.basin_entropy(outcome, 4))
    )
    line = ls.uncertainty_exponent(small_map.isel(a=[3]))
    xr.testing.assert_equal(line, ls.uncertainty_exponent(outcome[3]))


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("contours", "no labels"),
        ("samples", "a table"),
        ("seeds", "along seed"),
        ("comparison", "along optimizer"),
        ("weights", "minima move with w"),
        ("boundaries", "evenly spaced"),
    ],
)
@pytest.mark.further(after=2)
def test_results_whose_neighbours_are_not_nearby_starts(results, name, words):
    for measure in (ls.basin_entropy, ls.uncertainty_exponent):
        with pytest.raises(ls.InputError, match=words):
            measure(results[name])


def test_uneven_axes_have_margins_but_no_entropy(small_map):
    uneven = small_map.drop_isel(b=[3, 4])
    assert ls.robustness(uneven).margin[0] == ls.robustness(small_map).margin[0]
    with pytest.raises(ls.InputError, match="b must be evenly spaced"):
        ls.basin_entropy(uneven)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ls.basin_entropy(np.zeros((9, 9))), "integers, not float64"),
        (lambda: ls.basin_entropy(np.zeros((9, 4), int)), "No box of 5"),
        (lambda: ls.basin_entropy(slanted(9, 0), box=0), "box must be"),
        (lambda: ls.basin_entropy(ls.basins(ls.sinusoid(), {"b": [1]}, MOMENTUM)), "one start"),
        (lambda: ls.uncertainty_exponent(slanted(15, 0)), "at least 16"),
        (lambda: ls.uncertainty_exponent(slanted(32, 0), (4, 5)), "greatest distance must be a whole number from 6"),
        (lambda: ls.uncertainty_exponent(slanted(32, 0), (1, 32)), "to 31"),
        (lambda: ls.uncertainty_exponent(slanted(32, 0), 8), "a pair"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(ls.InputError, match=words):
        call()
