import os
import subprocess
import sys
from pathlib import Path

import pytest
from browser import CHROMIUM, NO_CHROMIUM

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


@pytest.mark.parametrize(
    ("name", "words", "count"),
    [
        ("benchmark", "×**", 9),
        ("own_models", "×**", 2),
        ("transition_states", "×**", 1),
        ("accelerator", "every label is the CPU's", 1),
        ("many_series", "×**", 2),
        ("growth", " GB |", 1),
        ("scaling", "are equal", 2),
        ("slicing", "×**", 4),
        ("shortcuts", "labels agree", 3),
        pytest.param("responsiveness", "after a zoom", 2, marks=pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)),
    ],
)
def test_the_benchmarks_run_and_their_answers_agree(name, words, count, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(EXPERIMENTS), prepend=os.pathsep)
    command = [sys.executable, EXPERIMENTS / "benchmarks" / f"{name}.py", "--small"]
    printed = subprocess.check_output(command, encoding="utf-8")
    assert printed.count(words) == count
