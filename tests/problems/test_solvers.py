import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.ode import odeint

import landscape as ls
from landscape.results.reports import as_text

T = np.linspace(0, 8, 15)


def exact(t, rate, first, xp=np):
    return first / (first + (1 - first) * xp.exp(-rate * t))


def by_odeint(t, rate, first):
    return odeint(lambda y, _: rate * y * (1 - y), first, t)


def by_diffrax(t, rate, first, tolerance=1e-9):
    term, controller = diffrax.ODETerm(lambda _, y, r: r * y * (1 - y)), diffrax.PIDController(tolerance, tolerance)
    saved = diffrax.SaveAt(ts=t)
    return diffrax.diffeqsolve(
        term, diffrax.Tsit5(), t[0], t[-1], None, first, rate, saveat=saved, stepsize_controller=controller
    ).ys


Y = exact(T, 1.1, 0.04) + np.random.default_rng(0).normal(0, 0.01, 15)
PLAIN = ls.curve(lambda t, rate, first: exact(t, rate, first, jnp), T, Y)


@pytest.mark.parametrize("model", [by_odeint, by_diffrax])
@pytest.mark.further(after=1)
def test_a_solution_has_the_derivatives_of_its_closed_form_and_is_nan_where_it_fails(model):
    problem, at = ls.curve(model, T, Y), np.array([0.9, 0.1])
    with jax.enable_x64(True):
        found, known = (
            jax.jit(jax.hessian(lambda v, p=p: p.loss(p.layout.unflatten(v), p.data)))(at) for p in (problem, PLAIN)
        )
    np.testing.assert_allclose(found, known, rtol=1e-5)
    losses = ls.grid(problem, {"rate": [0.9, 1e12], "first": [0.1, -1]}).loss.values  # stiff, and blowing up
    assert losses[0, 0] == pytest.approx(ls.grid(PLAIN, {"rate": [0.9], "first": [0.1]}).loss.item(), rel=1e-6)
    assert np.isnan(losses.ravel()[1:]).all()


@pytest.mark.parametrize(
    "model", [by_odeint, lambda t, rate, first: by_diffrax(t, rate, first, 1e-4)], ids=["odeint", "rough"]
)
@pytest.mark.slow
def test_a_differential_equation_is_fitted_with_no_starts(model):
    best, known = ls.fit(ls.curve(model, T, Y)), ls.fit(PLAIN)
    assert "no minimum" not in as_text(best)
    assert (abs(best.minimum_params[0] - known.minimum_params[0]) < 0.1 * known.minimum_errors[0]).all()
    np.testing.assert_allclose([best.interval_low, best.interval_high], [known.interval_low, known.interval_high], 0.01)


@pytest.mark.slow
def test_a_solver_that_fails_is_a_status():
    result = ls.basins(ls.curve(by_odeint, T, Y, {"first": 0.1}), {"rate": [1, 1e12]}, ls.Descent("lm"))
    assert result.status.values.tolist() == [ls.Status.MINIMUM, ls.Status.DIVERGED]


def test_a_rule_of_the_users_own_for_reverse_mode_is_followed():
    @jax.custom_vjp
    def root(value):  # by bisection, through which there is no slope
        def halved(_, ends):
            middle = ends.mean(axis=0)
            return jnp.where(middle**3 > value, jnp.stack([ends[0], middle]), jnp.stack([middle, ends[1]]))

        return jax.lax.fori_loop(0, 60, halved, jnp.outer(jnp.array([0.0, 9.0]), jnp.ones_like(value))).mean(axis=0)

    root.defvjp(lambda value: (root(value),) * 2, lambda found, pull: (pull / (3 * found**2),))
    problem = ls.curve(lambda x, a: root(a * x + 1), T, np.cbrt(2.5 * T + 1))
    assert ls.descend(problem, {}, ls.Descent("lm")).final_params.item() == pytest.approx(2.5)


def test_a_model_with_no_derivative_is_refused():
    problem = ls.curve(lambda x, a: jax.pure_callback(np.sin, x, a * x, vmap_method="expand_dims"), T, Y)
    with pytest.raises(ls.InputError, match="cannot differentiate"):
        ls.fit(problem)
