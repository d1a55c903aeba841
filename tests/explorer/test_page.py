"""The page in Chromium. Every test also fails on a console error, or on a request to anywhere else."""

import base64
import io
import re
import shlex
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from browser import CHROMIUM, NO_CHROMIUM, chromium, explorer, follow, new_page, settled, spot
from PIL import Image
from support import X, Y, heavy_ball

import landscape as ls
from landscape.cli.main import run

pytestmark = pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)

WHOLE = {"a": np.linspace(0.1, 2, 100), "b": np.linspace(0.05, 3, 100)}
DESCENT = ls.Descent("sgd", 0.01, momentum=0.9)


@pytest.fixture(scope="module")
def server():
    with explorer(*shlex.split("--vary a=0.1:2:100 --vary b=0.05:3:100 --lr 0.01 --momentum 0.9")) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    complaints, pages = [], []

    def visit(address, state="ready", **size):
        pages.append(page := new_page(browser, **size))
        page.on("console", lambda message: message.type in ("error", "warning") and complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        own = ("data:", "blob:", address.split("?")[0])
        page.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        page.goto(address)
        assert settled(page) == state, page.inner_text("#status")
        return page

    yield visit
    for page in pages:
        page.close()
    assert not complaints


def fields(page):
    return dict(parse_qsl(urlsplit(page.url).fragment))


def axes_of(page):
    spans = {fields(page)[side]: fields(page)[f"{side}.range"].split("_") for side in ("up", "across")}
    return {
        name: (np.geomspace if log else np.linspace)(float(low), float(high), int(count))
        for name, (low, high, count, *log) in spans.items()
    }


def numbers(text):
    return [float(number) for number in re.findall(r"(?<![\w.])-?\d[\d.]*(?:e[-+]?\d+)?", text)]


def legend(page):
    """Each minimum's colour and share, by its loss."""
    rows = page.eval_on_selector_all(
        "#legend li", "items => items.map(({children: [a, b, c]}) => [a.style.background, b.innerText, c.innerText])"
    )
    return {numbers(title)[1]: (numbers(colour), share) for colour, title, share in rows if "loss" in title}


def check_picture(page, expected):
    """The legend and the pixels of the basin map, against a result of the library."""
    shown = legend(page)
    np.testing.assert_allclose(list(shown), expected.minimum_loss, rtol=1e-5, atol=1e-20)
    shares = [numbers(share)[0] / 100 for _, share in shown.values()]
    np.testing.assert_allclose(shares, expected.minimum_share, atol=1.01e-3)
    source = page.eval_on_selector("#basins canvas", "canvas => canvas.toDataURL()").split(",")[1]
    pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(source))))[::-1, :, :3]
    at = (
        np.linspace(0, size - 1, cells).round().astype(int)
        for size, cells in zip(pixels.shape, expected.basin.shape, strict=False)
    )
    cells, basin = pixels[np.ix_(*at)], expected.basin.values
    colours = np.array([colour for colour, _ in shown.values()])
    np.testing.assert_array_equal(cells[basin >= 0], colours[basin[basin >= 0]])
    assert not np.ptp(cells[basin < 0], axis=1).any()  # grey


def act(page, action):
    before = page.url
    action()
    page.wait_for_url(lambda url: url != before)
    return settled(page)


def download(page, suffix, folder):
    with page.expect_download() as pending:
        page.click(f"[data-format={suffix}]")
    pending.value.save_as(path := folder / pending.value.suggested_filename)
    return path


def test_the_map_the_measures_and_the_hover_are_the_librarys(server, visit):
    page, expected = visit(server.address), ls.basins(ls.sinusoid(), WHOLE, DESCENT, refine=True)
    check_picture(page, expected)
    assert f"{expected.computed.mean().item():.1%} were run, and the rest filled in" in page.inner_text("#status")
    fit = ls.uncertainty_exponent(expected)
    measures = [*ls.basin_entropy(expected), fit.exponent, fit.error, fit.dimension]
    np.testing.assert_allclose(numbers(page.inner_text("#measures")), measures, atol=0.0051)

    for row, column in [(60, 56), (20, 30), (81, 31)]:
        page.mouse.move(*spot(page, column / 99, row / 99, "#landscape"))
        first, second = page.inner_text("#readout").split("\n")
        cell = expected.isel(a=row, b=column)
        start = [cell.a, cell.b, np.mean((cell.a.item() * np.sin(cell.b.item() * X) - Y) ** 2)]
        np.testing.assert_allclose(numbers(first), start + [cell.final_loss] * cell.computed.item(), rtol=1e-3)
        assert ("filled in" in first) != cell.computed.item()
        assert numbers(second)[:2] == pytest.approx([int(cell.basin), float(cell.minimum_loss[cell.basin])], abs=1e-6)
        assert page.is_visible("#basins .cursor")

    assert act(page, lambda: page.click("#everything")) == "ready"
    assert "all were run" in page.inner_text("#status")
    check_picture(page, ls.basins(ls.sinusoid(), WHOLE, DESCENT))


def test_zoom_pan_slide_and_reload(server, visit):
    page = visit(server.address)
    colours = {loss: colour for loss, (colour, _) in legend(page).items()}
    page.mouse.move(*spot(page, 0.6, 0.5))
    act(page, lambda: page.mouse.wheel(0, -300))
    assert np.ptp(axes_of(page)["b"]) < 2.9

    def drag(start, end):
        page.mouse.move(*spot(page, *start))
        page.mouse.down()
        page.mouse.move(*spot(page, *end), steps=4)
        page.mouse.up()

    page.keyboard.down("Shift")
    act(page, lambda: drag((0.55, 0.3), (0.85, 0.8)))
    page.keyboard.up("Shift")
    before = axes_of(page)["b"]
    act(page, lambda: drag((0.6, 0.5), (0.5, 0.5)))
    np.testing.assert_allclose(axes_of(page)["b"], before + 0.1 * np.ptp(before), atol=0.01)
    assert "start" not in fields(page)  # a drag is no click
    act(page, lambda: page.get_by_label("c slider").fill("105"))

    problem = ls.sinusoid().start_at(c=float(fields(page)["set.c"]))
    assert problem.start["c"] == pytest.approx(np.pi / 20, abs=0.01)
    expected = ls.basins(problem, axes_of(page), DESCENT, refine=True, scale_over=WHOLE)
    check_picture(page, expected)
    now = legend(page)
    assert 0 not in now
    assert len(now) > 2
    assert all(colours[loss] == colour for loss, (colour, _) in now.items())
    check_picture(visit(page.url), expected)

    act(page, page.go_back)
    assert page.get_by_label("c", exact=True).input_value() == "0"


def test_a_click_shows_its_run_and_plays_it(server, visit):
    page = visit(server.address)
    assert page.get_attribute("#run", "data-state") == "empty"
    follow(page, 40 / 99, 70 / 99)
    start = [WHOLE["a"][70], WHOLE["b"][40], 0, 0]
    assert "ends in the basin of loss 0," in page.inner_text("#run-note")
    page.fill("#frame", "5")
    step, loss, *params = numbers(page.inner_text("#run-now"))
    a, b, c, d = expected = heavy_ball(start, 0.01, 0.9, int(step))
    assert step == 20
    np.testing.assert_allclose(params, expected, rtol=2e-3, atol=1e-5)
    assert loss == pytest.approx(np.mean((a * np.sin(b * X + c) + d - Y) ** 2), 1e-3)

    def trace(selector, place):
        return np.array(page.eval_on_selector(selector, f"({{data}}) => [[...data[{place}].x], [...data[{place}].y]]"))

    x, fit = trace("#run-fit", 0)
    np.testing.assert_allclose(fit, a * np.sin(b * x + c) + d, atol=1e-3)
    np.testing.assert_allclose(trace("#run-fit", 1), [X, Y])
    assert trace("#run-loss", 0)[1, 20] == pytest.approx(loss, 1e-5)
    for panel in ("#basins .plot", "#landscape .plot"):
        np.testing.assert_allclose(trace(panel, 1)[::-1, [0, -1]].T, [start[:2], [a, b]], atol=1e-4)

    page.click("#play")
    page.wait_for_selector("#run-now:has-text('step 1000:')")
    again = visit(page.url)
    again.wait_for_selector("#run[data-state=ready]")
    assert again.inner_text("#run-note") == page.inner_text("#run-note")


def test_exports_match_the_command(server, visit, tmp_path, monkeypatch):
    page = visit(server.address + "#across.range=1.2_1.9_100&set.d=-0.25&set.momentum=0.8")
    exported = ls.load(download(page, "nc", tmp_path))
    monkeypatch.chdir(tmp_path)
    assert run([*shlex.split(page.input_value("#command"))[1:], "-o", "again.nc"]) == 0
    xr.testing.assert_identical(exported.drop_vars("minimum_colour"), ls.load("again.nc"))
    assert pd.read_csv(download(page, "csv", tmp_path)).basin.tolist() == exported.basin.values.ravel().tolist()
    with Image.open(download(page, "png", tmp_path)) as figure:
        used = {colour[:3] for _, colour in figure.getcolors(10**6)}
    assert all(tuple(colour) in used for colour, _ in legend(page).values())
    assert download(page, "pdf", tmp_path).read_bytes().startswith(b"%PDF")


def test_the_keyboard_alone_on_a_small_screen(server, visit):
    page = visit(server.address, width=1024, height=600)
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [1024, 600]
    assert page.locator("#basins .nsewdrag").bounding_box()["height"] > 180
    for _ in range(60):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "basins":
            break
    page.keyboard.press("ArrowLeft")
    assert numbers(page.inner_text("#readout"))[1] == pytest.approx(0.05 + 0.48 * 2.95, abs=0.02)
    act(page, lambda: page.keyboard.press("+"))
    act(page, lambda: page.keyboard.press("Shift+ArrowUp"))
    np.testing.assert_allclose(axes_of(page)["a"][[0, -1]], [0.8125, 1.7625], atol=1e-3)
    page.keyboard.press("Enter")
    page.wait_for_selector("#run[data-state=ready]")
    act(page, lambda: page.keyboard.press("0"))
    np.testing.assert_equal(axes_of(page), WHOLE)


def test_deep_zooms(server, visit):
    exact = ls.Descent("sgd", 0.01, momentum=0.9, precision="float64")
    edge = ls.boundary(ls.sinusoid(), {"b": (1.4, 1.475)}, exact, tolerance=1e-14).crossing.values[0]
    page = visit(server.address + f"#up.range={1 - 1e-9}_{1 + 1e-9}&across.range={edge - 1e-9}_{edge + 1e-9}")
    assert "float64" in page.inner_text("#precision")
    assert page.is_hidden("#warning")
    assert numbers(legend(page)[0][1]) == pytest.approx([50], abs=1)
    assert page.text_content("#basins .xtitle").startswith("(starting b − 1.47206")
    for _ in range(20):
        page.click("#zoom-in")
    assert settled(page) == "ready"
    assert "Precision is running out" in page.inner_text("#warning")
    assert len(set(axes_of(page)["b"])) == 100


def test_optimisers_and_their_arguments_as_axes(server, visit):
    page = visit(
        server.address + "#up=momentum&up.range=0_0.8_12&across=learning_rate&across.range=0.01_0.05_12_log&set.b=1.6"
    )
    axes = axes_of(page)
    check_picture(page, ls.basins(ls.sinusoid().start_at(b=1.6), axes, ls.Descent(), refine=True))
    assert act(page, lambda: page.select_option("#shade", "steps")) == "ready"
    page.mouse.move(*spot(page, 0.3, 0.3))
    assert "steps to converge" in page.inner_text("#readout")

    page = visit(server.address + "#up.range=0.1_2_12&across.range=0.6_2_12")
    act(page, lambda: page.select_option("#optimizer", "adam"))
    assert page.get_by_label("b1", exact=True).input_value() == "0.9"
    check_picture(page, ls.basins(ls.sinusoid(), axes_of(page), ls.Descent("adam", 0.01), refine=True))


def test_the_empty_and_failed_states_lead_back(server, visit):
    page = visit(server.address + "#set.learning_rate=1000", "empty")
    assert "No start in this view reaches a minimum" in page.inner_text("#status")
    for fragment, words in {
        "up=nothing": "no parameter or setting 'nothing'",
        "up.range=2_1_50": "range of a is empty",
        "up.range=x_y": "view.up.low",
        "set.learning_rate=fast": "learning_rate",
        "optimizer=constructor": "no optimiser 'constructor'",
        "set.momentum=2": "outside its limits",
    }.items():
        page = visit(f"{server.address}#{fragment}", "failed")
        assert words in page.inner_text("#status")
        assert page.is_disabled("[data-format=png]")
    assert act(page, lambda: page.click("#reset")) == "ready"


def test_a_dragged_slider_and_a_second_tab(server, visit):
    busy, other = visit(server.address), visit(server.address)
    busy.evaluate(
        """() => { const slider = document.querySelector('[aria-label="c slider"]');
        for (slider.value = 0; slider.value < 110; slider.dispatchEvent(new Event("input"))) slider.value++; }"""
    )
    act(other, lambda: other.click("#zoom-in"))
    assert settled(busy) == "ready"
    c = float(busy.get_by_label("c", exact=True).input_value())
    assert c == pytest.approx(np.pi / 10, abs=0.01)
    check_picture(busy, ls.basins(ls.sinusoid().start_at(c=c), WHOLE, DESCENT, refine=True))
    check_picture(other, ls.basins(ls.sinusoid(), axes_of(other), DESCENT, refine=True, scale_over=WHOLE))


def test_markup_in_a_table_stays_text_and_a_stopped_server_is_noticed(visit, tmp_path):
    names = ["<b>x</b>", "<img src=x onerror=alert(1)> & $y$"]
    pd.DataFrame(dict(zip(names, (X, Y), strict=True))).to_csv(tmp_path / "it's.csv", index=False)
    arguments = ["it's.csv", "--x", names[0], *shlex.split("--vary a=0.1:2:20 --vary b=0.6:2:20 --lr 0.01")]
    with explorer(*arguments, folder=tmp_path) as server:
        page = visit(server.address)
        follow(page, 0.3, 0.5)
        assert [page.text_content(f"#run-fit .{letter}title") for letter in "xy"] == names
        assert all(name in page.inner_text("#description") for name in names)
        assert not page.locator("b, img").count()
        assert shlex.split(page.input_value("#command"))[2:5] == arguments[:3]
        assert "&lt;b&gt;x&lt;/b&gt;" in download(page, "svg", tmp_path).read_text()
    page.wait_for_selector("body[data-state=failed]")
    assert "The server has stopped" in page.inner_text("#status")


def test_a_saved_map_whose_problem_is_gone(visit, tmp_path):
    saved = ls.basins(ls.curve("a*sin(b*x + c) + d", X, Y, {"c": 0, "d": 0}), WHOLE, DESCENT)
    ls.save(saved, tmp_path / "map.nc")
    with explorer("map.nc", folder=tmp_path) as server:
        page = visit(server.address)
        check_picture(page, saved)
        assert "--problem" in page.inner_text("#warning")
        xr.testing.assert_identical(ls.load(download(page, "nc", tmp_path)), saved)
        visit(server.address + "#across.range=5_6", "empty")
