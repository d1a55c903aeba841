"""Each experiment, at a small size, must still show what the docs say that it shows."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import SINUSOID_MINIMA, Y

ROOT = Path(__file__).parents[2]
PAGES = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))


@pytest.fixture
def found(request, tmp_path):
    name = request.node.name.removeprefix("test_")
    script = ROOT / "experiments" / f"{name}.py"
    subprocess.run(
        [sys.executable, "-W", "error", "-W", "ignore:Error reading persistent", script, "--small", "--out", tmp_path],
        check=True,
    )
    for figure in [*tmp_path.glob("*.png"), *tmp_path.glob("*.gif")]:
        assert f"(figures/{figure.name})" in PAGES
        with Image.open(figure) as image:
            assert np.asarray(image.convert("L")).std() > 8
            assert figure.suffix == ".png" or image.n_frames > 3
    return json.loads((tmp_path / f"{name}.json").read_text())


def test_loss_surface(found):
    assert found["band_where_amplitude_is_over_a_quarter"] == pytest.approx([0.74, 1.25], abs=0.02)
    assert found["largest_amplitude_outside_band"] == pytest.approx(SINUSOID_MINIMA[1, 0], abs=2e-3)
    assert found["profile_minima"] == pytest.approx(np.sort(SINUSOID_MINIMA[:7, 1]), abs=0.011)
    assert found["loss_with_no_amplitude"] == pytest.approx(np.mean(Y**2))
    assert found["loss_at_a_1_b_2"] > 2 * found["loss_with_no_amplitude"]


def test_tangle(found):
    maps = {(row["rate"], row["momentum"]): row for row in found["maps"]}
    calm, between, wild = maps[0.01, 0], maps[0.01, 0.95], maps[0.04, 0.95]
    assert calm["exponent"] > 0.85 > between["exponent"] > wild["exponent"] + 0.1
    assert calm["entropy"] < between["entropy"] < wild["entropy"]
    assert wild["boundary_entropy"] > 1
    assert calm["margin"] == pytest.approx(0.4727, abs=0.05)
    assert wild["margin"] < 0.7 * calm["margin"]
    smooth, tangled = found["zooms"]["smooth"][-1], found["zooms"]["tangled"][-1]
    assert smooth["zoom"] > 300
    assert smooth["exponent"] == pytest.approx(1, abs=0.05)
    assert tangled["exponent"] < 0.6


def test_six_starts(found):
    *held, lost = found["runs"]
    assert [run["minimum_b"] for run in held] == pytest.approx([4.99696, 1.800411, 1.800411, 1, 1], abs=1e-5)
    assert (lost["start"], lost["status"]) == (0.5, "runaway")


def test_cut_off(found):
    assert found["edges"] == pytest.approx([0.53216, 1.47272], abs=1e-5)
    assert found["ridge"] == pytest.approx(1.47297, abs=2e-5)
    assert found["share_with_batches_of_5"]["1.4600"] == 1
    assert found["share_with_batches_of_5"]["1.4700"] == pytest.approx(0.894, abs=0.12)
    single, five = (high - low for low, _, high in found["bands_5_50_95"]["upper"])
    assert single > 4 * five > 0
    assert found["by_momentum"]["0.9"] == pytest.approx(found["edges"], abs=4e-5)
    assert np.ptp(found["by_amplitude"]["0.1"]) < 0.9 * np.ptp(found["by_amplitude"]["2"])
    assert np.ptp(found["by_span"]["40"]) == pytest.approx(np.ptp(found["by_span"]["20"]) / 2, rel=0.05)
    rates, good = np.array(found["rates"]), np.array(found["good_starts_that_fit"])
    assert good[rates < 0.004].min() == 1
    assert good[rates > 0.053].max() == 0
    assert max(found["bad_starts_that_fit"]) == 0


def test_passes(found):
    saddles, dips = found["saddles"], found["dips"]
    assert saddles["b"] == pytest.approx(dips["b"][: len(saddles["b"])], abs=1e-3)
    assert 0 < min(saddles["under_the_flat_line"]) < max(saddles["under_the_flat_line"]) < 5e-5
    assert found["barrier"] == pytest.approx(0.00632, abs=1e-5)
    assert found["highest_on_a_line"] > 0.7
    assert found["noise_in_b"]["well"] > 10 * found["noise_in_b"]["pass"]
    assert found["minibatches"]["5"]["left"] == [0, 0]
    cool, hot = found["added_noise"]["left"]
    assert cool < 0.1 < 0.9 < hot


def test_folds(found):
    folds, best = found["folds"], found["share_of_the_best"]["share"]
    assert folds["w"][-2:] == pytest.approx([0.0195580, 0.0776566], abs=1e-7)
    assert folds["b_with_no_penalty"][-2:] == pytest.approx(SINUSOID_MINIMA[[3, 2], 1], abs=1e-6)
    assert best[-1] > 2 * best[0]
    assert found["changes_from_b_2"]["w"][-1] == pytest.approx(0.07526, abs=1e-3)


def test_reward(found):
    amplitude, frequency = np.array(found["amplitude"]), np.array(found["frequency"])
    np.testing.assert_allclose(amplitude[:, 0], [1.10484, 1.52438, 2.04917, 3.09945], atol=1e-4)
    assert (np.abs(frequency - [1, 1.8, 5]) < 0.08).all()
    assert (np.diff(found["data_loss"], axis=0) > 0).all()
    assert found["shaken"]["moved_over_half"] > 0.5
    penalty = found["frequency_penalty"]
    assert penalty["high_starts_rescued"] == [0, 0, 1, 1, 1]
    assert penalty["bias_of_b"][2] == pytest.approx(2 * penalty["w"][2] / 38, rel=0.05)


def test_batch_size(found):
    assert np.abs(found["standard_errors_from_it"]).max() < 3
    assert found["variance_over_predicted"][1] == pytest.approx(1, abs=0.25)
    best = found["best"]
    assert best["batch_size"] == [1, 32, 1000]
    assert best["steps"][0] > best["steps"][1] > best["steps"][2]
    assert 3 * max(best["gradients"][:2]) < best["gradients"][2]


def test_noise(found):
    assert found["full_batch_ends_as"] == ["minimum", "saddle", "saddle"]
    shallow, saddle, symmetric = found["escapes"].values()
    for noisy, full in (shallow["left"], saddle["left"]):
        assert (noisy[0], noisy[-1], max(full)) == (0, 1, 0)
    assert np.max(shallow["ended_at_the_best_fit"]) < 0.1 < 0.9 < saddle["ended_at_the_best_fit"][0][-1]
    assert np.max(symmetric["left"]) == 0
    low, high, decaying = found["settling"].values()
    assert 5 * decaying["steps_to_halve_the_loss"] < (low["steps_to_halve_the_loss"] or np.inf)
    assert 1000 * decaying["median_final_excess"] < high["median_final_excess"]


def test_momentum(found):
    for name in ("heavy ball", "Nesterov"):
        assert 2 * found["steps"][name] < found["steps"]["plain"]
        assert 3 * found["zigzag_in_steps_10_to_30"][name] < found["zigzag_in_steps_10_to_30"]["plain"]
        assert found["edge_in_cells_from_theory"][name] < 1
    assert (
        found["overshoot_along_the_valley"]["heavy ball"]
        < 0.01
        < 2
        < found["overshoot_along_the_valley"]["momentum 0.95"]
    )
    assert found["wild_outcomes"]["Nesterov at the plain rate"] == "diverged"
    assert np.ptp([row["share"] for row in found["sinusoid"].values()]) < 0.02


def test_tuning(found):
    failed = {(row["learning_rate"], row["momentum"]) for row in found["table"] if not row["share"]}
    assert failed == {(0.1, 0.8), (0.1, 0.9), (0.1, 0.99)}
    assert found["dense_best"]["steps"] < min(row["steps"] for row in found["table"] if row["share"]) / 2
    assert found["search"]["beats_the_table"] > 0.5
    assert found["dense_sharpness"]["best"] > 10 * found["dense_sharpness"]["sharpest_of_the_rest"]
    wells = found["wells"]
    assert wells["loss"][0] < wells["loss"][1]
    assert wells["sharpness"][0] > 30 * wells["sharpness"][1]
    assert wells["lowest_rate_that_ends_in_the_wide_well"][0] > wells["limit_of_the_sharp_well"][0]


def test_fitting(found):
    def wording(lines):
        return {" ".join(re.sub(r"-?\d[\d.,]*", "#", line).split()) for line in lines}

    assert wording(found["quoted"]) <= wording(found["printed"])
    for fact in ("period 6.84 days", "--set b=8.8", " 8.8496", " 0.70999", " 2.4449", " 0.4152", " 8.74"):
        assert fact in "".join(found["quoted"])
        assert fact in "".join(found["printed"])


def test_views(found):
    assert found["barrier"]["height"] > 0.1
    assert sum(found["variance"]) > 0.9
    assert found["outcome_at_the_centre"] == 0 < found["outcomes"]["trained"] < found["outcomes"]["stalled"]


def test_generalisation(found):
    assert found["correlations"]["last"]["loss"]["low"] > 0.5
    assert found["correlations"]["last"]["test_error"]["rho"] < 0
    errors = {
        momentum: [row["test_error"] for row in found["matched"] if row["momentum"] == momentum]
        for momentum in (0.5, 0.97)
    }
    assert min(errors[0.97]) > max(errors[0.5])


def test_trainability(found):
    whole, *_, closest = found["roughest"]
    assert closest["zoom"] > 200
    assert 1 < whole["dimension"] < 1.6 < closest["dimension"] < 2.05


def test_the_docs_have_their_figures_and_stay_small():
    figures = list((ROOT / "docs" / "figures").iterdir())
    assert {path.name for path in figures} == set(re.findall(r"\(figures/(.+?)\)", PAGES))
    assert sum(path.stat().st_size for path in [*figures, *(ROOT / "docs").glob("*.png")]) < 8e6


def test_audit(found):
    totals = found["totals"]
    assert set(totals) == {"sgd", "momentum", "Adam", "RMSprop", "minibatches", "L-BFGS", "lm"}
    assert all(tally["claims"] > 0 for tally in totals.values())
    assert not any(tally["contradicted"] for name, tally in totals.items() if name != "minibatches")
    unresolved, at_rest = (sum(tally[key] for tally in totals.values()) for key in ("unresolved", "at rest"))
    assert unresolved < 0.05 * at_rest
