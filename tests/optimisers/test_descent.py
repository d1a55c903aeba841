"""Any optax optimiser runs as it does in a plain loop, and is told apart by what it does."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from optax import contrib

import landscape as ls
from landscape.cli.optimisers import descents_from
from landscape.planning.behaviour import behaviour_of
from landscape.problems.layout import Layout

START = np.array([1.0, -2.0])


def loss(p, _=None):
    return jnp.sum(jnp.array([1, 3]) * p**2) + p[0] * p[1]


def sam(learning_rate, **options):
    return contrib.sam(optax.sgd(learning_rate), optax.chain(contrib.normalize(), optax.sgd(0.01)), **options)


def every(learning_rate, k):
    return optax.MultiSteps(optax.sgd(learning_rate), k).gradient_transformation()


def branching(learning_rate, decay):
    return optax.adamw(learning_rate, weight_decay=decay) if decay > 0 else optax.adam(learning_rate)


@pytest.mark.parametrize(
    ("name", "factory", "arguments", "extras"),
    [
        ("nadam", optax.nadam, {}, ""),
        ("nadamw", optax.nadamw, {}, ""),
        ("sm3", optax.sm3, {}, ""),
        ("ademamix", contrib.ademamix, {}, ""),
        ("momo", contrib.momo, {}, "value"),
        ("lbfgs", optax.lbfgs, {"linesearch": None}, ""),
        (None, partial(optax.sgd, momentum=None), {}, ""),
        (None, sam, {"sync_period": 2}, ""),
        (None, sam, {"opaque_mode": True}, "grad_fn"),
        (None, every, {"k": 2}, ""),
        (None, branching, {"decay": 0.5}, ""),
    ],
)
@pytest.mark.further(after=3)
def test_it_does_what_a_plain_loop_does(name, factory, arguments, extras):
    descent = ls.Descent(name or factory, 0.05, steps=6, **arguments)
    optimizer = factory(0.05, **arguments)

    def step(at, _):
        known = {"value": loss(at[0]), "grad_fn": lambda p, _: jax.grad(loss)(p)}
        updates, state = optimizer.update(jax.grad(loss)(at[0]), at[1], at[0], **{k: known[k] for k in extras.split()})
        return (at[0] + updates, state), None

    start = jnp.asarray(START)
    (expected, _), _ = jax.lax.scan(step, (start, optimizer.init(start)), length=6)
    np.testing.assert_allclose(ls.descend(ls.Problem(loss, START), {}, descent).final_params, expected, rtol=2e-5)


@pytest.mark.parametrize(
    ("factory", "follows_flow", "is_biased"),
    [
        (lambda: optax.sgd(0.1, 0.9, nesterov=True), True, False),
        (lambda: optax.chain(optax.trace(0.5), optax.scale_by_schedule(lambda t: -1 / (1 + t))), True, False),
        (lambda: optax.chain(optax.clip(1e6), optax.sgd(0.1)), False, False),
        (lambda: optax.multi_transform({0: optax.sgd(0.1), 1: optax.sgd(0.2)}, {"u": 0, "v": 1}), False, False),
        (lambda: optax.chain(optax.add_decayed_weights(1e-6), optax.sgd(0.1)), False, True),
        (lambda: optax.chain(optax.apply_every(3), optax.sgd(0.1)), False, False),
    ],
    ids=["nesterov", "a schedule", "clipped", "two rates", "decayed", "gathered"],
)
def test_behaviour(factory, follows_flow, is_biased):
    seen = behaviour_of(ls.Descent(factory), Layout.of({"u": 0.0, "v": np.zeros(3)}), {})
    assert (seen.family.follows_flow, seen.is_biased) == (follows_flow, is_biased)


@pytest.mark.parametrize("nesterov", [False, True])
def test_the_measured_stability_limit_is_the_known_one(nesterov):
    arguments = {"learning_rate": np.array([0.1, 0.3]), "momentum": np.array([0.0, 0.8])}
    seen = behaviour_of(ls.Descent("sgd", nesterov=nesterov), Layout.of(START), arguments)
    filters = seen.filters(arguments, np.ones(2), np.zeros(1))
    np.testing.assert_allclose(2 / filters.gain[:, 0], ls.stability_limit(*arguments.values(), nesterov))


def test_seeds_reach_an_optimisers_own_noise():
    descent = ls.Descent("noisy_sgd", 0.01, eta=0.3, gamma=0, steps=1000)
    result = ls.basins(ls.sinusoid(), {"b": [1.48]}, descent, seeds=100)
    assert len(np.unique(result.final_loss)) == 100
    assert 0.08 < ls.scores(result).share.item() < 0.3


def test_arguments_are_read_or_refused():
    assert descents_from(["sgd:nesterov=no"], {}, [])[0].name == "sgd"
    assert descents_from(["lbfgs:linesearch=none"], {}, [])[0].arguments == {"linesearch": None}
    for call, cause in [
        (lambda: ls.Descent("sgd", nesterov="no"), "true or false"),
        (lambda: ls.Descent("sgd", np.array([0.1, 0.2])), "make learning_rate an axis"),
        (lambda: ls.batches(10, 0, 3), "batch_size must be a whole number"),
    ]:
        with pytest.raises(ls.InputError, match=cause):
            call()
