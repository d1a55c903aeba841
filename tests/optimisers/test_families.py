"""The contract of an optimiser family."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
from support import X

import landscape as ls
from landscape.optimisers.families import FAMILIES
from landscape.planning.run_spec import specify_runs
from landscape.sweep.axes import as_axes

MEMBERS = {"gradient descent": "sgd", "adaptive": "adam", "line search": "lbfgs", "least squares": "lm"}
LINE = ls.curve("m*x + k", X / 5, 2 * X / 5 + 1, {"m": 0.5, "k": -1})


@pytest.mark.parametrize("family", FAMILIES, ids=lambda family: family.name)
def test_a_family_keeps_what_its_record_says(family):
    descent = ls.Descent(MEMBERS[family.name])
    assert specify_runs(LINE, as_axes({}), descent).family == descent.nominal_family == family

    run = ls.descend(LINE, {}, descent, record_every=1)
    assert run.final_params.sel(parameter=["m", "k"]).values == pytest.approx([2, 1], abs=0.02)
    assert run.steps == run.step[-1]
    if family.is_monotone:
        assert (run.path_loss.diff("step") <= 1e-25).all()

    rates, calms = np.array([0.1, 1e-4]), np.array([1, 0.02])
    quick, slow = family.default_steps(rates, np.zeros(2), None)
    assert 0 < quick <= slow <= 100_000
    full_batch, small_batches = family.automatic_rate(0.5, calms)
    assert 0 < small_batches < full_batch

    if family.stability_limit:
        sharpness = np.linalg.eigvalsh(2 * np.cov([X / 5, X * 0], bias=True) + 2 * np.outer(*[[X.mean() / 5, 1]] * 2))[
            -1
        ]
        edge = descent.stability_limit(sharpness) * np.array([0.99, 1.01])
        held, lost = ls.descend(LINE, {"learning_rate": edge}, replace(descent, steps=2000)).final_loss.values
        assert held < 1e-6 < 1 < lost
    else:
        assert descent.stability_limit(1.0) is None

    bare = ls.open_problem("himmelblau")
    with pytest.raises(ls.InputError, match="residuals") if family.needs_residuals else nullcontext():
        specify_runs(bare, as_axes({}), descent)
