"""The function that is run is the one that the user gave."""

import json
import types

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
import xarray as xr

import landscape as ls

K = 3.0
ROWS = np.ones(4)


def from_a_global(p, rows):
    return jnp.mean((p - K * rows) ** 2)


def after_a_step(problem, **options):
    return ls.descend(problem, {}, ls.Descent("sgd", 0.5, steps=1, **options)).final_params.item()


def test_a_problem_is_its_loss_as_it_was(monkeypatch, tmp_path):
    used, unused = (ls.Problem(from_a_global, 0.0, ROWS) for _ in range(2))
    assert after_a_step(used) == 3
    monkeypatch.setitem(globals(), "K", 7.0)
    edited = ls.Problem(from_a_global, 0.0, ROWS)
    assert (after_a_step(edited), after_a_step(used.start_at(p=1))) == (7, 3)
    assert (after_a_step(unused, batch_size=2), after_a_step(edited, batch_size=2)) == (3, 7)
    assert ls.grid(edited, {"p": [0]}, store=tmp_path / "store").loss.item() == 49
    with pytest.raises(ls.InputError, match="the model is"):
        ls.grid(used, {"p": [0]}, store=tmp_path / "store")


def test_a_change_that_no_snapshot_can_undo_is_refused():
    settings = types.ModuleType("settings")
    settings.k = 2.0
    problem = ls.Problem(lambda p, rows: jnp.mean((p - settings.k * rows) ** 2), 0.0, ROWS)
    settings.k = 5.0
    assert after_a_step(problem) == 2
    with pytest.raises(ls.InputError, match="has changed since its problem was made"):
        after_a_step(problem, batch_size=2)


def test_code_is_shared_by_what_it_computes():
    def made(loss):
        return ls.Problem(loss, 0.0, ROWS).captured

    assert made(lambda p, x: jnp.mean(p * x)) == made(lambda q, y: jnp.mean(q * y))
    assert made(lambda p, x: jnp.mean(p * x)) != made(lambda p, x: jnp.sum(p * x) / 4)
    assert made(lambda p, x: p * 1.0) != made(lambda p, x: p * (1 + 1e-12))


def test_an_optimiser_that_reads_a_global(monkeypatch):
    descent, problem = ls.Descent(lambda: optax.sgd(1 / K), steps=1), ls.Problem(lambda p, _: p, 0.0)
    assert ls.descend(problem, {}, descent).final_params.item() == pytest.approx(-1 / 3)
    monkeypatch.setitem(globals(), "K", 4.0)
    assert ls.descend(problem, {}, descent).final_params.item() == -0.25


def test_random_draws_are_those_of_the_users_jax():
    def loss(m, _):
        first, *keys = jax.random.split(jax.random.key(0), 4)
        kept = jax.lax.map(lambda key: jax.random.bernoulli(key, 0.7, (5,)), jnp.stack(keys)).sum(axis=0)
        return jnp.mean((m - jax.random.normal(first, (5,)) * kept - jax.random.randint(first, (), 0, 9)) ** 2)

    np.testing.assert_allclose(ls.grid(ls.Problem(loss, 0.0), {"p": [0, 1]}).loss, [loss(0, 0), loss(1, 0)], rtol=1e-6)


def test_wide_integers_do_not_wrap():
    stamps = 1_700_000_000_000 + 1000 * np.arange(8)
    problem = ls.Problem(lambda w, t: jnp.mean((w * (t / 1e12)) ** 2), np.ones(8, np.float32), stamps)
    assert ls.grid(ls.random_plane(problem), {"u": [0]}).loss.item() == pytest.approx(1.7**2)
    with pytest.raises(ls.InputError, match="need 64 bits"):
        after_a_step(problem, precision="float32")


def test_a_sum_of_squared_products_is_not_miscompiled():
    def loss(w, rows):
        return jnp.mean((jax.vmap(lambda x: jnp.sum((w @ x) ** 2))(rows[0]) - rows[1]) ** 2)

    x = np.random.default_rng(0).normal(size=(20_000, 3))
    assert ls.grid(ls.Problem(loss, np.eye(3), (x, (x**2).sum(axis=1))), {"p[0,0]": [1]}).loss.item() < 1e-20


def test_the_users_own_compiled_code_is_kept():
    target, traces = np.array([2.1, 3.3]), []
    own = jax.jit(lambda p: traces.append(1) or jnp.sum((p - target) ** 2))
    own(jnp.zeros(2))
    problem = ls.Problem(lambda p, _: jnp.sum((p - target) ** 2), np.zeros(2))
    assert ls.grid(problem, {}).loss.item() == pytest.approx(target @ target, rel=1e-14)
    own(jnp.zeros(2))
    assert traces == [1]


def test_a_functions_parameters_keep_their_order():
    problem = ls.curve(
        lambda x, A, mu, s, k: A * x + mu * x**2 + s * x**3 + k, [2, 2], [0, 0], {"k": 4, "mu": 2, "s": 3}
    )
    assert problem.start == {"A": 1, "mu": 2, "s": 3, "k": 4}
    assert ls.grid(problem, {}).loss.item() == (2 + 8 + 24 + 4) ** 2
    assert ls.descend(problem, {}, ls.Descent("sgd", 0.1, steps=0)).parameter.values.tolist() == ["A", "mu", "s", "k"]


def test_float32_is_kept_to_when_it_is_asked_for():
    problem, descent = ls.Problem(lambda p, _: -(p**2), 1.0), {"learning_rate": 4.5, "steps": 45}
    assert not np.isfinite(ls.descend(problem, {}, ls.Descent(precision="float32", **descent)).final_params.item())
    assert ls.descend(problem, {}, ls.Descent(**descent)).final_params.item() == pytest.approx(1e45)


def test_names_with_spaces_and_names_that_results_use(tmp_path):
    names = ["growth rate", "loss", "seed", "start", "steps"]
    problem = ls.Problem(
        lambda p, _: sum((p[name] - k / 2) ** 2 for k, name in enumerate(names)), dict.fromkeys(names, 0)
    )
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(4, 5)), columns=names)
    result = ls.basins(problem, table, ls.Descent("sgd", 0.1), report=True)
    np.testing.assert_allclose(result.minimum_params, [np.arange(5) / 2], atol=1e-9)
    assert json.loads(result.settings)["axes"] == ["growth rate", *(f"param.{name}" for name in names[1:])]
    for file in ("map.png", "map.csv", "map.nc"):
        ls.save(result, tmp_path / file)
    xr.testing.assert_identical(ls.load(tmp_path / "map.nc"), result)
    xr.testing.assert_identical(ls.grid(problem, table, store=tmp_path / "store"), ls.grid(problem, table))


def test_a_bound_on_a_constant():
    problem = ls.sinusoid().with_penalty("w*a^2").bound(w=(0.5, 1))
    assert ls.grid(problem, {"w": [0.5, 1]}).penalty.values.tolist() == [0.5, 1]
    with pytest.raises(ls.InputError, match="outside its bounds"):
        ls.grid(problem, {"w": [2]})
