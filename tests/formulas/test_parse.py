import contextlib

import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import landscape as ls
from landscape.formulas.expression import FUNCTIONS, on_host
from landscape.formulas.parse import parse
from landscape.problems.curves import tree_of

X = np.linspace(0.1, 0.9, 7)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2", 2 * X**2),
        ("-x^2 + 1", 1 - X**2),
        ("2^x^2", 2 ** (X**2)),
        ("2^x**2", 2 ** (X**2)),
        ("x^-1/2", 0.5 / X),
        ("(-x)^3", -(X**3)),
        ("  1e-1*π − x\n + +2", 0.1 * np.pi - X + 2),
        ("ln(x) + atan(x) + max(x, .5)", np.log(X) + np.arctan(X) + np.maximum(X, 0.5)),
        ("erf(x)/sqrt(2*pi)", scipy.special.erf(X) / np.sqrt(2 * np.pi)),
    ],
)
def test_values(text, expected):
    np.testing.assert_allclose(on_host(parse(text), {"x": X}), expected)
    problem = ls.curve(f"k + {text}", X, expected)
    np.testing.assert_allclose(ls.grid(problem, {"k": [0, 3]}).loss, [0, 9], atol=1e-14)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_and_its_slope_match_numpy_in_a_wide_tile(name):
    """Wide tiles use vector instructions that a few points would never reach."""
    x, arity = X[:2], FUNCTIONS[name].arity
    k = np.linspace(0.1, 0.7, 4096) + (name == "arccosh")
    problem = ls.curve(f"{name}({', '.join(['k + x', '0.55', '0.3'][:arity])})", x, -1 - x)

    def loss(k):
        return np.mean((FUNCTIONS[name].host(*[k[:, None] + x, 0.55, 0.3][:arity]) + 1 + x) ** 2, axis=1)

    np.testing.assert_allclose(ls.grid(problem, {"k": k}).loss, loss(k), rtol=1e-13)
    ends = ls.descend(problem, {"k": k}, ls.Descent("sgd", 1.0, steps=1, precision="float32"))
    slope = (loss(k + 1e-7) - loss(k - 1e-7)) / 2e-7
    np.testing.assert_allclose(k - ends.final_params[:, 0], slope, rtol=1e-4, atol=1e-5)


def test_other_names_are_parameters():
    assert list(ls.curve("e*exp(-lambda*x) + τ + pi", X, X).start) == ["e", "lambda", "τ"]


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')",
        "a.real*x",
        "a[0]*x",
        "'a'*x",
        "[a for a in x]",
        "a if x else 0",
        "(lambda: a)()",
        "a is x",
        "a & x",
        "a*x; x",
        "u = a; x",
        "u = a; u = x; u",
        "v = u; u = x; u*v",
        "x = a; x",
        "u = x; u[run]",
        "erf(1j*a*x)",
        "where(1j*x > a, 0, 1)",
        "".join(f"u{k + 1} = u{k}*u{k}; " for k in range(60)) + "u60*x",
        "a % x",
        "a // x",
        "(a := x)",
        "sin(a, x)",
        "sin(x=a)",
        "sin(*a)",
        "sin*x",
        "open(x)",
        "2x",
        "y = a*x",
        "a*x # b",
        "True*a*x",
        "9^9^9^9*a*x",
        "1/0 + a*x",
        "1" * 400 + "*a*x",
        "",
        "a*x\0",
        "-" * 1500 + "x",
        "(" * 900 + "x" + ")" * 900,
        "+".join("x" * 900),
    ],
    ids=lambda text: repr(text[:20]),
)
def test_anything_else_is_refused(text):
    with pytest.raises(ls.InputError, match="is not allowed"):
        parse(text)


def test_a_formula_is_never_run(tmp_path):
    with pytest.raises(ls.InputError):
        ls.curve(f"a*x + open({str(tmp_path / 'made')!r}, 'w').close()", X, X)
    assert not list(tmp_path.iterdir())


@pytest.mark.further
def test_a_point_at_zero_does_not_spoil_the_gradient_of_a_power():
    x = np.linspace(0, 5, 20)
    result = ls.basins(ls.curve("v/(1 + (x/k)^n)", x, 3 / (1 + (x / 2) ** 0.7)), {"k": [1, 3]})
    np.testing.assert_allclose(result.minimum_params, [[2, 0.7, 3]])


@pytest.mark.parametrize(
    "function",
    [
        lambda p, x: p["a"] * jnp.cos(p["b"] * x) ** 2,
        lambda x, p: p["a"] * jnp.cos(p["b"] * x) ** 2,
        lambda x, a, b: a * jnp.cos(b * x) ** 2,
        lambda x, **p: p["a"] * jnp.cos(p["b"] * x) ** 2,
    ],
)
def test_a_function_that_is_a_formula_becomes_one(function):
    assert tree_of(ls.curve(function, X, X, {"a": 1, "b": 2}).loss) == parse("a*cos(b*x)^2")


def test_any_other_function_is_called_as_it_is():
    problem = ls.curve(lambda p, x: jnp.polyval(p["w"], x - x.mean()), X, 3 * X + 1, {"w": np.zeros(2)})
    assert tree_of(problem.loss) is None
    np.testing.assert_allclose(ls.basins(problem, {"w[0]": [-1, 1]}).minimum_params, [[3, 2.5]])


def test_sigma_divides_each_residual():
    sigma = 1 + X
    loss = ls.grid(ls.curve("a*x", X, X**2, sigma=sigma), {"a": [2]}).loss.item()
    assert loss == pytest.approx(np.mean(((2 * X - X**2) / sigma) ** 2), rel=1e-13)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ls.curve("a*x", [1, 2], [1, np.nan]), r"y\[1\] is NaN"),
        (lambda: ls.curve("a*x", [1, 2], np.ma.array([1, 2], mask=[1, 0])), r"y\[0\] is NaN"),
        (lambda: ls.curve("a*x", [1, 2], [1]), "one value for each point"),
        (lambda: ls.curve("a*x", [], []), "one value for each point"),
        (lambda: ls.curve("a*x", ["u"], [1]), "real numbers"),
        (lambda: ls.curve("a*x", [1], [1], sigma=[0]), "above zero"),
        (lambda: ls.curve("a*x", [1], [1], {"b": 1}), "no parameter 'b'"),
        (lambda: ls.curve("a*x", [1], [1], {"a": np.inf}), "NaN or infinite"),
        (lambda: ls.curve("a*t", [1], [1]), "does not use x"),
        (lambda: ls.curve("2*x", [1], [1]), "no parameters"),
        (lambda: ls.curve(lambda x, a: np.sin(a * x), X, X), "jax.numpy"),
        (lambda: ls.curve(lambda x, a: (a * x)[:, None], X, X), "one number for each"),
        (lambda: ls.sinusoid(X), "both x and y"),
    ],
)
def test_bad_curves(make, cause):
    with pytest.raises(ls.InputError, match=cause):
        make()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("u = (x - 0.5)/2; v = u^2; 1/(1 + v) + u;", 1 / (1 + ((X - 0.5) / 2) ** 2) + (X - 0.5) / 2),
        ("where(x < 0.5, x, -x)", np.where(X < 0.5, X, -X)),
        ("(0.2 < x ≤ 0.7)*x + (x != 0.9)", ((X > 0.2) & (X <= 0.7)) * X + (X != 0.9)),
        ("where((x > 0.8) | (x < 0.2) and x == 0.1, 1, 2)", np.where(X == 0.1, 1, 2)),
    ],
)
def test_parts_and_conditions(text, expected):
    np.testing.assert_allclose(on_host(parse(text), {"x": X}), expected)


def test_the_names_of_some_functions_can_be_parameters():
    assert list(ls.curve("voigt(x, angle, gamma)*gamma(real)", X, X).start) == ["angle", "gamma", "real"]


def test_a_branch_that_is_not_taken_cannot_spoil_the_gradient():
    problem = ls.curve("where(x > c, a*sqrt(x - c), 0)", X, np.sqrt(np.maximum(X - 0.45, 0)), {"c": 0.42})
    ends = ls.descend(problem, {}, ls.Descent("sgd", 0.3, momentum=0.9, steps=2000, precision="float64"))
    np.testing.assert_allclose(ends.final_params, [1, 0.45], rtol=1e-6)


def test_random_text_is_a_tree_or_a_message_and_is_never_run(monkeypatch):
    words = "a x 2 1j 1e400 .5 pi + - * / ^ ( ( ) ) , ; = == < > & | [ ] run sin where voigt abs gamma u lambda and if"
    words = [*words.split(), " ", "\n", "\0", "'", "\\", ":", ".", "{", "é", "²", "__import__", "exit()", "1_0", "0x1"]
    rng, trees, whole = (
        np.random.default_rng(0),
        0,
        [
            "u",
            "=",
            "a[run]*x",
            ";",
            "where",
            "(",
            "u",
            "<",
            "2",
            ",",
            "sin",
            "(",
            "u",
            ")",
            ",",
            "abs",
            "(",
            "1j",
            "+",
            "x",
            ")",
            ")",
        ],
    )
    monkeypatch.setattr("builtins.exit", pytest.fail, raising=False)
    for trial in range(6000):
        parts = list(whole) if trial % 2 else list(rng.choice(words, rng.integers(1, 7)))
        parts[rng.integers(len(parts))] = words[rng.integers(len(words))]
        with contextlib.suppress(ls.InputError):
            tree = parse(" ".join(parts))
            assert np.shape(on_host(tree, dict.fromkeys(tree.names(), X))) in ((), X.shape)
            trees += 1
    assert 300 < trees < 3000
