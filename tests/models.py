"""Small networks, written as users of plain JAX, Flax and Equinox write them."""

from functools import cache

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen
from jax.flatten_util import ravel_pytree

import landscape as ls

_rng = np.random.default_rng(0)
IMAGES = _rng.normal(size=(53, 5, 5, 2)).astype(np.float32)
LABELS = IMAGES[:, 2, :3, 0].argmax(axis=1)
TRAIN, TEST = (IMAGES[:37], LABELS[:37]), (IMAGES[37:], LABELS[37:])
KEY = jax.random.key(0)


def entropy(logits, labels):
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()


def logits_of(layers, images):
    x = images[:, 2, :, 0]
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer["w"] + layer["b"])
    return x @ layers[-1]["w"] + layers[-1]["b"]


def loss(layers, batch):
    return entropy(logits_of(layers, batch[0]), batch[1])


def accuracy(layers, batch):
    return (logits_of(layers, batch[0]).argmax(axis=1) == batch[1]).mean()


def plain(seed=0, dtype=np.float64):
    """Its first matrix is square, so its shape does not give its layout away."""
    rng, shapes = np.random.default_rng(seed), [(5, 5), (5, 6), (6, 3)]
    layers = [{"w": rng.normal(size=shape) / 2, "b": rng.normal(size=shape[1]) / 5} for shape in shapes]
    return ls.Problem(loss, jax.tree.map(lambda leaf: leaf.astype(dtype), layers), TRAIN)


class LinenNet(linen.Module):
    @linen.compact
    def __call__(self, x, training=False):
        x = linen.BatchNorm(use_running_average=not training, momentum=0.5)(linen.Conv(4, (3, 3))(x))
        return linen.Dense(3)(linen.tanh(x).mean(axis=(1, 2)))


@cache
def linen_variables():
    variables = LinenNet().init(KEY, IMAGES)
    return variables | LinenNet().apply(variables, IMAGES, training=True, mutable=["batch_stats"])[1]


def linen_with_state_apart():
    state = linen_variables()["batch_stats"]

    def linen_loss(params, batch):
        return entropy(LinenNet().apply({"params": params, "batch_stats": state}, batch[0]), batch[1])

    return ls.Problem(linen_loss, linen_variables()["params"], TRAIN)


def linen_whole():
    return ls.Problem(lambda own, batch: entropy(LinenNet().apply(own, batch[0]), batch[1]), linen_variables(), TRAIN)


def nnx_or_skip():
    return pytest.importorskip("flax.nnx", exc_type=ImportError)  # Flax 0.12.12's cannot be imported with JAX 0.12.2


def nnx_whole():
    nnx = nnx_or_skip()

    class NnxNet(nnx.Module):
        def __init__(self, rngs):
            self.conv, self.norm = nnx.Conv(2, 4, (3, 3), rngs=rngs), nnx.BatchNorm(4, momentum=0.5, rngs=rngs)
            self.head = nnx.Linear(4, 3, rngs=rngs)

        def __call__(self, x):
            return self.head(nnx.tanh(self.norm(self.conv(x))).mean(axis=(1, 2)))

    model = NnxNet(nnx.Rngs(0))
    model(IMAGES)
    model.eval()
    graph, state = nnx.split(model)
    return ls.Problem(lambda state, batch: entropy(nnx.merge(graph, state)(batch[0]), batch[1]), state, TRAIN)


class EquinoxNet(eqx.Module):
    conv: eqx.nn.Conv2d
    norm: eqx.nn.BatchNorm
    head: eqx.nn.MLP

    def __init__(self, key):
        self.conv, self.norm = eqx.nn.Conv2d(2, 4, 3, key=key), eqx.nn.BatchNorm(4, "batch", mode="batch")
        self.head = eqx.nn.MLP(4, 3, 4, 1, activation=jnp.tanh, key=key)

    def __call__(self, image, state):
        x, state = self.norm(self.conv(image.transpose(2, 0, 1)), state)
        return self.head(jnp.tanh(x).mean(axis=(1, 2))), state


def equinox_with_state():
    def run(model, images, state):
        return jax.vmap(model, (0, None), (0, None), axis_name="batch")(images, state)

    model, state = eqx.nn.make_with_state(EquinoxNet)(KEY)
    state = run(model, IMAGES, state)[1]
    params, static = eqx.partition(eqx.nn.inference_mode(model), eqx.is_inexact_array)

    def equinox_loss(params, batch):
        return entropy(run(eqx.combine(params, static), batch[0], state)[0], batch[1])

    return ls.Problem(equinox_loss, params, TRAIN)


def equinox_in_float32_alone():
    """Its convolution refuses weights of another type than its images."""
    conv = eqx.nn.Conv2d(2, 3, 3, key=KEY)

    def conv_loss(conv, batch):
        images = batch[0].astype(jnp.float32).transpose(0, 3, 1, 2) / 64
        return entropy(jnp.tanh(jax.vmap(conv)(images)).mean(axis=(2, 3)), batch[1])

    return ls.Problem(conv_loss, conv, ((40 * np.abs(TRAIN[0])).astype(np.uint8), TRAIN[1]))


MAKERS = [plain, linen_with_state_apart, linen_whole, nnx_whole, equinox_with_state, equinox_in_float32_alone]


def as_given(problem, tree):
    """In the precision in which the user holds it."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, problem.precision if leaf.dtype.kind == "f" else None), tree)


def direct(problem, params, function=None, data=None):
    """The user's own call."""
    with jax.enable_x64(problem.precision == "float64"):
        arguments = as_given(problem, (params, problem.data if data is None else jax.tree.map(np.asarray, data)))
        return float((function or problem.loss)(*arguments))


def dense_hessian(problem):
    with jax.enable_x64(problem.precision == "float64"), jax.default_matmul_precision("highest"):
        (vector, unravel), data = ravel_pytree(as_given(problem, problem.params)), as_given(problem, problem.data)
        hessian = np.asarray(jax.jit(jax.hessian(lambda flat: problem.loss(unravel(flat), data)))(vector), float)
    free = [name not in problem.fixed for name in problem.layout.names]
    return hessian[np.ix_(free, free)]


def optax_loop(problem, params, optimizer, rows):
    """The weights at the start and after each step, on batches of these rows."""
    with jax.enable_x64(problem.precision == "float64"):
        (params, data), gradient = as_given(problem, (params, problem.data)), jax.jit(jax.grad(problem.loss))
        state, seen = optimizer.init(params), [params]
        for chosen in rows:
            batch = jax.tree.map(lambda leaf, chosen=chosen: leaf[chosen], data)
            updates, state = optimizer.update(gradient(seen[-1], batch), state, seen[-1])
            seen.append(optax.apply_updates(seen[-1], updates))
    return jax.tree.map(np.asarray, seen)


def flat(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])
