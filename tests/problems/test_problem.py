import os
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import landscape as ls


class Layer(NamedTuple):
    weight: object
    bias: object


def sum_of_squares(params, _):
    return sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params))


@pytest.mark.parametrize(
    ("params", "names"),
    [
        (1, ["p"]),
        (np.zeros(2), ["p[0]", "p[1]"]),
        ([1, (2,)], ["p[0]", "p[1][0]"]),
        ({"net/one": Layer(np.zeros((2, 1)), 0)}, ["net.one.weight[0,0]", "net.one.weight[1,0]", "net.one.bias"]),
    ],
)
def test_every_number_in_a_pytree_has_a_name(params, names):
    assert list(ls.Problem(sum_of_squares, params).start) == names


def test_one_element_of_an_array_can_be_varied_and_another_fixed():
    problem = ls.Problem(sum_of_squares, {"w": np.array([1, 2, 3])}).fix({"w[1]": 0.1})
    ends = ls.descend(problem, {"w[2]": [4, 8]}, ls.Descent("sgd", 0.25, steps=1))
    np.testing.assert_array_equal(ends.final_params, [[0.5, 0.1, 2], [0.5, 0.1, 4]])


@pytest.mark.further
def test_a_loss_may_be_an_unhashable_object():
    @dataclass
    class Distance:
        target: np.ndarray

        def __call__(self, params, _):
            return jnp.sum((params - self.target) ** 2)

    result = ls.basins(ls.Problem(Distance(np.array([2.0, 3.0])), np.zeros(2)), {"p[0]": [0, 1]})
    np.testing.assert_allclose(result.minimum_params, [[2, 3]])


@pytest.mark.parametrize("wrap", [lambda function: function, jax.jit], ids=["plain", "jitted"])
@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.further(after=1)
def test_a_loss_that_closes_over_numpy_arrays_works_for_us_and_for_its_owner(wrap, used_before):
    target = np.array([2.1, 3.3])
    loss = wrap(lambda p, _: jnp.sum((p - target) ** 2))
    earlier = jax.jit(jax.grad(loss))
    if used_before:
        earlier(jnp.zeros(2), None)
    result = ls.basins(ls.Problem(loss, np.zeros(2)), {"p[0]": [0, 1]})
    np.testing.assert_allclose(result.minimum_params, [target], rtol=1e-10)
    later = jax.jit(jax.vmap(jax.grad(loss), (0, None)))
    np.testing.assert_allclose(later(jnp.zeros((1, 2)), None), [-2 * target], rtol=1e-6)


def test_a_model_that_closes_over_numpy_arrays():
    x = np.linspace(0, 1, 5)
    basis = np.cos(x)
    problem = ls.curve(lambda x, a, b: a * basis + b * x, x, 2 * basis + 3 * x)
    np.testing.assert_allclose(ls.basins(problem, {"a": [0, 1]}).minimum_params, [[2, 3]])
    np.testing.assert_allclose(jax.jit(jax.vmap(lambda a: a * basis))(jnp.ones(1)), [basis], rtol=1e-6)


def test_later_changes_to_the_users_arrays_do_not_reach_the_problem():
    y = np.ones(3)
    problem = ls.curve("a*x", np.ones(3), y)
    y[:] = 5
    assert ls.grid(problem, {"a": [1]}).loss.item() == 0


@pytest.mark.parametrize(
    ("loss", "data", "descent", "cause"),
    [
        (lambda p, _: p * jnp.ones(2), None, None, "one real number"),
        (lambda p, _: np.sin(p), None, None, "cannot trace"),
        (lambda p, _: jax.pure_callback(np.sin, p, p, vmap_method="expand_dims"), None, None, "cannot differentiate"),
        (sum_of_squares, np.array([1, np.nan]), None, r"data\[1\] is NaN"),
        (sum_of_squares, "text", None, "real numbers"),
        (sum_of_squares, None, ls.Descent(batch_size=2), "one row for each point"),
        (lambda p, batch: p * batch @ jnp.ones(4), np.ones(4), ls.Descent(batch_size=2), "batch of 2"),
    ],
)
def test_bad_problems(loss, data, descent, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.basins(ls.Problem(loss, 1.0, data), {"p": [1]}, descent)


def test_a_file_is_read_afresh_however_soon_it_is_edited(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.dont_write_bytecode", False)
    for start in (1.0, 2.0):
        (path := tmp_path / "own.py").write_text(
            f"import landscape as ls\nbowl = ls.Problem(lambda u, _: u**2, {start})"
        )
        os.utime(path, (0, 0))
        assert ls.open_problem(f"{path}:bowl").params == start
    assert list(tmp_path.iterdir()) == [path]
