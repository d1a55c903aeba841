import numpy as np
import pytest

import landscape as ls
from landscape.fitting.frequencies import Scan, scannable_waves
from landscape.formulas.magnitudes import magnitudes
from landscape.problems.curves import structure_of


def scan_of(problem):
    return Scan.of(problem, scannable_waves(problem)[0]).without_aliases(problem.vector)


def test_the_periodogram_is_linear_least_squares():
    rng = np.random.default_rng(0)
    t, y, sigma = np.sort(rng.uniform(0, 50, 60)), rng.normal(size=60), rng.uniform(0.5, 2, 60)
    problem = ls.curve("a*cos(2*pi*x/P + c) + k + m*x", t + 1e5, y + t, sigma=sigma)
    scan = scan_of(problem)
    found = scan.misfits(problem.vector)
    for place in rng.integers(5, scan.count, 30):
        angle = 2 * np.pi * t / scan.values(place)
        design = np.column_stack([np.sin(angle), np.cos(angle), t**0, t]) / sigma[:, None]
        assert found[place] == pytest.approx(np.linalg.lstsq(design, (y + t) / sigma)[1][0], rel=1e-5)


def test_even_points_stop_at_nyquist_and_uneven_ones_do_not():
    rng = np.random.default_rng(0)
    gapped, uneven = np.sort(rng.choice(200, 150, replace=False)) * 0.5, rng.uniform(0, 100, 150)
    jittered = np.arange(150) + 0.02 * rng.normal(size=150)
    noise = 0.5 * rng.normal(size=150)
    assert scan_of(ls.sinusoid(gapped, noise)).span[1] == pytest.approx(2 * np.pi)
    assert scan_of(ls.sinusoid(uneven, noise)).span[1] > 25 * np.pi * 1.5
    assert scan_of(ls.sinusoid(jittered, np.sin(7 * jittered) + noise)).span[1] == pytest.approx(np.pi, rel=0.01)
    assert scan_of(ls.sinusoid(jittered, np.sin(7 * jittered))).span[1] > 7


def test_magnitudes_follow_the_units_of_the_data():
    x, formula = np.linspace(1000, 1010, 20), "h*exp(-(x - p)^2/w^2) + s*x"
    plain, scaled = (
        magnitudes(structure_of(ls.curve(formula, x * u, v * np.sin(x)))) for u, v in [(1, 1), (1e-6, 1e3)]
    )
    assert {name: scaled[name] / plain[name] for name in plain} == pytest.approx(
        {"h": 1e3, "p": 1e-6, "w": 1e-6, "s": 1e9}
    )
    assert 1 < plain["w"] < 10
