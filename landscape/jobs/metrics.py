"""The user's further metrics, checked before any work begins."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from landscape.errors import InputError, brief
from landscape.planning.precision import check_integers_fit
from landscape.problems.capture import Captured
from landscape.problems.planes import whole_of
from landscape.problems.problem import Problem
from landscape.problems.programs import shape_in
from landscape.problems.trees import held
from landscape.results.schema import RESERVED_NAMES, further_dimensions
from landscape.sweep.axes import Axes
from landscape.sweep.metrics import Metric

type Function = Callable[[Any, Any], Any]
type GivenMetrics = Mapping[str, Function | tuple[Function, Any]] | None

_NAME = re.compile(r"[^\W\d_]([\w \-]*\w)?")


def checked_metrics(problem: Problem, given: GivenMetrics, axes: Axes, dtype: np.dtype) -> dict[str, Metric]:
    """Those with the same data get one copy of it, and so one pass over it."""
    if not isinstance(given, Mapping | None):
        raise InputError('Metrics are a dict by name, as in {"accuracy": accuracy, "test_loss": (loss, test_data)}.')
    metrics, copies = {}, {id(problem.data): problem.data}
    taken = {name.casefold() for name in (*RESERVED_NAMES, "sighting", *axes.values)}
    for name, item in (given or {}).items():
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise InputError(f"A metric's name is made of letters, digits, spaces, _ and -, and {name!r} is not.")
        if name.casefold() in taken or further_dimensions(name):
            raise InputError(f"A metric cannot be called {name!r}, because the result uses that name.")
        taken.add(name.casefold())
        function, data = item if isinstance(item, tuple | list) and len(item) == 2 else (item, problem.data)
        if not callable(function):
            raise InputError(f"The metric {name} must be a function(params, batch), or a pair of one and its data.")
        if id(data) not in copies:
            copies[id(data)] = held(data, f"the data of {name}")
        metrics[name] = Metric(Captured(function, whole_of(problem).params, copies[id(data)]), copies[id(data)])
        if dtype != np.float64:
            check_integers_fit(metrics[name].data)
        _check_output(name, metrics[name], whole_of(problem).params, dtype)
    return metrics


def _check_output(name: str, metric: Metric, params: Any, dtype: np.dtype) -> None:
    assert metric.function is not None
    try:
        output = shape_in(dtype, metric.function, params, metric.data)
    except Exception as error:
        raise InputError(f"JAX cannot trace the metric {name} in {dtype} ({brief(error)}).") from error
    if getattr(output, "shape", None) != () or output.dtype.kind == "c":
        raise InputError(f"The metric {name} must return one real number, a mean over the rows, and returned {output}.")
