import numpy as np
import pytest

import landscape as ls
from landscape.planning.scales import unit_scales
from landscape.sweep.evaluator import Evaluator
from landscape.sweep.minimise import minimise_newton


@pytest.mark.parametrize("backend", ["native", "xla"])
def test_it_leaves_a_saddle_that_symmetry_would_hold_it_on(backend):
    evaluator = Evaluator.of(ls.open_problem("saddle"), 1).on(backend)
    found = minimise_newton(evaluator, np.array([[[0.5, 0.0]]]), unit_scales(2))
    assert found.converged.all()
    np.testing.assert_allclose(np.abs(found.point), [[0, 1]], atol=1e-9)
