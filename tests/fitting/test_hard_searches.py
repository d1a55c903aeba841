import json

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, orbit
from no_hints import trial

import landscape as ls
from landscape.fitting.probing import Period, probed
from landscape.results.reports import as_text

X = np.linspace(300, 900, 40)


def test_probing_reads_a_functions_units_places_and_periods():
    def model(x, height, centre, width, rate, phase, slope):
        wave = jnp.maximum(jnp.sin(2 * jnp.pi * rate * x + phase), 0)
        return height * jnp.exp(-jnp.abs(x - centre) / width) + slope * (x + wave / rate)

    traits = probed(ls.curve(model, X, X))
    assert (traits.linear, traits.places) == (("height", "slope"), {"centre"})
    assert traits.of_x == {"height": 0, "centre": 1, "width": 1, "rate": -1, "phase": 0, "slope": -1}
    assert (traits.periods, traits.turns) == ({"rate": Period(1, -1)}, {"phase": None})
    traits = probed(ls.curve(orbit, X, X))
    assert (traits.periods, traits.turns) == ({"period": Period(1, 1)}, {"angle": None, "epoch": "period"})


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.slow
def test_each_family_is_fitted_as_well_as_from_the_truth(family):
    assert trial(1, 7, with_peers=False, only=family)["landscape"].all()


@pytest.mark.further
def test_a_search_that_ends_in_doubt_says_so_first():
    x = np.linspace(0, 1, 300)
    y = np.sin(90 * x**2) + np.random.default_rng(0).normal(0, 0.05, 300)
    wrong, right = (
        ls.basins(ls.curve(model, x, y), report=False) for model in ("a*sin(k/(x + 2) + c)", "a*sin(k*x^2 + c)")
    )
    assert as_text(wrong).startswith("The search is in doubt")
    assert "in doubt" not in as_text(right)
    assert right.minimum_params[0].values == pytest.approx([1, 0, 90], abs=0.1)


@pytest.mark.parametrize("name", ["chirp", "voigt", "global", "impedance", "poisson", "outliers"])
def test_reported_fits_need_no_starts(name, data_folder):
    folder = data_folder.parent / "cases" / "fits"
    case = json.loads((folder / "cases.json").read_text())[name]
    options = {flag[2:]: value for flag, value in zip(case["arguments"][::2], case["arguments"][1::2], strict=True)}
    best = ls.fit(ls.open_problem(folder / case["file"], **options), confidence=None)
    assert best.minimum_loss[0] == pytest.approx(case["loss"], rel=1e-5)
    for loss in ("huber", "cauchy", "l1") if "params_without_outliers" in case else ():
        robust = ls.fit(ls.open_problem(folder / case["file"], **options, loss=loss)).minimum_params[0]
        np.testing.assert_allclose(robust, pd.Series(case["params_without_outliers"]), rtol=0.05)
