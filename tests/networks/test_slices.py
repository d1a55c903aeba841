import equinox as eqx
import jax
import jax.numpy as jnp
import models
import numpy as np
import pytest
from models import direct, flat

import landscape as ls

AXES = {"u": [-0.5, 0, 0.7], "v": [-1, 0]}
WELLS = ls.Problem(lambda p, _: (p["x"] ** 2 - 1) ** 2 + p["y"] ** 2, {"x": 1.0, "y": 0.0})


@pytest.mark.parametrize("make", models.MAKERS)
@pytest.mark.further(after=2)
def test_a_slice_is_the_loss_at_moved_weights_and_its_centre_is_the_problems(make):
    problem = make()
    plane = ls.random_plane(problem, seed=1)
    loss, tolerance = ls.grid(plane, AXES).loss, 1e-12 if problem.precision == "float64" else 1e-5
    assert loss.sel(u=0, v=0) == pytest.approx(direct(problem, problem.params), rel=tolerance)
    assert np.ptp(loss.values) > 0.01
    for u, v in ((-0.5, -1), (0.7, 0)):
        moved = jax.tree.map(lambda at, a, b, u=u, v=v: at + u * a + v * b, problem.params, *plane.directions)
        np.testing.assert_allclose(flat(plane.params_at(u, v)), flat(moved))
        assert loss.sel(u=u, v=v) == pytest.approx(direct(problem, moved), rel=tolerance)
        assert direct(plane, plane.start_at(u=u, v=v).params) == pytest.approx(direct(problem, moved), rel=tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_scaling_one_relu_layer_up_and_the_next_down_leaves_the_slice_alone(seed):
    problem, factor = models.plain(seed), np.random.default_rng(seed).uniform(5, 50)
    first, second, third = problem.params
    scaled = problem.with_params(
        [jax.tree.map(lambda leaf: leaf * factor, first), second | {"w": second["w"] / factor}, third]
    )

    def losses(normalise):
        return [ls.grid(ls.random_plane(net, seed, normalise=normalise), AXES).loss for net in (problem, scaled)]

    np.testing.assert_allclose(*losses("filter"), rtol=1e-11)
    assert not np.allclose(*losses("none"), rtol=0.05)


def test_the_seed_alone_decides_the_directions():
    first, again, other = (flat(ls.random_plane(models.plain(), seed).directions) for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert abs(np.corrcoef(first, other)[0, 1]) < 0.3


def test_a_slice_holds_its_networks_penalty_and_can_have_its_own():
    plane = ls.random_plane(WELLS.with_penalty("w*x", w=3))
    x, y = plane.params_at(0.7, -1).values()
    expected = (x**2 - 1) ** 2 + y**2 + 3 * x
    assert ls.grid(plane, AXES).loss.sel(u=0.7, v=-1) == pytest.approx(expected)
    assert direct(plane, plane.start_at(u=0.7, v=-1).params) == pytest.approx(expected)
    assert ls.grid(plane.with_penalty("2*u"), AXES).loss.sel(u=0.7, v=-1) == pytest.approx(expected + 1.4)


@pytest.mark.parametrize(("left", "right", "tilt"), [(-1, 1, 0), (-0.3, 2.1, 0), (-1, 1.7, 0.4)])
def test_the_barrier_of_a_double_well(left, right, tilt):
    """A tilt lifts the chord as much as the ridge. The factor moves the ridge off the middle."""
    wells = ls.Problem(lambda x, _: (x - left) ** 2 * (x - right) ** 4 + tilt * x, 0.0)
    height, u, loss = ls.barrier(ls.line_between(wells, left, right))
    assert height == pytest.approx((right - left) ** 6 * 16 / 729, rel=1e-8)
    assert u == pytest.approx(1 / 3, abs=1e-4)
    assert loss == pytest.approx(height + tilt * (left + u * (right - left)))


def test_a_convex_loss_has_no_barrier():
    assert ls.barrier(ls.line_between(ls.Problem(lambda x, _: x**2, 0.0), -1, 2)).height == 0


def test_a_line_ends_at_its_solutions_with_their_own_running_statistics():
    problem = models.linen_whole()
    other = jax.tree.map(lambda leaf: 1.5 * leaf + 0.1, problem.params)
    line = ls.line_between(problem, problem, other)
    expected = [direct(problem, params) for params in (problem.params, other)]
    np.testing.assert_allclose(ls.grid(line).loss.sel(u=[0, 1], method="nearest"), expected, rtol=1e-5)


def test_the_plane_through_three_keeps_them_and_their_distances():
    solutions = [models.plain(seed).params for seed in (1, 2, 3)]
    plane = ls.plane_through(models.plain(), *solutions)
    places = np.array(list(plane.record["marks"].values()))
    for place, solution in zip(places, solutions, strict=True):
        np.testing.assert_allclose(flat(plane.params_at(*place)), flat(solution), atol=1e-12)
        assert all(plane.ranges[name][0] < at < plane.ranges[name][1] for name, at in zip("uv", place, strict=True))
    first, second, third = map(flat, solutions)
    assert np.linalg.norm(places[2] - places[1]) == pytest.approx(
        np.linalg.norm(third - second) / np.linalg.norm(second - first)
    )


@pytest.mark.parametrize("form", ["train", "descend", "list", "dict", "array"])
def test_the_principal_plane_against_an_svd(form):
    problem, descent = models.plain(), ls.Descent("sgd", 0.2, momentum=0.9, steps=60)
    run = (ls.descend if form == "descend" else ls.train)(problem, {}, descent, record_every=4)
    points = run.path_params.values
    trees = [problem.with_params(point).params for point in points]
    by_step = dict(reversed([*zip(range(0, 61, 4), trees, strict=True)]))
    plane = ls.principal_plane(problem, {"list": trees, "dict": by_step, "array": points}.get(form, run))

    _, spread, components = np.linalg.svd(points - points.mean(axis=0))
    directions = np.array(list(map(flat, plane.directions)))
    np.testing.assert_allclose(np.abs(directions @ components[:2].T), np.eye(2), atol=1e-9)
    np.testing.assert_allclose(plane.record["variance"], (spread**2 / (spread**2).sum())[:2])
    np.testing.assert_allclose(plane.record["variance"], np.var(plane.record["path"], 0) / points.var(0).sum())
    np.testing.assert_allclose(plane.record["path"], (points - points[-1]) @ directions.T, atol=1e-12)
    assert ls.grid(plane, AXES).loss.sel(u=0, v=0) == pytest.approx(run.final_loss.item())


@pytest.mark.further
def test_the_other_jobs_take_a_slice_as_they_do_any_problem():
    plane = ls.plane_through(WELLS, {"x": -1, "y": 0}, [1, 0], np.array([0, 1]))
    result = ls.basins(plane, {"u": [0.2, 0.8], "v": [0.3]}, ls.Descent("sgd", 0.01))
    reached = result.minimum_params.values[result.basin.values.ravel()]
    np.testing.assert_allclose(reached, [[0, 0], [1, 0]], atol=1e-7)
    assert ls.sharpness(plane) == pytest.approx(8 * 2**2)
    np.testing.assert_allclose(ls.grid(plane.start_at(v=1), {"u": [0.5]}, profile=True).loss, 1)


def test_arrays_and_branches_can_be_frozen_and_flax_statistics_always_are():
    assert len(models.plain().freeze("p[0]", "p[2].b").fixed) == 25 + 5 + 3
    assert {name.split("[")[0].split(".")[-1] for name in models.linen_whole().fixed} == {"mean", "var"}
    assert {name.split(".value")[0] for name in models.nnx_whole().fixed} == {"norm.mean", "norm.var"}


def test_a_large_networks_numbers_are_found_without_listing_their_names():
    problem = ls.Problem(lambda p, _: p["a"].sum(), {"a": np.ones((300, 400)), "b": np.ones(3)}).freeze("b")
    assert problem.index_of("a[2,5]") == 805
    assert not any(name in problem.layout.index for name in ("a", "a[2]", "a[300,0]", "a[02,5]", "a[-1,0]", "b[0,0]"))
    ls.grid(ls.random_plane(problem), AXES)
    ls.train(problem, {"a[0,0]": [1, 2]}, ls.Descent("sgd", 0.1, steps=2), keep_params=True)
    assert "names" not in vars(problem.layout)


NET = models.plain()
ONE, TWO = NET.vector, models.plain(1).vector


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ls.random_plane(NET.params), "Expected a Problem"),
        (lambda: ls.random_plane(NET, seed=-1), "seed must be"),
        (lambda: ls.random_plane(NET, normalise="weight"), "no normalisation 'weight'"),
        (lambda: ls.random_plane(NET, filter_axes={"dense": 0}), r"'dense', and the arrays are p\[0\].b"),
        (lambda: ls.random_plane(NET, filter_axes={"p[0].w": 2}), r"axis 2, and its shape is \(5, 5\)"),
        (lambda: ls.random_plane(NET.with_params(0 * ONE)), "No weight would move"),
        (lambda: ls.random_plane(WELLS.bound(x=(0, 2))), "bounds on x"),
        (lambda: ls.random_plane(WELLS.with_penalty("w*x")), "'w' .* has no value"),
        (lambda: ls.line_between(NET, ONE, ONE), "same point"),
        (lambda: ls.line_between(NET, ONE, NET.params[:2]), r"second must be like .* p\[2\].b is missing"),
        (lambda: ls.line_between(NET, ONE, jax.tree.map(np.transpose, NET.params)), r"p\[1\].w has shape \(6, 5\)"),
        (lambda: ls.line_between(NET, ONE, TWO * np.nan), r"second\[0\] is NaN"),
        (lambda: ls.line_between(NET, ONE, TWO).params_at(v=1), "no v"),
        (lambda: ls.plane_through(NET, ONE, TWO, (ONE + TWO) / 2), "on one line"),
        (lambda: ls.principal_plane(NET, [ONE, TWO]), "at least three"),
        (lambda: ls.principal_plane(NET, [ONE, TWO, (ONE + TWO) / 2]), "straight"),
        (lambda: ls.principal_plane(NET, []), "no checkpoints"),
        (lambda: ls.principal_plane(NET, {"best": ONE}), "A path is"),
        (lambda: ls.principal_plane(NET, ls.grid(WELLS, {"x": [1]})), "record_every"),
        (lambda: ls.principal_plane(WELLS, ls.descend(WELLS, {"x": [1, 2]}, record_every=50)), "2 runs"),
        (lambda: ls.principal_plane(NET, ls.descend(WELLS, {"x": [2]}, record_every=50)), "path has 2 parameters"),
        (lambda: ls.barrier(ls.random_plane(NET)), "lies on a line"),
        (lambda: ls.barrier(ls.line_between(ls.Problem(lambda x, _: jnp.log(x * x - 0.5), 1.0), -1, 1)), "not finite"),
        (lambda: NET.freeze("head"), "no parameter 'head'"),
        (
            lambda: ls.Problem(NET.loss, eqx.nn.MLP(2, 2, 2, 1, key=models.KEY)),
            "activation is a function.*eqx.partition",
        ),
        (lambda: ls.Problem(NET.loss, eqx.nn.Dropout()), "inference is a flag"),
        (lambda: ls.Problem(NET.loss, {"rng": models.KEY}), "is a random key"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ls.InputError, match=cause):
        call()
