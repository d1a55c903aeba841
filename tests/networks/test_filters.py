"""In a filter-normalised direction, each filter is as long as that of the weights, and the rest is zero."""

import equinox as eqx
import jax
import jax.numpy as jnp
import models
import numpy as np
import pytest
from flax import linen
from jax.flatten_util import ravel_pytree
from models import KEY

import landscape as ls

RNG = np.random.default_rng(0)
X = RNG.normal(size=(7, 4))


def check(problem, inputs, **options):
    """`inputs` gives, by the end of an array's name, the axes along which a filter lies. Others must not move."""
    used = set()
    for direction in ls.random_plane(problem, **options).directions:
        for path, weights, moved in zip(
            problem.layout.paths, *map(jax.tree.leaves, (problem.params, direction)), strict=True
        ):
            if name := next((name for name in inputs if path.endswith(name)), None):
                used.add(name)
                np.testing.assert_allclose((moved**2).sum(inputs[name]), (weights**2).sum(inputs[name]), err_msg=path)
                assert not np.allclose(np.abs(moved), np.abs(weights)), path
            else:
                assert not moved.any(), path
    assert used == inputs.keys()


def shaken(tree):
    """Fresh biases are zero, which would hide a direction that is scaled to them."""
    return jax.tree.map(lambda leaf: RNG.normal(size=leaf.shape).astype(leaf.dtype), tree)


def of(function, params, data=X):
    def decayed(params, batch):
        return (function(params, batch) ** 2).mean() + sum(jnp.vdot(leaf, leaf) for leaf in jax.tree.leaves(params))

    return ls.Problem(decayed, shaken(params), data)


@pytest.mark.parametrize(
    ("make", "inputs"),
    [
        (models.plain, {"w": 0}),
        (models.linen_with_state_apart, {"Conv_0.kernel": (0, 1, 2), "Dense_0.kernel": 0}),
        (models.linen_whole, {"Conv_0.kernel": (0, 1, 2), "Dense_0.kernel": 0}),
        (models.nnx_whole, {"conv.kernel.value": (0, 1, 2), "head.kernel.value": 0}),
        (models.equinox_with_state, {"conv.weight": (1, 2, 3), "].weight": 1}),
        (models.equinox_in_float32_alone, {"weight": (1, 2, 3)}),
    ],
)
def test_each_library_has_its_own_filter_axis(make, inputs):
    problem = make()
    check(problem.with_params(shaken(problem.params)), inputs)


@pytest.mark.parametrize(
    ("layer", "axis"),
    [
        (lambda w, x: x @ w, 0),
        (lambda w, x: x @ w.T, 1),
        (lambda w, x: w @ x.T, 1),
        (lambda w, x: jax.vmap(lambda row: w @ row)(x), 1),
        (lambda w, x: jax.lax.map(lambda row: row @ w, x), 0),
        (lambda w, x: jnp.einsum("oi,ni->no", w, x), 1),
        (lambda w, x: x @ (w / 2 * np.tri(4)).astype(jnp.bfloat16), 0),
        (jax.checkpoint(jax.jit(lambda w, x: x @ w)), 0),
        (lambda w, x: jax.lax.cond(x[0, 0] > 0, lambda: x @ w.T, lambda: x), 1),
        (lambda w, x: x @ jnp.sin(w), 0),
    ],
)
def test_a_square_matrix_is_read_from_its_use(layer, axis):
    params = {"first": np.ones((4, 4)), "shift": np.ones((1, 4)), "gain": np.ones(4)}
    check(of(lambda p, x: layer(p["first"], x * p["gain"] + p["shift"]), params), {"first": axis})


def test_vectors_and_stacks_of_layers():
    def network(p, x):
        x, _ = jax.lax.scan(lambda x, layer: (jnp.tanh(x @ layer[0] + layer[1]), None), x, (p["stack"], p["biases"]))
        return x @ p["listed"][0] @ p["listed"][1].T @ p["out"]

    params = {"stack": np.ones((3, 4, 4)), "biases": np.ones((3, 4)), "listed": np.ones((2, 4, 4)), "out": np.ones(4)}
    problem = of(network, params)
    [first, _] = ls.random_plane(problem).directions
    for pick, axis in (
        (lambda p: p["stack"], 1),
        (lambda p: p["listed"][0], 0),
        (lambda p: p["listed"][1], 1),
        (lambda p: p["out"], 0),
    ):
        np.testing.assert_allclose((pick(first) ** 2).sum(axis), (pick(problem.params) ** 2).sum(axis))
    assert not first["biases"].any()


def test_a_flat_vector_of_weights_has_the_filters_of_its_tree():
    tree = models.plain(dtype=np.float32)
    vector, unravel = ravel_pytree(tree.params)
    flat = ls.Problem(lambda vector, batch: models.loss(unravel(vector), batch), vector, tree.data)
    np.testing.assert_array_equal(ls.random_plane(flat).directions[0], models.flat(ls.random_plane(tree).directions[0]))


@pytest.mark.parametrize(
    "reading", [lambda leaf: jnp.sin(leaf).sum(), lambda leaf: jnp.vdot(leaf, jnp.ones_like(leaf))]
)
def test_arrays_that_reach_no_layer_go_by_their_names(reading):
    params = {"flax": linen.Conv(4, (3, 3)).init(KEY, models.IMAGES), "equinox": eqx.nn.Conv2d(2, 4, 3, key=KEY)}
    params |= {"gain": np.ones(3), "w2": np.ones((4, 1))}
    params |= {"bias": np.ones((2, 3)), "unknown": np.ones((4, 3))}
    problem = ls.Problem(lambda p, _: sum(map(reading, jax.tree.leaves(p))), shaken(params))
    check(problem, {"kernel": (0, 1, 2), "weight": (1, 2, 3), "w2": 0, "unknown": 0})


def test_a_flax_transformer_and_a_recurrent_cell():
    class Model(linen.Module):
        @linen.compact
        def __call__(self, tokens):
            x = linen.Embed(9, 6)(tokens) + self.param("position", linen.initializers.zeros, (5, 6))
            x = linen.MultiHeadAttention(2, qkv_features=6)(linen.LayerNorm()(x))
            x = linen.ConvTranspose(6, (3,), transpose_kernel=True)(x)
            return linen.RNN(linen.OptimizedLSTMCell(6))(x)

    tokens = RNG.integers(9, size=(7, 5))
    inputs = {"embedding": 1, "out.kernel": (0, 1), "ConvTranspose_0.kernel": (0, 2), "kernel": 0}
    check(of(Model().apply, Model().init(KEY, tokens), tokens), inputs)


def test_equinox_embeddings_cells_and_norms_of_several_axes():
    layers = {"embed": eqx.nn.Embedding(9, 4, key=KEY), "norm": eqx.nn.LayerNorm((5, 4))}
    layers |= {"up": eqx.nn.ConvTranspose1d(5, 5, 2, key=KEY), "cell": eqx.nn.GRUCell(5, 5, key=KEY)}

    def model(p, tokens):
        x = p["up"](p["norm"](jax.vmap(p["embed"])(tokens)))
        return jax.lax.scan(lambda hidden, row: (p["cell"](row, hidden), None), x[0], x)[0]

    problem = of(lambda p, batch: jax.vmap(model, (None, 0))(p, batch), layers, RNG.integers(9, size=(7, 5)))
    check(problem, {"embed.weight": 1, "up.weight": (1, 2), "weight_ih": 1, "weight_hh": 1})


def test_the_user_can_overrule_freeze_or_normalise_otherwise():
    problem = models.plain()
    check(problem, {"p[0].w": 1, "p[2].w": 0}, filter_axes={"p[0].w": 0, "p[1]": None})
    check(problem.freeze("p[1]"), {"p[0].w": 0, "p[2].w": 0})
    check(problem, {"w": (0, 1)}, normalise="layer")
    for direction in map(models.flat, ls.random_plane(problem, normalise="none").directions):
        assert direction.all()
        assert np.linalg.norm(direction) == pytest.approx(1)


def test_a_problem_with_no_layers_is_one_filter():
    directions = np.array([models.flat(d) for d in ls.random_plane(ls.sinusoid().fix(d=3)).directions])
    np.testing.assert_allclose(np.linalg.norm(directions, axis=1), np.sqrt(2))
    assert np.linalg.matrix_rank(directions) == 2
    assert not directions[:, 3].any()
