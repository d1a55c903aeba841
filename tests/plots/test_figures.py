from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from examples import KINDS
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from support import check_drawn, ink

import landscape as ls
from landscape.plots.style import BEST
from landscape.problems.problem import Description


def drawn(result, **options):
    figure = Figure()
    ax = figure.add_subplot()
    assert ls.plot(result, ax=ax, **options) is figure
    return ax


def small_print(ax):
    return " ".join(ax.get_title("left").split())


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_result_is_drawn(results, kind):
    check_drawn(results[kind])


def test_empty_axes_would_not_pass():
    figure = Figure()
    figure.add_subplot().set(xlabel="b", title="nothing")
    assert ink(figure) == [0]


@pytest.mark.parametrize(("suffix", "start"), [(".png", b"\x89PNG"), (".svg", b"<?xml"), (".PDF", b"%PDF")])
def test_formats(results, tmp_path, suffix, start):
    ls.save(results["contours"], tmp_path / f"figure{suffix}", surface=True)
    assert (tmp_path / f"figure{suffix}").read_bytes().startswith(start)


def test_a_map_colours_each_cell_by_its_outcome_in_any_order_of_axes(small_map):
    ax = drawn(small_map.isel(b=slice(None, None, -1)))
    cells = np.asarray(ax.collections[0].get_array())
    np.testing.assert_array_equal((cells == to_rgb(BEST)).all(axis=-1), small_map.basin == 0)
    np.testing.assert_array_equal(np.ptp(cells, axis=-1) == 0, small_map.basin < 0)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("starting b", "starting a")
    assert legend_of(ax)[0].startswith("0 (best): loss 0 ")
    assert any(text.startswith("runaway") for text in legend_of(ax))


def test_small_print_says_whose_run_it_is(small_map):
    title = small_print(drawn(small_map))
    assert "learning rate 0.01, momentum 0.9" in title
    assert "raw parameters" in title
    assert "scaled automatically" in small_print(drawn(ls.basins(ls.sinusoid(), {"b": [1, 2]})))


def test_a_curve_shows_the_losses_and_a_volume_its_lowest(results):
    np.testing.assert_array_equal(drawn(results["curve"]).lines[0].get_ydata(), results["curve"].loss)
    np.testing.assert_array_equal(drawn(results["volume"]).collections[0].get_array(), results["volume"].loss.min("c"))


def test_shares_are_drawn_along_the_line(results):
    ax = drawn(results["shares"])
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), results["shares"].share.sel(outcome="minimum 0"))
    assert "band where chance decides" in legend_of(ax)


def test_a_logarithmic_axis_is_drawn_as_one():
    ax = drawn(ls.grid(ls.sinusoid(), {"a": np.geomspace(1e-3, 1, 9), "b": np.linspace(0.01, 3, 9)}))
    assert (ax.get_xscale(), ax.get_yscale()) == ("linear", "log")


@pytest.mark.parametrize("formula", ["log(a)*b*x", "0*a*b*x", "log(-a*a - 1)*b*x", "exp(300*a*b*x)", "a*b*x - 1e9"])
@pytest.mark.parametrize("axes", [{"a": np.linspace(-1, 1, 8)}, {"a": np.linspace(-1, 1, 8), "b": np.arange(8)}])
def test_losses_that_are_constant_vast_or_not_finite(formula, axes, tmp_path):
    result = ls.grid(ls.curve(formula, [1, 2], [1, 2]), axes)
    ls.save(result, tmp_path / "figure.png")
    ax = drawn(result)
    shown = ax.lines[0].get_ydata() if len(axes) == 1 else ax.collections[0].get_array()
    np.testing.assert_array_equal(np.ma.filled(shown, np.nan), result.loss.where(abs(result.loss) < 1e150))


def test_users_text_is_not_read_as_mathematics(tmp_path):
    problem = replace(ls.sinusoid(), description=Description(labels=(r"$\bad{$", "<b>cost</b>")))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ls.save(ls.grid(problem, {"b": [1, 2]}), tmp_path / "figure.svg")
    assert r"&lt;b&gt;cost&lt;/b&gt; against $\bad{$" in (tmp_path / "figure.svg").read_text()


def test_a_surface_needs_a_grid_over_two_axes(results):
    for kind in ("curve", "map"):
        with pytest.raises(ls.InputError, match="two axes"):
            ls.plot(results[kind], surface=True)


def headings(ax):
    return " ".join(text.get_text() for text in ax.texts) + small_print(ax)


def test_a_figure_says_whether_it_is_a_slice_or_a_profile(results):
    assert "profile" not in headings(drawn(results["curve"]))
    assert "slice at a = 1, c = 0, d = 0" in headings(drawn(results["curve"]))
    assert "slice" not in headings(drawn(results["profile"]))
    assert "minimised over a, c, d" in headings(drawn(results["profile"]))
    assert "a slice at c =" in small_print(drawn(results["runs"]))


@pytest.mark.parametrize("optimizer", ["sgd", "nesterov"])
def test_the_stability_limit_is_drawn_where_it_lies(optimizer):
    axes = {"learning_rate": np.geomspace(0.005, 0.2, 8), "momentum": np.linspace(0.1, 0.9, 9)}
    result = ls.basins(ls.open_problem("quadratic"), axes, ls.Descent(optimizer))
    for colour in ("outcome", "steps"):
        momentum, rate = drawn(result, colour=colour).lines[-1].get_data()
        np.testing.assert_allclose(rate, 2 * (1 + momentum) / 50 / (1 + 2 * momentum * (optimizer != "sgd")), rtol=1e-4)
    rates = drawn(result.isel(momentum=4)).lines[-1].get_xdata()
    np.testing.assert_allclose(rates, 0.06 if optimizer == "sgd" else 0.03, rtol=1e-4)


def test_no_limit_is_drawn_for_an_optimiser_that_it_does_not_hold_for():
    result = ls.basins(ls.open_problem("quadratic"), {"learning_rate": np.geomspace(0.005, 0.2, 8)}, ls.Descent("adam"))
    assert not any("stability" in text for text in legend_of(drawn(result)))


def test_cells_are_shaded_and_numbered_by_their_steps(results):
    result = results["tuning"]
    ax, steps = drawn(result, colour="steps"), result.steps_to_converge.where(result.basin == 0).values
    assert [text.get_text() for text in ax.texts[:-1]] == [f"{count:.0f}" for count in steps[np.isfinite(steps)]]
    green = np.asarray(ax.collections[0].get_array())[:, :, 1][np.isfinite(steps)]
    assert (np.diff(green[np.argsort(steps[np.isfinite(steps)])]) <= 0).all()
    assert "oscillating" in legend_of(ax)


def test_every_colouring_of_every_timed_result(results):
    timed = [results["tuning"].isel(momentum=0), results["comparison"], results["compared seeds"]]
    for result in timed:
        for colour in ("steps", "sharpness"):
            check_drawn(result, colour=colour)
    with pytest.raises(ls.InputError, match="within"):
        drawn(results["map"], colour="steps")


def test_minima_that_move_with_a_constant_are_coloured_by_rank(results):
    cells = np.asarray(drawn(results["weights"]).collections[0].get_array())
    np.testing.assert_array_equal((cells == to_rgb(BEST)).all(axis=-1), [[True, False]] * 8)


def test_one_optimiser_of_a_comparison_keeps_its_colours_and_its_settings(results):
    ax = drawn(one := results["comparison"].isel(optimizer=1))
    np.testing.assert_array_equal(
        (np.asarray(ax.collections[0].get_array()) == to_rgb(BEST)).all(axis=-1), one.basin == 0
    )
    assert "batches of 5" in small_print(ax)
    assert "momentum 0.9" not in small_print(ax)
