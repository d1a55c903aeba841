"""Whole jobs on the two back ends."""

import gc
import weakref
from functools import partial

import jax.numpy as jnp
import llvmlite.binding as llvm
import numpy as np
import optax
import pytest
import xarray as xr
from scipy import ndimage

import landscape as ls
from landscape.backends.backend import MAX_COMPILED
from landscape.backends.devices import NATIVE
from landscape.backends.native import machine, program
from landscape.backends.native.assembly import Lanes, assemble
from landscape.formulas.expression import FUNCTIONS
from landscape.kernels.evaluate import differentiate
from landscape.kernels.objective import Objective
from landscape.results.schema import settings
from landscape.sweep.evaluator import Evaluator

X = np.linspace(0, 6, 40)
Y = np.exp(-0.2 * X) * np.cos(1.5 * X) + np.random.default_rng(0).normal(0, 0.02, 40)
RINGING = ls.curve("a*exp(-k*x)*cos(b*x)", X, Y, {"k": 0.2})
AXES = {"a": np.linspace(0.3, 2, 5), "b": np.linspace(1, 2, 7)}


def on_both(job):
    results = []
    for name in ("native", "xla"):
        with ls.backend(name):
            results.append(job())
    return results


def random_formula(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "c", "x", "x", f"{rng.uniform(0.2, 3):.2f}"])
    name = rng.choice([*FUNCTIONS, *"+-*/" * 8])
    parts = [random_formula(rng, depth - 1) for _ in range(FUNCTIONS[name].arity if name in FUNCTIONS else 2)]
    return f"{name}({', '.join(parts)})" if name in FUNCTIONS else f"({parts[0]} {name} {parts[1]})"


@pytest.mark.further(after=6)
@pytest.mark.parametrize("seed", range(24))
def test_a_random_formula_has_the_same_losses_and_gradients(seed):
    rng = np.random.default_rng(seed)
    formula = " + ".join(f"{name}*x*{random_formula(rng, 2)}" for name in "abc")
    problem = ls.curve(formula, rng.uniform(0, 1, 30 if seed % 2 else 530), rng.normal(size=30 if seed % 2 else 530))
    points = rng.normal(0.4, 0.5, (64, 3))
    points[:8, seed % 3] = 0, 1, -1, np.inf, -np.inf, np.nan, 1e300, 1e-300
    ours, theirs = on_both(
        lambda: [getattr(Evaluator.of(problem, 64), name)(points) for name in ("losses", "gradients")]
    )
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-9)
    usual = np.isfinite(theirs[1]).all(axis=1) & (np.arange(64) >= 8)
    np.testing.assert_allclose(ours[1][usual], theirs[1][usual], rtol=1e-7, atol=1e-10)


STOCK = (
    "adabelief adadelta adafactor adagrad adam adamax adamaxw adamw adan amsgrad fromage lamb lars lion nadam nadamw"
)
STOCK += " novograd optimistic_gradient_descent radam rmsprop rprop sgd sign_sgd sm3 yogi"
DESCENTS = {
    "lm": ls.Descent("lm", steps=4),
    "lbfgs": ls.Descent("lbfgs", steps=4),
    "minibatches": ls.Descent("sgd", 0.02, momentum=0.9, nesterov=True, batch_size=17, steps=20, precision="float64"),
    "schedule": ls.Descent("adam", 0.02, schedule="cosine", steps=20, precision="float64"),
    "chain": ls.Descent(
        lambda learning_rate: optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(learning_rate)),
        0.1,
        steps=20,
        precision="float64",
    ),
    **{name: ls.Descent(getattr(optax, name), 0.01, steps=20, precision="float64") for name in STOCK.split()},
}


@pytest.mark.further(after=5)
@pytest.mark.parametrize("name", DESCENTS)
def test_an_optimiser_takes_the_same_steps(name):
    problem = ls.Problem(lambda p, data: jnp.mean((p[0] * jnp.cos(p[1] * data[0]) - data[1]) ** 2), np.ones(2), (X, Y))
    axes = {"p[0]": [0, 0.5, 1, 1e200], "p[1]": AXES["b"]}
    problem, axes = (RINGING, AXES) if name == "lm" else (problem, axes)
    ours, theirs = on_both(lambda: ls.descend(problem, axes, DESCENTS[name]))
    assert [settings(result)["descent"]["backend"] for result in (ours, theirs)] == ["native", "xla"]
    usual = np.isfinite(theirs.final_loss.values)
    np.testing.assert_array_equal(np.isfinite(ours.final_loss), usual)
    np.testing.assert_allclose(ours.final_params.values[usual], theirs.final_params.values[usual], rtol=1e-5, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("descent", [ls.Descent("sgd", 0.05, momentum=0.9), ls.Descent("lm")], ids=["momentum", "lm"])
def test_labels_differ_only_at_boundaries(descent):
    problem, axes = (
        ls.curve("a*cos(b*x)/(1 + k*x)", X, np.cos(1.5 * X) + Y).fix(k=0.05),
        {"a": np.linspace(0.3, 2, 24), "b": np.linspace(0.5, 5, 96)},
    )
    ours, theirs = (
        np.append(result.minimum_loss.round(7), 0)[result.basin] + result.status.values
        for result in on_both(partial(ls.basins, problem, axes, descent))
    )
    assert len(np.unique(theirs)) > 3
    assert (ours == theirs).mean() >= 0.999
    assert (ndimage.maximum_filter(theirs, 3) > ndimage.minimum_filter(theirs, 3))[ours != theirs].all()


@pytest.mark.parametrize("model", ["a*exp(-x/t) + k", "a*abs(x - c)^n", "a*sin(b*x + c) + d"])
def test_a_whole_search_runs_natively(model):
    with ls.backend("native"):
        result = ls.basins(ls.curve(model, X, Y + 2 * np.exp(-X)))
    assert settings(result)["descent"]["backend"] == "native"
    assert result.minimum_loss[0] < np.var(Y + 2 * np.exp(-X)) / 2


def test_what_cannot_be_lowered_runs_on_xla_unless_native_is_demanded():
    median = ls.Problem(lambda w, y: jnp.sort((y - w) ** 2)[20] + w**2, 1.0, Y)
    noisy = ls.Descent(partial(optax.noisy_sgd, key=0), 0.01, steps=3)
    for job in (
        partial(ls.descend, median, {"p": [1, 2]}, ls.Descent("sgd", 0.1, steps=3)),
        partial(ls.descend, RINGING, AXES, noisy),
    ):
        with ls.backend("xla"):
            expected = job()
        xr.testing.assert_allclose(found := job(), expected)
        assert settings(found)["descent"]["backend"] == "xla"
        with ls.backend("native"), pytest.raises(ls.InputError, match=r"cannot compile (sort|random_seed)"):
            job()
    assert [settings(ls.grid(*given))["backend"] for given in ((median, {"p": [1]}), (RINGING, AXES))] == [
        "xla",
        "native",
    ]
    with pytest.raises(ls.InputError, match="not 'llvm'"), ls.backend("llvm"):
        pass


@pytest.fixture
def compiled(monkeypatch):
    """The assembly of each kernel that is compiled from now on."""
    made, real = [], machine.compiled
    monkeypatch.setattr(machine, "compiled", lambda *given: made.append(given[0]) or real(*given))
    return made


def test_another_number_of_rows_compiles_nothing(compiled, monkeypatch):
    monkeypatch.setattr(program, "_SECONDS_FOR_A_SCALAR", np.inf)
    counts = []
    for rows in (14, 13, 40):
        problem = ls.curve("a*x/(b + x) + 0.125", X[:rows], 2 * X[:rows] / (1 + X[:rows]) + 0.125)
        assert ls.basins(problem, AXES, ls.Descent("lm")).minimum_params[0].values == pytest.approx([2, 1])
        counts.append(len(compiled))
    assert counts[0] == counts[-1] > 0


def test_a_runs_answer_is_the_same_to_the_bit_whatever_its_neighbours_and_the_compilers_effort(monkeypatch):
    axes = AXES | {"b": np.append(AXES["b"], [1e18, 1.3])}  # a huge angle, which needs the general code
    for descent in (ls.Descent("sgd", 0.05, momentum=0.9, steps=50, precision="float64"), ls.Descent("lm")):
        results = []
        for seconds, options in ((np.inf, {"threads": 1}), (-1, {"block_size": 1})):
            monkeypatch.setattr(program, "_SECONDS_FOR_A_SCALAR", seconds)
            results.append(ls.descend(RINGING, axes, descent, **options))
        xr.testing.assert_identical(*results)


def test_compiled_code_is_freed_once_it_is_no_longer_among_the_latest():
    def gradient_of(formula):
        return NATIVE.compile(differentiate, Objective.of(ls.curve(formula, X, Y)), float, (0, None))

    (function := gradient_of("a*x^3.25"))(np.ones((1, 1)), (X, Y))
    [kept] = map(weakref.ref, function.programs.values())
    del function
    for number in range(MAX_COMPILED):
        assert kept() is not None
        gradient_of(f"a*x + {number}.125")
    gc.collect()
    assert kept() is None


PROCESSORS = {
    "arm64": machine.Processor("aarch64-unknown-linux-gnu", "neoverse-n1", ""),
    "AVX2": machine.Processor("x86_64-unknown-linux-gnu", "haswell", "+avx2,+fma"),
    "AVX-512": machine.Processor("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx2,+fma,+avx512f"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROCESSORS)
def test_the_kernels_compile_for_other_processors(name, monkeypatch):
    used, real, processor = set(), program.Program.lanes, PROCESSORS[name]
    monkeypatch.setattr(program.Program, "lanes", lambda own, rows: used.add(own) or real(own, rows))
    ls.basins(ls.sinusoid(), AXES, ls.Descent("sgd", 0.01, momentum=0.9)), ls.basins(ls.curve("a*x^n + k", X, Y))
    llvm.initialize_all_targets(), llvm.initialize_all_asmprinters()
    assert len(used) > 8
    for own in used:
        lanes = Lanes(processor.vector_bytes // 8, real(own, 40).are_rows)
        module = llvm.parse_assembly(assemble(own.graph, lanes, processor.architecture, True).text)
        module.verify()
        assert b"kernel" in processor.target(1).emit_object(module)


@pytest.mark.skipif(machine.host().vector_bytes < 64, reason="every other test runs narrower vectors here")
def test_avx2_gives_the_same_map(monkeypatch):
    job = partial(ls.basins, ls.sinusoid(), {"b": np.linspace(0.7, 2, 40)}, ls.Descent("sgd", 0.01, momentum=0.9))
    expected = job()
    monkeypatch.setattr(machine, "host", lambda: PROCESSORS["AVX2"])
    found = job()
    np.testing.assert_array_equal(found.basin, expected.basin)
    np.testing.assert_allclose(found.minimum_loss, expected.minimum_loss, atol=1e-12)
