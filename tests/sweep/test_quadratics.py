import numpy as np
import pytest
from support import X, Y

import landscape as ls
from landscape.sweep.evaluator import Evaluator


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "formula", ["a*sin(b*x + c) + d", "a*d*exp(-b*x) + c*x", "a + b*x + c*x*x - d", "a*log(b*x) + c*d"]
)
def test_grids_match_numpy_in_any_order_of_axes(formula, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    x, y, sigma = rng.uniform(0.5, 2, (3, 3 + 20 * seed))
    axes = {
        str(name): rng.normal(size=count) for name, count in zip(rng.permutation([*"abcd"]), (6, 7, 5, 8), strict=True)
    }
    cells = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
    with np.errstate(invalid="ignore"):
        fits = eval(formula, vars(np) | {name: values[..., None] for name, values in cells.items()} | {"x": x})
    visits, real = [], Evaluator.factors
    monkeypatch.setattr(Evaluator, "factors", lambda *given: visits.append(len(given[1])) or real(*given))
    result = ls.grid(ls.curve(formula, x, y, sigma=sigma).with_penalty("a*c"), axes, block_size=9)
    assert result.loss.dims == tuple(axes)
    assert 0 < sum(visits) <= 56
    np.testing.assert_allclose(result.data_loss, np.mean(((fits - y) / sigma) ** 2, axis=-1), rtol=1e-11)
    np.testing.assert_allclose(result.loss, result.data_loss + cells["a"] * cells["c"])


def test_a_quadratic_keeps_its_digits_near_zero():
    a = 1 + np.linspace(-1e-10, 1e-10, 20)
    np.testing.assert_allclose(ls.grid(ls.sinusoid(), {"a": a}).loss, (a - 1) ** 2 * np.mean(Y**2), rtol=1e-3)


def test_an_overflow_is_infinite_and_not_nan():
    loss = ls.grid(ls.curve("a*exp(b*x)", X, Y), {"a": np.arange(1, 9), "b": [0, 100]}).loss.values
    assert np.isfinite(loss[:, 0]).all()
    assert (loss[:, 1] == np.inf).all()
