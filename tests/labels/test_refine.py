import numpy as np
import pytest
import xarray as xr
from support import MOMENTUM, himmelblau, reached, surface

import landscape as ls

PLAIN = ls.Descent("sgd", 0.005, steps=300)


@pytest.mark.parametrize(
    "axes",
    [
        {"u": np.linspace(-5, 5, 403), "v": np.linspace(5, -5, 200)},
        {"u": np.linspace(-5, 5, 1000), "v": [4, -3, 0.5], "learning_rate": [0.001, 0.005]},
    ],
)
def test_a_refined_map_is_the_full_one_with_cells_left_out(axes, tmp_path):
    descent = ls.Descent("sgd", steps=300) if "learning_rate" in axes else PLAIN
    full, refined = (ls.basins(surface(himmelblau), axes, descent, refine=flag) for flag in (False, True))
    assert refined.computed.mean() < 0.25
    assert np.isclose(reached(refined, "u"), reached(full, "u"), equal_nan=True).mean() > 0.999
    np.testing.assert_allclose(np.sort(refined.minimum_share), np.sort(full.minimum_share), atol=1e-3)
    xr.testing.assert_equal(refined.final_params, full.final_params.where(refined.computed))
    assert np.isfinite(ls.scores(refined).final_loss).all()
    ls.save(refined, tmp_path / "map.nc")
    xr.testing.assert_identical(ls.load(tmp_path / "map.nc"), refined)


@pytest.mark.parametrize("axes", [{}, {"u": np.random.default_rng(0).uniform(-5, 5, 200)}])
def test_values_in_no_order_are_all_run(axes):
    assert ls.basins(surface(himmelblau), axes, PLAIN, refine=True).computed.all()


def test_what_cannot_be_refined():
    with pytest.raises(ls.InputError, match="Only a grid"):
        ls.basins(ls.sinusoid(), ls.sample({"b": (0, 3)}, 10), MOMENTUM, refine=True)
    with pytest.raises(ls.InputError, match="cannot count steps"):
        ls.basins(ls.sinusoid(), None, MOMENTUM, refine=True, within=0.01)
