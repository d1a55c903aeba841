"""The contract of a form of the loss."""

import inspect

import jax
import numpy as np
import pytest

import landscape as ls
from landscape.kernels.forms import LossForm
from landscape.kernels.objective import Objective
from landscape.sweep.evaluator import Evaluator

RNG = np.random.default_rng(0)
X, Y, SIGMA = RNG.uniform(0, 6, 23), RNG.normal(size=23), RNG.uniform(0.5, 2, 23)
PROBLEM = ls.curve("a*sin(b*x + c) + d", X, Y, sigma=SIGMA).fix(c=0.4).with_penalty("w*a^2", w=0.3)
POINT, FREE = np.array([1.3, 0.8, 0.4, -0.2, 0.3]), [0, 1, 3]
PLAIN = Objective.of(PROBLEM)
FORMS = {
    "whole batch": PLAIN,
    "spectral tables": PLAIN.tabulated(PROBLEM.data, POINT[None]),
}


def by_hand(a, b, c, d, w):
    sine, cosine = np.sin(b * X + c) / SIGMA, np.cos(b * X + c) / SIGMA
    residuals, slopes = a * sine + (d - Y) / SIGMA, np.stack([sine, a * X * cosine, 1 / SIGMA])
    gauss_newton = 2 * slopes @ slopes.T / len(X) + np.diag([2 * w, 0, 0])
    mixed, along_b = 2 * np.mean(residuals * X * cosine), -2 * np.mean(residuals * a * X**2 * sine)
    hessian = gauss_newton + np.array([[0, mixed, 0], [mixed, along_b, 0], [0, 0, 0]])
    return np.mean(residuals**2) + w * a**2, 2 * slopes @ residuals / len(X) + [2 * w * a, 0, 0], hessian, gauss_newton


def test_these_are_all_the_forms():
    def concrete(base):
        return {
            kind
            for child in base.__subclasses__()
            for kind in (child, *concrete(child))
            if not inspect.isabstract(kind)
        }

    assert {type(objective.form) for objective in FORMS.values()} == concrete(LossForm)
    assert len(set(FORMS.values())) == len(FORMS)


@pytest.mark.parametrize("name", FORMS)
def test_a_form_gives_the_loss_and_its_derivatives_or_else_falls_back(name):
    objective, (loss, gradient, hessian, gauss_newton) = FORMS[name], by_hand(*POINT)
    with jax.enable_x64(True):
        params, batch = objective.layout.unflatten(POINT), objective.form.prepare(PROBLEM.data, float)
        rough, error = objective.rough_value(params, batch)
        assert [objective.value(params, batch), rough] == pytest.approx([loss, loss], rel=1e-12)
        assert 0 <= error < 1e-12
        slopes = np.array(objective.layout.flatten(objective.gradient(params, batch)))
        np.testing.assert_allclose(slopes, np.insert(gradient, [2, 3], 0), rtol=1e-10)
        for flag, expected in [(False, hessian), (True, gauss_newton)]:
            for ours, theirs in zip(objective.derivatives(POINT, batch, flag), (loss, gradient, expected), strict=True):
                np.testing.assert_allclose(ours, theirs, rtol=1e-10)
        far = POINT * [1, 1e9, 1, 1, 1]
        assert np.isnan(objective.value(objective.layout.unflatten(far), batch)) == (
            objective.form.fallback is not None
        )
    evaluator = Evaluator(objective, PROBLEM.data, 2)
    assert evaluator.plain.objective == PLAIN
    assert evaluator.losses(np.stack([POINT, far])) == pytest.approx([loss, by_hand(*far)[0]], rel=1e-5)
