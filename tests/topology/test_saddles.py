import json
from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage
from scipy.integrate import solve_ivp
from support import SINUSOID_MINIMA, Y, sinusoid_gradient, square, surface

import landscape as ls
from landscape.results.kinds import kind_of
from landscape.results.records import as_json

# From a separate float64 program: each saddle's place, its loss, and the first parameter of the minima that it joins.
KNOWN = {
    "muller-brown": [
        ((0.212487, 0.292988), -72.248940, (-0.050011, 0.623499)),
        ((-0.822002, 0.624313), -40.664844, (-0.558224, -0.050011)),
    ],
    "himmelblau": [
        ((3.385154, 0.073852), 13.311926, (3, 3.584428)),
        ((0.086678, 2.884255), 67.719150, (-2.805118, 3)),
        ((-3.073026, -0.081353), 104.015163, (-3.779310, -2.805118)),
        ((-0.127961, -1.953715), 178.337239, (-3.779310, 3.584428)),
    ],
}
SINUSOID_SADDLES = [
    ((0.009424, 0.335847, -1.604697, 0.004838), 0.47740510, (0.515473, np.nan)),
    ((0.008908, 0.669420, 1.551598, 0.004910), 0.47741037, (0.515473, 1)),
    ((0.007490, 1.327571, 1.598158, 0.005074), 0.47742296, (1, 1.465181)),
    ((0.006801, 1.652587, -1.510512, 0.005140), 0.47742817, (1.465181, 1.800411)),
    ((0.006182, 1.975571, 1.667021, 0.005194), 0.47743238, (1.800411, 2.127335)),
]


def sides(links, name):
    """A parameter of the minima on the two sides of each saddle, or NaN."""
    return np.sort(np.append(links.minimum_params.sel(parameter=name), np.nan)[links.saddle_joins], axis=1)


def told(result):
    return "\n".join(kind_of(result).part("summary")(result))


def linked(problem, axes, **options):
    return ls.saddles(problem, ls.basins(problem, axes), **options)


@cache
def built_in(name):
    problem = ls.open_problem(name)
    return linked(problem, {key: np.linspace(*span, 12) for key, span in problem.ranges.items()})


@cache
def of_the_sinusoid():
    return linked(ls.sinusoid(), {"b": np.linspace(0.05, 3, 30)}, limit=14)


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.further(after=1)
def test_the_known_saddles_and_no_others(name):
    links, (places, losses, joins) = built_in(name), zip(*KNOWN[name], strict=True)
    np.testing.assert_allclose(links.saddle_params.sel(parameter=["x", "y"]), places, atol=1e-6)
    np.testing.assert_allclose(links.saddle_loss, losses, atol=1e-6)
    np.testing.assert_allclose(sides(links, "x"), joins, atol=1e-6)
    assert "a search and not a proof" in told(links)
    assert "unconnected" not in told(links)


def test_the_sinusoid_has_its_passes_and_none_where_the_amplitude_is_zero():
    links, (places, losses, joins) = of_the_sinusoid(), zip(*SINUSOID_SADDLES, strict=True)
    np.testing.assert_allclose(links.saddle_params[:5], places, atol=1e-6)
    np.testing.assert_allclose(links.saddle_loss[:5], losses, atol=1e-8)
    np.testing.assert_allclose(sides(links, "b")[:5], joins, atol=1e-6)
    assert links.saddle_params.sel(parameter="a").min() > 1e-3
    assert links.saddle_loss.max() < Y.var() - 1e-6
    assert np.diff(np.sort(links.saddle_params.sel(parameter="b"))).min() > 0.3  # no copies
    for point in links.saddle_params.values:
        hessian = (sinusoid_gradient(point + 1e-6 * np.eye(4)) - sinusoid_gradient(point - 1e-6 * np.eye(4))) / 2e-6
        assert np.abs(sinusoid_gradient(point)).max() < 1e-9
        assert (np.linalg.eigvalsh(hessian) < 0).sum() == 1


def test_the_way_over_several_passes():
    links = of_the_sinusoid()
    way = ls.lowest_way(links, 3, 0)
    assert (way.way_minima.values.tolist(), way.way_saddles.values.tolist()) == ([3, 2, 0], [3, 2])
    assert way.way_loss.max() == links.pass_loss[3, 0] == links.pass_loss[0, 3]
    np.testing.assert_allclose(way.way_loss[[0, -1]], SINUSOID_MINIMA[[3, 0], 4], atol=1e-6)
    assert way.way_loss.max() - way.way_loss[0] == pytest.approx(0.00632, abs=1e-5)
    assert (np.diff(way.way_distance) >= 0).all()


def test_the_paths_are_those_of_the_gradient_flow():
    def downhill(_, w):
        first, second = w[0] ** 2 + w[1] - 11, w[0] + w[1] ** 2 - 7
        return -np.array([4 * w[0] * first + 2 * second, 2 * first + 4 * w[1] * second])

    for path in np.vstack(built_in("himmelblau").flow_params.sel(parameter=["x", "y"]).values):
        flow = solve_ivp(downhill, (0, 2), path[1], t_eval=np.linspace(0, 2, 20_000), rtol=1e-9).y.T
        assert np.linalg.norm(path[1:, None] - flow, axis=2).min(axis=1).max() < 0.1
        np.testing.assert_allclose(flow[-1], path[-1], atol=1e-4)


def hills(seed):
    """A bowl with random hills and hollows, for NumPy or JAX."""
    rng = np.random.default_rng(seed)
    centres, widths, heights = rng.uniform(-2.5, 2.5, (2, 14)), rng.uniform(0.4, 0.8, 14), rng.uniform(-2, 1, 14)

    def height(u, v, xp=jnp):
        squares = (u[..., None] - centres[0]) ** 2 + (v[..., None] - centres[1]) ** 2
        return (heights * xp.exp(-squares / widths**2)).sum(axis=-1) + (u**2 + v**2) / 10

    return height


def flooded(heights, first, second):
    """The least level at which water joins two cells."""
    low, high = heights[first], heights.max()
    for _ in range(24):
        lakes = ndimage.label(heights <= (level := (low + high) / 2))[0]
        low, high = (low, level) if lakes[first] == lakes[second] > 0 else (level, high)
    return high


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.further(after=1)
def test_each_pass_agrees_with_flooding_a_fine_grid(seed):
    height, line = hills(seed), np.linspace(-4, 4, 641)
    links = linked(surface(height), square(3, 10))
    heights = height(*np.meshgrid(line, line, indexing="ij"), np)
    cells = [tuple(cell) for cell in np.abs(links.minimum_params.values[..., None] - line).argmin(axis=2)]
    assert len(cells) == (heights == ndimage.minimum_filter(heights, 3)).sum() > 3
    for first, second in zip(*np.triu_indices(len(cells), 1), strict=True):
        assert links.pass_loss[first, second] == pytest.approx(flooded(heights, cells[first], cells[second]), abs=1e-3)


def test_new_minima_are_added_after_the_given_ones_up_to_the_limit():
    ripples = ls.Problem(lambda p, _: p["x"] ** 2 / 100 - jnp.cos(p["x"]), {"x": 0.0})
    given = ls.basins(ripples, {"x": [6.0]})
    few, every = ls.saddles(ripples, given, limit=1), ls.saddles(ripples, given)
    assert few.minimum_searched.values.tolist() == [True] + [False] * (few.sizes["minimum"] - 1)
    assert "minima were not searched round, since limit is 1" in told(few)
    # x/50 + sin x rises through zero 17 times.
    assert (every.sizes["minimum"], every.sizes["saddle"]) == (17, 16)
    assert every.minimum_params[0] == given.minimum_params[0]
    assert every.minimum_share.values.tolist() == [1] + [0] * 16
    assert np.isfinite(every.pass_loss).all()


@pytest.mark.further
def test_the_units_of_the_parameters_and_the_loss_change_nothing():
    def stretched(u, v):
        return 1e-9 * ls.open_problem("muller-brown").loss({"x": 1e4 * u, "y": v / 1e3}, None)

    links = linked(surface(stretched), {"u": np.linspace(-1.5e-4, 1.2e-4, 12), "v": np.linspace(-500, 2000, 12)})
    np.testing.assert_allclose(1e9 * links.saddle_loss, [loss for _, loss, _ in KNOWN["muller-brown"]], atol=1e-6)


@pytest.mark.further
def test_seven_atoms():
    atoms = ls.open_problem("lennard-jones")
    links = ls.saddles(atoms, ls.basins(atoms, ls.sample(atoms.ranges, 16), ls.Descent("lbfgs")))
    order = np.argsort(links.minimum_loss.values)
    np.testing.assert_allclose(links.minimum_loss[order], [-16.505384, -15.935043, -15.593211, -15.533060], atol=1e-6)
    lowest = [-15.444734, -15.319864, -15.283421, -15.097846, -15.033384, -15.026438]
    np.testing.assert_allclose(links.saddle_loss[:6], lowest, atol=1e-6)
    joins = np.sort(np.argsort(order)[links.saddle_joins[:6]], axis=1)
    assert joins.tolist() == [[0, 1], [1, 2], [1, 3], [1, 1], [0, 2], [0, 3]]
    assert np.diff(links.saddle_loss).min() > 1e-6  # no copies


@pytest.mark.further
def test_a_ring_of_saddles_counts_once():
    links = linked(surface(lambda u, v: (u * u + v * v) * (u * u + v * v - 3) ** 2), square(2, 6))
    assert links.saddle_loss.values == pytest.approx([4])
    assert np.hypot(*links.saddle_params.values[0]) == pytest.approx(1)
    assert links.pass_loss[0, 1] == pytest.approx(4)


@pytest.mark.further
def test_a_pass_on_a_bound():
    links = linked(surface(lambda u, v: (u * u - 1) ** 2 + v * v).bound(v=(0.5, None)), {"u": [-1.5, 1.5]})
    np.testing.assert_allclose(links.saddle_params, [[0, 0.5]], atol=1e-7)
    assert links.pass_loss[0, 1] == pytest.approx(1.25)


@pytest.mark.parametrize(
    ("function", "count", "words"),
    [
        (lambda u, v: u * u + 3 * v * v, 1, "only one minimum"),
        (lambda u, v: u + v * v, 0, "No minimum was found"),
        (lambda u, v: (jnp.abs(u) - 1) ** 2 + v * v, 2, "A pass on a kink"),
    ],
    ids=["one minimum", "none", "a kink"],
)
@pytest.mark.further(after=1)
def test_where_there_is_no_pass_it_says_why(function, count, words):
    links = linked(surface(function), square(2, 4))
    assert (links.sizes["minimum"], links.sizes["saddle"]) == (count, 0)
    assert np.isinf(links.pass_loss).sum() == count * (count - 1)
    assert words in told(links)
    assert json.loads(as_json(links))["connected"] == [[number] for number in range(count)]
    with pytest.raises(ls.InputError, match=r"needs two minima|No way was found"):
        ls.lowest_way(links, 0, 1)


@pytest.mark.further
def test_a_smooth_pass_between_minima_on_kinks():
    links = linked(surface(lambda u, v: jnp.abs(u * u - 1) + v * v), square(2, 16))
    assert links.minimum_kink.all()
    assert links.pass_loss[0, 1] == pytest.approx(1)


@pytest.mark.parametrize(
    ("problem", "result", "words"),
    [
        (ls.open_problem("himmelblau"), "map", "another problem. Its parameters are a, b, c, d"),
        (ls.curve("a*sin(b*x + c) + d", np.arange(9.0), np.cos(np.arange(9.0))), "map", "Its minimum 0 has loss"),
        (ls.sinusoid().fix(d=1), "map", "another problem|several values of d"),
        (ls.sinusoid(), "contours", "needs the minima of labelled runs"),
        (ls.sinusoid().with_penalty("-w*a", w=0), "weights", "several values of w"),
    ],
)
@pytest.mark.further(after=4)
def test_minima_that_are_not_this_problems_are_refused(problem, result, words, results):
    with pytest.raises(ls.InputError, match=words):
        ls.saddles(problem, results[result])


@pytest.mark.parametrize(("ends", "words"), [((0, 0), "two different"), ((0, 3), "from 0 to 2"), ((0.5, 1), "whole")])
def test_a_way_needs_two_minima(ends, words):
    with pytest.raises(ls.InputError, match=words):
        ls.lowest_way(built_in("muller-brown"), *ends)
