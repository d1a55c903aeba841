"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import inspect
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import numpy as np
import pytest

import landscape as ls
from landscape.jobs.atlas import Chart
from landscape.planning.plan import make_plan
from landscape.planning.run_spec import specify_runs
from landscape.problems.planes import Slice
from landscape.sweep.axes import as_axes

PACKAGE = Path(ls.__file__).parent
SOURCES = {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


def test_no_files_import_each_other_in_a_cycle():
    graph = grimp.build_graph("landscape", cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(SOURCES)


@pytest.mark.parametrize(
    ("question", "home"),
    [
        (
            r"GRADIENT_DESCENT|ADAPTIVE\b|LINE_SEARCH|LEAST_SQUARES|is optax\.|LMState",
            ("optimisers/", "planning/behaviour.py"),
        ),
        (r"WholeBatch|SpectralTables", ("kernels/",)),
        (r"XlaCpu|XlaAccelerator|NATIVE|on_cpu\(|compiler_options", ("backends/", "runtime.py")),
        (r'attrs\["kind"\]|kind_of\(\w+\) (is|==|in) ', ("results/kinds.py",)),
    ],
    ids=["optimiser", "form", "back end", "kind"],
)
def test_only_its_own_part_asks_which_member_of_a_seam_it_has(question, home):
    asking = {name for name, text in SOURCES.items() if re.search(question, text)}
    assert asking
    assert not {name for name in asking if not name.startswith(home)}


def test_flags_are_quoted_only_to_users_of_the_command_line():
    def flags_in(node):
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "worded":
            return flags_in(node.args[0])
        own = (
            re.findall(r"--[a-z]+", node.value)
            if isinstance(node, ast.Constant) and isinstance(node.value, str)
            else []
        )
        return own + [flag for child in ast.iter_child_nodes(node) for flag in flags_in(child)]

    only_printed_by_commands = ("cli/", "explorer/", "results/reports.py", "__init__.py")
    library = {name: text for name, text in SOURCES.items() if not name.startswith(only_printed_by_commands)}
    assert {name: flags for name, text in library.items() if (flags := flags_in(ast.parse(text)))} == {}


PUBLIC = {name: getattr(ls, name) for name in ls.__all__ if name not in ("InputError", "Outcome", "Status")}
PUBLIC |= {
    name: getattr(ls.Problem, name) for name in ("start_at", "with_params", "freeze", "fix", "bound", "with_penalty")
}
PUBLIC |= {"chart": ls.Atlas.chart, "follow": Chart.follow, "params_at": Slice.params_at}


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_docstring_has_each_argument_the_result_and_an_example(name):
    item = PUBLIC[name]
    text, undescribed = (
        inspect.getdoc(item),
        {"captured", "unset", "constants", "penalty"} if item is ls.Problem else set(),
    )
    described = {
        word
        for line in re.findall(r"^    ([*\w]+(?:, [*\w]+)*):", text, re.MULTILINE)
        for word in re.findall(r"\w+", line)
    }
    assert described == set(inspect.signature(item).parameters) - undescribed - {"self"}
    assert inspect.isclass(item) or "Returns:" in text
    assert ">>>" in text


def test_reading_a_plan_compiles_and_runs_nothing(monkeypatch):
    plan = make_plan(specify_runs(ls.sinusoid(), as_axes({"b": [0.9, 1.2]}), ls.Descent()))
    monkeypatch.setattr("landscape.backends.xla._jitted", lambda *_: pytest.fail("a kernel was run"))
    monkeypatch.setattr("landscape.backends.native.backend._compiled", lambda *_: pytest.fail("a kernel was run"))
    values = {name: getattr(plan, name) for name in dir(plan) if not name.startswith("_")}
    assert (values["descender"].dtype, values["tile"]) == (np.float32, 1024)


def test_no_folder_has_over_twenty_modules():
    folders = [name.rpartition("/")[0] for name in SOURCES if not name.endswith("__init__.py")]
    assert max(map(folders.count, folders)) <= 20
