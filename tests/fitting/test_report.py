"""What a report states must be true as it is printed."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb

import landscape as ls
from landscape.plots.style import BEST, Palette
from landscape.results.reports import as_text

RNG = np.random.default_rng(0)


@pytest.mark.further
def test_safe_starts_have_no_holes_and_say_how_far_they_were_tried():
    x = np.linspace(0, 12, 32)
    y = 3 * np.exp(-x / 0.7) + np.exp(-x / 5) + 0.01 * np.sin(x * x)
    problem = ls.curve("a*exp(-x/s) + b*exp(-x/t)", x, y, {"a": 3, "s": 0.7, "t": 5})
    result = ls.basins(problem, {}, ls.Descent("lm"), report=True)
    fit = result.minimum_params[0].to_series()
    low, high = (result[f"safe_{end}"].clip(result.tried_low, result.tried_high).to_series() for end in ("low", "high"))
    assert ((low < fit) & (fit < high)).all()
    draws = [pd.DataFrame(fit.to_dict() | {name: RNG.uniform(low[name], high[name], 100)}) for name in fit.index]
    assert ls.scores(ls.basins(problem, pd.concat(draws), ls.Descent("lm"))).share.item() > 0.99
    assert (result.tried_high - fit.values >= 10 * np.abs(fit.values) * (1 - 1e-9)).all()
    assert "any tried" not in as_text(result)


@pytest.mark.further
def test_ties_and_digits():
    """Nearly whole days apart, far from x = 0: an alias fits about as well, and the phase hangs on the last digits."""
    x = 52000 + np.sort(RNG.choice(400, 32, replace=False)) + RNG.uniform(0, 0.01, 32)
    problem = ls.sinusoid(x, np.sin(2 * x) + 0.2 * RNG.normal(size=32))
    result = ls.basins(problem, {"b": [2, 2 + 2 * np.pi, 2.5]}, ls.Descent(), report=True)
    chi_squared = 28 * (result.minimum_loss.values / result.minimum_loss.values[0] - 1)
    assert chi_squared[1] < 2 < 100 < chi_squared[2]
    assert result.minimum_tied.values.tolist() == [False, True, False]
    assert "cannot choose between minimum 0 and 1" in as_text(result)
    printed = {name: float(value) for name, value in re.findall(r"(\w)=([^,\s]+)", Palette.of(result).where(0))}
    np.testing.assert_allclose(ls.grid(problem.start_at(printed), {}).loss, result.minimum_loss[0], rtol=1e-6)


def test_a_close_up_does_not_claim_the_best(small_map, tmp_path):
    descent, wider = ls.Descent("sgd", 0.01, momentum=0.9, steps=1000), {"b": np.linspace(0.05, 3, 9)}
    ls.save(ls.basins(ls.sinusoid(), {"b": [1.75, 1.85]}, descent, scale_over=wider), tmp_path / "near.nc")
    near, whole = Palette.of(ls.load(tmp_path / "near.nc")), Palette.of(small_map)
    assert (near.title(0).split(":")[0], whole.title(0).split(":")[0]) == ("0 (best in this view only)", "0 (best)")
    assert tuple(whole.table[0]) == to_rgb(BEST) != tuple(near.table[0])


def test_nesterov_with_no_momentum_says_what_it_is():
    result = ls.descend(ls.open_problem("saddle"), {}, ls.Descent("nesterov", 0.1, steps=1))
    assert "with no momentum is plain descent" in as_text(result)
    assert json.loads(result.settings)["descent"]["optimizer"] == "nesterov"
