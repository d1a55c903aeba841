import numpy as np
import pytest
from scipy.stats import binomtest
from support import himmelblau, square, surface

import landscape as ls

SLOW = ls.Descent("sgd", 0.003)


@pytest.mark.further
def test_the_margin_is_the_distance_to_a_slanted_ridge():
    """The wells lie at ±(0.6, 0.8), and the ridge between them is straight."""
    wells = surface(lambda u, v: ((0.6 * u + 0.8 * v) ** 2 - 1) ** 2 + (0.8 * u - 0.6 * v) ** 2)
    table = ls.robustness(ls.basins(wells, square(2.5, 200), SLOW)).sort_values("from_u")
    np.testing.assert_allclose(table[["from_u", "from_v"]], [[-0.6, -0.8], [0.6, 0.8]], atol=1e-7)
    np.testing.assert_allclose(table.margin, 1, atol=0.01)
    np.testing.assert_allclose(table[["change_u", "change_v"]], [[0.6, 0.8], [-0.6, -0.8]], atol=0.1)
    assert table.on_map.all()
    assert not table.map_ends_first.any()
    expected = binomtest(20_000, 40_000).proportion_ci(method="wilson")
    np.testing.assert_allclose(table[["share_low", "share_high"]], [expected] * 2)


def test_margins_against_every_cell():
    axes = {"u": np.linspace(5, -2, 50), "v": np.linspace(-5, 5, 41)}  # two minima are off the map
    result = ls.basins(surface(himmelblau), axes, SLOW)
    table = ls.robustness(result)
    assert table.on_map.sum() == 2
    assert len(table) == 4
    for index, row in table.iterrows():
        away = np.hypot(result.u - row.from_u, result.v - row.from_v)
        assert row.margin == pytest.approx(away.where(result.basin != index).min())
        assert result.basin.sel(u=row.from_u, v=row.from_v, method="nearest") == index
        assert result.basin.sel(u=row.from_u + row.change_u, v=row.from_v + row.change_v, method="nearest") != index
        assert row.share == result.minimum_share[index]


def test_a_basin_that_fills_the_map_has_no_margin():
    [row] = ls.robustness(ls.basins(surface(lambda u, v: u * u + v * v), square(1, 9), SLOW)).itertuples()
    assert (row.share, row.map_ends_first) == (1, True)
    assert np.isnan(row.margin)


def test_samples_get_shares_and_a_selection_gets_its_own(results):
    table = ls.robustness(results["samples"])
    assert list(table) == ["loss", "share", "share_low", "share_high"]
    assert table.share_low.tolist() == results["samples"].minimum_share_low.values.tolist()
    assert ls.robustness(results["strip"]).share[0] == (results["strip"].basin == 0).mean()
    assert ls.robustness(results["no minima"]).empty
