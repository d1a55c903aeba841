import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[2] / "experiments" / "benchmark.py"


def test_the_benchmark_finds_that_its_answers_agree():
    table = subprocess.run([sys.executable, BENCHMARK, "--small"], capture_output=True, text=True, check=True).stdout
    assert table.count("| 100.00% |") == 4
