import jax.numpy as jnp
import numpy as np
import pytest
from support import MOMENTUM, X, Y, heavy_ball

import landscape as ls
from landscape.labels.convergence import spread_steps


def test_a_path_is_the_run_itself_with_its_fits_and_its_landscape():
    descent = ls.Descent("sgd", 0.002, momentum=0.5, batch_size=5, seed=3, steps=600, precision="float64")
    result = ls.path(ls.sinusoid(), {"b": [1.2, 2]}, descent, records=20, plane={"a": (0, 2), "b": (0, 3)})
    rows, starts = ls.batches(100, 5, 600, seed=3), [[1, 1.2, 0, 0], [1, 2, 0, 0]]
    assert result.step.values[[0, -1]].tolist() == [0, 600]
    for step in result.step.values:
        np.testing.assert_allclose(
            result.path_params.sel(step=step), heavy_ball(starts, 0.002, 0.5, step, rows), atol=1e-9
        )
    np.testing.assert_array_equal(result.path_params.sel(step=600), result.final_params)

    a, b, c, d = np.moveaxis(result.path_params.sel(step=result.frame_step).values, -1, 0)[..., None]
    np.testing.assert_allclose(result.curve_y, a * np.sin(b * result.curve_x.values + c) + d, atol=1e-12)
    np.testing.assert_array_equal(result.data_y, Y)
    a, b, (_, _, c, d) = result.backdrop_up.values[70], result.backdrop_across.values[90], result.final_params.values[0]
    assert result.backdrop[70, 90] == pytest.approx(np.mean((a * np.sin(b * X + c) + d - Y) ** 2), abs=1e-3)


def test_the_record_does_not_grow_with_the_steps(on_the_cpu):
    result = ls.path(ls.open_problem("quadratic"), None, ls.Descent("sgd", 1e-6, steps=1_000_000, precision="float64"))
    assert result.sizes["step"] == 1000
    np.testing.assert_allclose(result.path_params.sel(parameter="x"), -4 * (1 - 1e-6) ** result.step.values)


def test_spread_steps_rise_from_the_start_to_the_end():
    rng = np.random.default_rng(0)
    for _ in range(300):
        count = int(rng.integers(2, 1200))
        steps = count - 1 + int(10 ** rng.uniform(-1, 9))
        found = spread_steps(steps, count)
        assert (len(found), found[0], found[-1]) == (count, 0, steps)
        assert (np.diff(found) > 0).all()


def test_a_swarm_keeps_its_frames_and_has_the_labels_of_the_map(small_map):
    result = ls.path(ls.sinusoid(), {"a": small_map.a, "b": small_map.b}, MOMENTUM)
    np.testing.assert_array_equal(result.basin, small_map.basin)
    assert result.sizes["step"] <= 72
    assert "curve_y" not in result


def test_a_profile_can_lie_beneath_the_paths():
    result = ls.path(ls.sinusoid().start_at(b=2), None, MOMENTUM, plane={"b": (0.1, 3)}, profile=True)
    expected = ls.grid(ls.sinusoid(), {"b": result.backdrop_across.values}, profile=True)
    np.testing.assert_allclose(result.backdrop, expected.loss)


@pytest.mark.parametrize(
    ("problem", "starts", "descent"),
    [
        (ls.sinusoid().start_at(b=1.2), {"learning_rate": [0.01, 0.06, 50]}, ls.Descent(steps=300)),
        (ls.sinusoid().start_at(b=1.2), None, ls.Descent("sgd", 1e9, steps=50)),
        (ls.sinusoid(), None, ls.Descent("sgd", 0.01, steps=0)),
        (ls.curve("sin(b*x)", X, Y), {"b": [0.8, 2]}, MOMENTUM),
        (ls.curve("log(a)*x", X, Y, {"a": -1}), None, MOMENTUM),
        (ls.curve(lambda x, a, b: a * jnp.cumsum(x) + b * Y, X, Y), None, None),
        (ls.Problem(lambda p, _: jnp.sum((p - jnp.arange(11)) ** 2), np.zeros(11)), None, MOMENTUM),
        (ls.sinusoid().fix(d=0), {"d": np.linspace(0, 1, 14)}, MOMENTUM),
    ],
    ids=["rates", "blows up", "no steps", "one parameter", "NaN", "function", "many parameters", "constants"],
)
@pytest.mark.further(after=1)
def test_awkward_runs_are_drawn_and_animated(problem, starts, descent, tmp_path):
    result = ls.path(problem, starts, descent, records=4)
    for name in ("path.png", "path.gif", "path.csv"):
        ls.save(result, tmp_path / name)
    assert (tmp_path / "path.csv").read_text().count("\n") == 1 + result.path_loss.size


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"plane": ["a", "b", "c"]}, "one or two"),
        ({"plane": ["z"]}, "no parameter 'z'"),
        ({"plane": {"a": (2, 1)}}, "a low value"),
        ({"records": 1}, "from 2"),
        ({"starts": {"b": range(30_000)}}, "up to 20,000"),
        ({"descent": [MOMENTUM, ls.Descent(steps=5)]}, "one axis of steps"),
        ({"within": 2}, "between 0 and 1"),
    ],
)
def test_bad_requests(options, cause):
    with pytest.raises(ls.InputError, match=cause):
        ls.path(ls.sinusoid(), **options)
