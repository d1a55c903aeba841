import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "experiments" / "nist.py"


def test_some_of_the_hardest_problems(data_folder):
    command = [sys.executable, SCRIPT, data_folder / "nist", "--only", "MGH10", "Nelson", "Lanczos1", "Bennett5"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    solved = [int(count) for count in next(line for line in lines if line.startswith("solved")).split()[1:]]
    scipy, lm, searches = solved[:2], solved[3:5], solved[5:]
    assert searches == [4, 4, 4]
    assert all(ours >= theirs for ours, theirs in zip(lm, scipy, strict=True))
    assert float(next(line for line in lines if line.startswith("median")).split()[-1]) < 1e-2
