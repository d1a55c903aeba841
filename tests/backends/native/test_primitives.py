"""Each primitive against XLA's, on short arrays and along rows, with special values among the inputs."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from support import natively, special_values

from landscape.backends.backend import Unsupported
from landscape.backends.native.arrays import ARRAYWISE
from landscape.backends.native.elementwise import ELEMENTWISE
from landscape.problems.programs import equations_in

UNARY = "neg abs sign sqrt rsqrt square floor ceil round is_finite sin cos tan exp exp2 expm1 log log1p sinh cosh tanh"
UNARY += " logistic asin acos atan asinh acosh atanh erf erfc cbrt lgamma"
BINARY = "add sub mul div rem max min lt le gt ge eq ne"
OF_FLOATS = {
    **{name: partial(lambda name, x, y: getattr(lax, name)(x), name) for name in UNARY.split()},
    **{name: getattr(lax, name) for name in f"{BINARY} pow atan2".split()},
    "powers": lambda x, y: (
        x**0,
        x**3,
        x**-2,
        jnp.log2(x),
        jnp.round(x),
        jnp.where(abs(x) > 1e-30, lax.nextafter(x, y), 0),
    ),
    "polynomial": lambda x, y: jnp.polyval(jnp.array([2, -1, 3], x.dtype), jnp.clip(x, -9, 9)),
    "clamp": lambda x, y: lax.clamp(y, x, y + 1),
    "conversions": lambda x, y: [x.astype(kind) for kind in (bool, np.int32, np.uint8, np.float32)],
    "bits": lambda x, y: lax.bitcast_convert_type(jnp.nan_to_num(x), f"int{8 * x.itemsize}"),
    "slopes": jax.grad(lambda x, y: jnp.tanh(x) * x + jnp.where(y > 0, x, 2)),
}
OF_INTEGERS = [
    *f"{BINARY} shift_left shift_right_logical shift_right_arithmetic".split(),
    *(f"bitwise_{name}" for name in ("and", "or", "xor")),
]


def looped(v, m, k):
    def halve(state):
        return state[0] + 1, state[1] / 2

    return lax.while_loop(lambda state: (abs(state[1]).max() > 0.1) & (state[0] < 9), halve, (k % 3, v))


# Of a vector of 4, a matrix of 3 by 4, and an index from -6 to 6.
OF_ARRAYS = {
    "reductions": lambda v, m, k: (m.sum(0), m.prod(), m.max(1), m.min(), (m > 0).all(0), (m > 0).any(), v[:0].sum()),
    "places": lambda v, m, k: (m.argmax(0), v.argmin(), jnp.arange(4) * k),
    "running": lambda v, m, k: (m.cumsum(1), lax.cumprod(v, reverse=True), lax.cummax(m), lax.cummin(v)),
    "products": lambda v, m, k: (m @ v, m.T @ m, jnp.einsum("ij,ij->i", m, m), jnp.outer(v, v)),
    "shapes": lambda v, m, k: (m.reshape(2, 6), m[:1].squeeze(), m[::-1, 1::2], jnp.tile(v, (2, 2)), jnp.copy(v), *m),
    "joins": lambda v, m, k: (jnp.vstack([v, m]), jnp.stack([v, v], 1), jnp.split(v, [1]), lax.optimization_barrier(v)),
    "pads": lambda v, m, k: (lax.pad(m, v[0], [(1, -1, 1), (0, 2, 0)]), jnp.diag(v), jnp.diag(m), lax.stop_gradient(v)),
    "windows": lambda v, m, k: (lax.dynamic_slice(m, (k, k), (2, 2)), lax.dynamic_update_slice(m, v[None, :2], (k, k))),
    "gathers": lambda v, m, k: (
        m[:, k + np.arange(2)],
        jnp.take(v, k),
        jax.vmap(lambda row, j: row[j])(m, k + np.arange(3)),
    ),
    "scatters": lambda v, m, k: (m.at[k].set(v), v.at[jnp.array([k, 1, 1])].add(m[0, :3]), v.at[k].set(1, mode="clip")),
    "while": looped,
    "scan": lambda v, m, k: [
        lax.scan(lambda c, row: (c * row + 1, c.sum()), v, m, reverse=flag, unroll=flag) for flag in (False, True)
    ],
    "switch": lambda v, m, k: lax.switch(k, [jnp.sin, jnp.negative, lambda v: v * m[0]], v),
    "calls": lambda v, m, k: jax.grad(jax.checkpoint(lambda v: jax.nn.relu(m @ v).sum()))(v),
    "eigh": lambda v, m, k: jnp.linalg.eigvalsh(jnp.nan_to_num(jnp.clip(m.T, -9, 9) @ jnp.clip(m, -9, 9))),
}
# Of a vector of 4, and of shared columns x, a matrix of 3 columns and whole numbers below 4.
OF_ROWS = {
    "sums": lambda v, x, m, g: (jnp.mean((v[0] * x - v[1]) ** 2), (x / v[0]).max(), (x > v[1]).any(), (g * 2).sum()),
    "passes": lambda v, x, m, g: jnp.var(jnp.exp(v[0] * x)) + jax.nn.logsumexp(v[1] * x),
    "hessian": lambda v, x, m, g: jax.hessian(lambda v: jnp.mean(jnp.cos(m @ v[:3]) / (2 + jnp.sin(v[3] * x))))(v),
    "groups": lambda v, x, m, g: jax.value_and_grad(lambda v: ((v[g] - x) ** 2).sum())(v),
    "shifts": lambda v, x, m, g: (jnp.diff(jnp.exp(v[0] * x)) ** 2).sum() + x[::-1] @ x * v[1] + (v[2] * x)[3],
    "lookups": lambda v, x, m, g: (x * v[0])[(abs(v[:2]) * 9).astype(int)].sum() + m[g, 1].sum(),
    "records": lambda v, x, m, g: (
        (m[:, :, None] * m[:, None]).sum(0) * v[0] + RECORDS[(abs(v[0]) * 9).astype(int)].sum(0)
    ),
    "outputs": lambda v, x, m, g: (v[0] * x, m * v[1], (m * v[:3]).T),
    "scan": lambda v, x, m, g: lax.scan(lambda c, item: (0.5 * c + v * item, None), v, x)[0],
    "iterated": lambda v, x, m, g: lax.fori_loop(0, 5, lambda _, e: x + 0.1 * v[0] * jnp.sin(e), x).sum(),
    "branch": lambda v, x, m, g: (
        lax.cond(v[0] > 0, lambda: jnp.exp(v[1] * x).sum(), lambda: v[2]) + jnp.exp(v[1] * x).max()
    ),
}
RECORDS = jnp.asarray(np.random.default_rng(0).normal(size=(30, 7, 3)), np.float32)


def assert_agree(function, runs, shared=(), tolerance=1e-12):
    with jax.enable_x64(any(item.itemsize == 8 for item in runs)):
        expected = jax.jit(jax.vmap(lambda *own: function(*own, *shared)))(*runs)
    for ours, theirs in zip(*map(jax.tree.leaves, (natively(function, *runs, shared=shared), expected)), strict=True):
        assert ours.dtype == theirs.dtype
        limit = tolerance * (theirs.dtype.kind == "f")
        np.testing.assert_allclose(ours, theirs, rtol=limit, atol=limit)


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


@pytest.mark.parametrize("name", OF_FLOATS)
def test_a_function_of_floats(name):
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 2e-5)):
        special = special_values(dtype)
        # XLA's own functions overflow too soon at the largest float.
        values = np.append(
            special[~(np.abs(special) == np.finfo(dtype).max)], np.random.default_rng(0).normal(0, 3, 12)
        )
        assert_agree(OF_FLOATS[name], pairs(values.astype(dtype)), tolerance=tolerance)


@pytest.mark.parametrize("dtype", [np.int32, np.uint8, np.int64])
def test_the_functions_of_integers(dtype):
    def all_of(x, y):
        signed = [] if dtype == np.uint8 else [lax.abs(x)]
        return [*(getattr(lax, name)(x, y) for name in OF_INTEGERS), ~x, -x, lax.sign(x), x.astype(np.float32), *signed]

    values = np.array([0, 1, -1, 2, 7, -9, 31, 32, 64]).astype(dtype)
    assert_agree(all_of, pairs(np.append(values, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))))


def short_arrays():
    rng = np.random.default_rng(0)
    v, m = rng.normal(size=(52, 4)), rng.normal(size=(52, 3, 4))
    v[::5, 1], m[::7, 1, 2] = (rng.choice([0, np.inf, -np.inf, np.nan], count) for count in (11, 8))
    return v, m, np.arange(52) % 13 - 6


@pytest.mark.parametrize("name", OF_ARRAYS)
def test_a_function_of_short_arrays(name):
    assert_agree(OF_ARRAYS[name], short_arrays())


def columns(rows):
    rng = np.random.default_rng(rows)
    return rng.normal(size=rows), rng.normal(size=(rows, 3)), rng.integers(4, size=rows)


@pytest.mark.parametrize("name", OF_ROWS)
@pytest.mark.parametrize("rows", [21, 601], ids=["lanes are runs", "lanes are rows"])
def test_a_function_of_rows(name, rows):
    assert_agree(
        OF_ROWS[name],
        [np.random.default_rng(1).normal(size=(37, 4))],
        columns(rows),
        1e-6 if name == "records" else 1e-11,
    )


def test_no_runs_give_no_results():
    assert natively(jnp.sin, np.zeros((0, 3))).shape == (0, 3)


def test_these_try_every_primitive():
    calls = [(function, (1.0, 1.0)) for function in OF_FLOATS.values()]
    calls += [(getattr(lax, name), (1, 1)) for name in OF_INTEGERS] + [(jnp.invert, (1,))]
    calls += [(function, [item[0] for item in short_arrays()]) for function in OF_ARRAYS.values()]
    tried = {
        item.primitive.name
        for call, given in calls
        for item in equations_in(jax.make_jaxpr(call)(*map(jnp.asarray, given)).jaxpr)
    }
    in_some_versions = {
        "log2",
        "one_minus_square",
        "tile",
        "stack",
        "unstack",
        "stage",
        "name",
        "stop_gradient",
        "copy",
        "polynomial",
        "empty",
    }
    assert (ELEMENTWISE.keys() | ARRAYWISE.keys()) - tried <= in_some_versions | {"dim_as_value", "platform_index"}


@pytest.mark.parametrize(
    "function",
    [
        lambda v, x: jnp.sort(v),
        lambda v, x: jnp.outer(x, x * v[0]).sum(),
        lambda v, x: jnp.cumsum(x * v[0]),
        lambda v, x: x.at[3].set(v[0]).sum(),
        lambda v, x: jnp.append(x, v).sum(),
        lambda v, x: (x * v[0]).reshape(3, 7).max(0).sum(),
        lambda v, x: abs(v * 1j + 1),
        lambda v, x: lax.while_loop(lambda e: e.max() > 1, lambda e: e / 2, x * v[0]).sum(),
        lambda v, x: jax.debug.callback(print, v),
    ],
)
def test_what_it_cannot_do_is_refused(function):
    with pytest.raises(Unsupported):
        natively(function, np.ones((2, 4)), shared=columns(21)[:1])


@pytest.mark.parametrize("size", [1, 2, 3, 6, 9])
def test_eigenpairs_match_lapack_and_ignore_their_neighbours(size):
    rng = np.random.default_rng(size)
    matrices, units = rng.normal(size=(40, size, size)), 10 ** rng.uniform(-5, 5, (40, size))
    matrices = (matrices + matrices.mT) * units[:, None] * units[:, :, None]
    matrices[:6] = [
        np.eye(size),
        0 * matrices[1],
        np.ones((size, size)),
        *(matrices[6] * k for k in (1e200, 1e-200, 1)),
    ]
    values, vectors = natively(jnp.linalg.eigh, matrices)
    largest = np.abs(matrices).max(axis=(1, 2))[:, None] + 1e-300
    np.testing.assert_allclose(values / largest, np.linalg.eigvalsh(matrices) / largest, atol=1e-13)
    np.testing.assert_allclose((matrices @ vectors - vectors * values[:, None]) / largest[:, None], 0, atol=1e-11)
    np.testing.assert_allclose(vectors.mT @ vectors - np.eye(size), 0, atol=1e-13)
    np.testing.assert_array_equal(natively(jnp.linalg.eigh, matrices[7:8])[1][0], vectors[7])
