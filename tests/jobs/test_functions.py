import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support import X, Y, heavy_ball

import landscape as ls

START = {"a": 0.8, "b": 1.2, "c": 0.1, "d": 0.0}


@pytest.fixture(autouse=True)
def _in_float64():
    with jax.enable_x64(True):
        yield


def flat(tree):
    return jnp.stack(jax.tree.leaves(tree), axis=-1)


def test_the_loss_has_its_penalty_and_works_under_jit_vmap_and_grad():
    loss, b = ls.loss_fn(ls.sinusoid().with_penalty("w*b^2", w=0.5)), np.array([0.7, 1.4])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(lambda b: loss(START | {"b": b}))))(b)
    residuals = 0.8 * np.sin(b[:, None] * X + 0.1) - Y
    np.testing.assert_allclose(values, np.mean(residuals**2, axis=1) + 0.5 * b**2)
    np.testing.assert_allclose(slopes, np.mean(1.6 * residuals * X * np.cos(b[:, None] * X + 0.1), axis=1) + b)
    assert jax.grad(lambda w: loss(START, (X[:5], Y[:5]), w=w))(0.0) == pytest.approx(1.2**2)


def test_a_runs_end_is_differentiated_by_its_start_and_by_its_rate():
    run = ls.descent_fn(ls.sinusoid(), ls.Descent("sgd", 0.01, momentum=0.5, steps=40))

    def ours(given):
        return flat(run(dict(zip("abcd", given[:4], strict=True)), learning_rate=given[4]))

    def plain(given):
        return heavy_ball([given[:4]], given[4], 0.5, 40)[0]

    given = np.array([*START.values(), 0.02])
    np.testing.assert_allclose(jax.jit(jax.vmap(ours))(np.stack([given, given / 2])), [plain(given), plain(given / 2)])
    differences = np.column_stack([(plain(given + nudge) - plain(given - nudge)) / 2e-7 for nudge in 1e-7 * np.eye(5)])
    np.testing.assert_allclose(jax.jit(jax.jacrev(ours))(given), differences, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize(
    "descent",
    [
        ls.Descent("adam", 0.05, batch_size=30, seed=3, steps=9, schedule="cosine", precision="float64"),
        ls.Descent("lm", steps=2),
        ls.Descent("noisy_sgd", 0.01, seed=2, steps=5, precision="float64"),
    ],
    ids=lambda descent: descent.name,
)
@pytest.mark.further(after=2)
def test_a_run_takes_the_steps_of_descend_and_has_their_slope(descent):
    problem = ls.sinusoid().start_at(START).fix(d=0.1).bound(a=(0, 0.9)).with_penalty("w*c^2", w=0.2)

    @jax.jit
    def end(b):
        return flat(ls.descent_fn(problem, descent)(problem.params | {"b": b}))

    np.testing.assert_allclose(end(1.2), ls.descend(problem, {}, descent).final_params[:4], rtol=1e-9)
    np.testing.assert_allclose(jax.jacfwd(end)(1.2), (end(1.2 + 1e-6) - end(1.2 - 1e-6)) / 2e-6, rtol=1e-4, atol=1e-8)


@pytest.mark.further
def test_a_line_search_runs_but_gives_no_slope_that_would_be_wrong():
    problem, descent = ls.sinusoid().start_at(START), ls.Descent("lbfgs", 1.0, steps=2)
    run = ls.descent_fn(problem, descent)
    np.testing.assert_allclose(flat(jax.jit(run)(problem.params)), ls.descend(problem, {}, descent).final_params)
    for derivative in (jax.jacfwd, jax.jacrev):
        with pytest.raises(ls.InputError, match="cannot be differentiated"):
            derivative(run)(problem.params)


def test_what_cannot_be_run_is_named():
    run = ls.descent_fn(ls.sinusoid().with_penalty("w*a"), ls.Descent("sgd", 0.01, steps=1))
    for call, cause in [
        (lambda: ls.descent_fn(ls.sinusoid(), ls.Descent()), "automatic rate"),
        (lambda: run(START), r"'w' is not one of the parameters .* start_at\(w=0.5\)"),
        (lambda: run(START, w=1, b1=0.9), "b1 is not a constant"),
        (lambda: run({"a": 1.0}, w=1), "like the problem's own"),
        (lambda: ls.loss_fn(ls.sinusoid())(START, w=1), "no constant 'w'"),
    ]:
        with pytest.raises(ls.InputError, match=cause):
            call()
