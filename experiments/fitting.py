"""Run the commands of docs/fitting.md as they stand, for its figures and to check the output that it quotes."""

import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory

from output import Output

PAGE = Path(__file__).parents[1] / "docs" / "fitting.md"

output, quoted, printed = Output.from_command_line(__doc__), [], []
with TemporaryDirectory() as folder:
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL):
        if language == "text":
            quoted += [line for line in block.splitlines() if line != "…"]
            continue
        program, *arguments = [sys.executable, "-c", block] if language == "python" else shlex.split(block)
        command = [Path(sysconfig.get_path("scripts"), program), *arguments]
        printed += subprocess.check_output(command, cwd=folder, encoding="utf-8").splitlines()
    for figure in Path(folder).glob("*.png"):
        shutil.copy(figure, output.folder)
output.report(quoted=quoted, printed=printed)
