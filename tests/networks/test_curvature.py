from dataclasses import replace

import jax.numpy as jnp
import models
import numpy as np
import optax
import pytest
import xarray as xr
from models import dense_hessian, flat
from scipy.stats import norm, ortho_group

import landscape as ls

NET = models.plain()
SPECTRUM = np.linalg.eigvalsh(dense_hessian(NET))


def form(point, data):
    return point @ data["matrix"] @ point / 2 + data["level"]


def quadratic(eigenvalues, seed=0, dtype=np.float64):
    turn = ortho_group.rvs(len(eigenvalues), random_state=seed)
    return ls.Problem(form, np.ones(len(turn), dtype), {"matrix": turn * eigenvalues @ turn.T, "level": 0.0})


@pytest.mark.parametrize("make", models.MAKERS)
@pytest.mark.further(after=1)
def test_eigenvalues_against_a_dense_hessian(make):
    problem = make()
    expected = np.linalg.eigvalsh(dense_hessian(problem))[::-1]
    assert isinstance(sharpness := ls.sharpness(problem), float)
    assert sharpness == pytest.approx(expected[0], rel=1e-5)
    np.testing.assert_allclose(ls.sharpness(problem, k=5, batch_size=10), expected[:5], rtol=1e-4)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_network_whose_greatest_eigenvalue_is_negative(dtype):
    net = models.plain(dtype=dtype)
    upside_down = ls.Problem(lambda p, batch: -net.loss(p, batch), net.params, net.data, precision=net.precision)
    assert SPECTRUM[-1] > -2 * SPECTRUM[0] > 0
    assert ls.sharpness(upside_down) == pytest.approx(-SPECTRUM[0], rel=1e-5)
    np.testing.assert_allclose(ls.sharpness(upside_down, k=3), -SPECTRUM[:3], rtol=1e-4)


SPREAD = np.linspace(0.01, 1, 57)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "eigenvalues",
    [
        [*SPREAD, -1e5],
        [*SPREAD, 3, 3, 3, 3, 2, 2],
        [*SPREAD, 1.0001, 1.0002],
        -SPREAD,
        [*-SPREAD, 0, 0],
        [5, *np.zeros(60)],
        np.ones(60),
        np.zeros(60),
        1e-12 * SPREAD,
        1e12 * SPREAD,
        [1, -7, 2, 3, 0.5, 4],
    ],
)
def test_awkward_spectra(eigenvalues, dtype):
    expected, problem = np.sort(eigenvalues)[::-1], quadratic(np.array(eigenvalues), dtype=dtype)
    nearly = {"rtol": 3e-5, "atol": 1e-6 * min(np.abs(expected).max(), 1)}
    np.testing.assert_allclose(ls.sharpness(problem), expected[0], **nearly)
    np.testing.assert_allclose(ls.sharpness(problem, k=6), expected[:6], **nearly)


@pytest.mark.further
def test_a_float32_network_that_fits_almost_perfectly():
    """Its softmax is saturated, and float32 would be wrong by half."""
    net = models.plain(dtype=np.float32)
    right = (net.data[0], models.logits_of(net.params, net.data[0]).argmax(axis=1))
    net = ls.Problem(net.loss, net.params, right, precision="float32")
    run = ls.train(net, {}, ls.Descent("adam", 0.05, b2=0.9, steps=300), keep_params=True, sharpness=True)
    fitted = net.with_params(run.final_params)
    expected = np.linalg.eigvalsh(dense_hessian(replace(fitted, precision="float64")))[-1]
    with pytest.raises(ls.InputError, match="spoilt by rounding in float32"):
        ls.sharpness(fitted, precision="float32")
    found = [
        ls.sharpness(fitted),
        ls.sharpness(fitted, k=2)[0],
        ls.spectral_density(fitted).node.max(),
        run.final_sharpness,
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_a_faint_outlier_among_a_million():
    curvature = np.append(np.ones(10**6), 1.002)
    problem = ls.Problem(
        lambda p, c: (c["all"][0] * p**2).sum() / 2, np.ones(len(curvature), np.float32), {"all": curvature[None]}
    )
    assert ls.sharpness(problem) == pytest.approx(1.002, rel=1e-5)


def test_fixed_parameters_and_penalties():
    bowl = ls.Problem(lambda p, _: p["x"] ** 2 + 10 * p["y"] ** 2, {"x": 1.0, "y": 1.0})
    assert ls.sharpness(bowl.fix(y=2)) == pytest.approx(2)
    assert ls.sharpness(bowl.with_penalty("w*x^2", w=20)) == pytest.approx(42)
    best = ls.basins(ls.sinusoid(), {"b": [1]}, ls.Descent("sgd", 0.01))
    assert ls.sharpness(ls.sinusoid()) == pytest.approx(best.minimum_sharpness.item())


def test_the_plane_of_the_top_eigenvectors():
    problem = NET.freeze("p[0].w")
    values, vectors = np.linalg.eigh(dense_hessian(problem))
    plane = ls.hessian_plane(problem)
    directions = np.array(list(map(flat, plane.directions)))
    np.testing.assert_allclose(np.abs(directions[:, problem.is_free] @ vectors[:, [-1, -2]]), np.eye(2), atol=1e-6)
    np.testing.assert_allclose(plane.record["eigenvalues"], values[[-1, -2]])
    loss = ls.grid(plane, {"u": [-1e-4, 0, 1e-4]}).loss.values
    assert np.diff(loss, 2).item() / 1e-8 == pytest.approx(values[-1], rel=1e-4)


def test_the_trace_and_its_error_are_those_of_the_dense_hessian():
    hessian = dense_hessian(NET)
    deviation = np.sqrt(2 * ((hessian**2).sum() - (hessian.diagonal() ** 2).sum()))  # of one probe of signs
    for seed in range(3):
        value, error = ls.hessian_trace(NET, probes=1000, seed=seed)
        assert abs(value - hessian.trace()) < 3 * error < 0.15 * hessian.trace()
        assert error == pytest.approx(deviation / np.sqrt(1000), rel=0.2)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.further(after=1)
def test_the_spectral_density_is_the_dense_spectrum_within_its_error(dtype):
    result = ls.spectral_density(models.plain(dtype=dtype), probes=200, steps=60, width=0.05)
    exact = norm.pdf(result.eigenvalue.values[:, None], SPECTRUM, 0.05).mean(axis=1)
    shown = exact > 1e-4
    misses = ((result.density - exact) / result.density_error).values[shown]
    assert np.abs(misses).max() < 4
    assert 0.4 < np.sqrt(np.mean(misses**2)) < 1.6
    assert result.density.integrate("eigenvalue") == pytest.approx(1, abs=1e-5)
    assert abs(result.trace - SPECTRUM.sum()) < 3 * result.trace_error
    np.testing.assert_allclose([result.node.min(), result.node.max()], SPECTRUM[[0, -1]], rtol=1e-4)


def test_a_density_needs_no_more_steps_than_parameters_and_no_particular_threads():
    bowl = ls.Problem(lambda p, _: p[0] ** 2 + 3 * p[1] ** 2, np.ones(2))
    result = ls.spectral_density(bowl)
    assert result.mass.where(abs(result.node - 6) < 1e-9).sum() / 10 == pytest.approx(0.5)
    xr.testing.assert_identical(ls.spectral_density(NET, steps=9), ls.spectral_density(NET, steps=9, threads=1))


def test_sharpness_along_a_path_against_dense_hessians():
    run = ls.train(NET, {"learning_rate": [0.1]}, ls.Descent("sgd", momentum=0.5, steps=30), record_every=10)
    along = ls.sharpness_along(NET, run)
    expected = [np.linalg.eigvalsh(dense_hessian(NET.with_params(point)))[-1] for point in run.path_params[0]]
    np.testing.assert_allclose(along.sharpness, expected, rtol=1e-5)
    np.testing.assert_allclose(along.loss, run.path_loss[0])
    assert (along.step.values.tolist(), along.limit.values.tolist()) == ([0, 10, 20, 30], [30] * 4)


@pytest.mark.parametrize(("name", "momentum"), [("sgd", 0), ("sgd", 0.8), ("nesterov", 0.8)])
def test_the_limit_is_where_runs_begin_to_blow_up(name, momentum):
    def run(curvature):
        bowl = ls.Problem(lambda x, c: c * x**2 / 2, 1.0, curvature)
        return bowl, ls.descend(bowl, {}, ls.Descent(name, 0.1, momentum=momentum, steps=2000), record_every=1000)

    limit = ls.sharpness_along(*run(1.0)).limit.values[0]
    assert run(0.99 * limit)[1].final_loss < 1e-3 < 1e3 < run(1.01 * limit)[1].final_loss


def test_limits_under_schedules_and_where_there_is_none():
    bowl, path = ls.Problem(lambda x, _: x**2, 1.0), {0: 1.0, 50: 0.5}

    def along(descent):
        return ls.sharpness_along(bowl, ls.descend(bowl, {}, descent, record_every=50))

    assert along(ls.Descent("sgd", 0.1, steps=100, schedule="linear")).limit.values.tolist() == [20, 40, np.inf]
    own = ls.Descent("sgd", optax.linear_schedule(0.1, 0, 100), steps=100)
    np.testing.assert_allclose(ls.sharpness_along(bowl, path, own).limit, [20, 40], rtol=1e-6)
    assert "limit" not in along(ls.Descent("adam", 0.1, steps=100))
    assert "limit" not in along(ls.Descent())
    assert "limit" not in ls.sharpness_along(bowl, path)
    with pytest.raises(ls.InputError, match="Give the descent"):
        along(own)
    with pytest.raises(ls.InputError, match="dict by step"):
        ls.sharpness_along(bowl, [1.0, 0.5], own)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ls.sharpness(NET.params), "Expected a Problem"),
        (lambda: ls.sharpness(NET, k=0), "k must be"),
        (lambda: ls.sharpness(NET, k=100), "100 eigenvalues .* there are 87"),
        (lambda: ls.sharpness(NET.freeze("p")), "Every parameter is fixed"),
        (lambda: ls.sharpness(ls.Problem(lambda x, _: jnp.sqrt(x), 0.0)), "NaN or infinite"),
        (lambda: ls.sharpness(ls.Problem(lambda x, _: x * jnp.ones(2), 0.0)), "one real number"),
        (lambda: ls.sharpness(models.equinox_in_float32_alone(), precision="float64"), "cannot trace .* in float64"),
        (lambda: ls.hessian_trace(ls.Problem(lambda x, _: jnp.sqrt(x), 0.0)), "NaN or infinite"),
        (lambda: ls.hessian_trace(NET, probes=1), "probes must be a whole number from 2"),
        (lambda: ls.spectral_density(NET, steps=10**6), "steps must be"),
        (lambda: ls.spectral_density(NET, width=0), "width must be above 0"),
        (lambda: ls.sharpness_along(NET, [NET.params], optax.sgd(0.1)), "ls.Descent"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ls.InputError, match=cause):
        call()
