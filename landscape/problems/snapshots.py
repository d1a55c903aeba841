"""Copies of a user's function that later changes to its globals, its closure or its arrays do not reach."""

import copy
import inspect
import operator
import site
import sys
import sysconfig
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np


def is_library(file: str) -> bool:
    """Whether a source file is installed or is ours, and so is not the user's own."""
    return file.startswith(_library_folders(tuple(sys.path)))


@lru_cache(maxsize=4)
def _library_folders(path: tuple[str, ...]) -> tuple[str, ...]:
    # A cluster's environment modules put libraries on PYTHONPATH, each in a folder of its own.
    further = (Path(folder).absolute() for folder in path if any(Path(folder).glob("*.dist-info/RECORD")))
    folders: tuple[str | Path, ...]
    folders = (sysconfig.get_path("stdlib"), *site.getsitepackages(), *further, Path(__file__).parents[1])
    return tuple(str(Path(folder, "_"))[:-1] for folder in folders)


def snapshot(function: Callable[..., Any]) -> Callable[..., Any]:
    """With its own copy of all that it reads by name. Modules, classes and libraries' objects are shared."""
    return _copied(function, {})


def _copied(item: Any, seen: dict[int, tuple[Any, Any]]) -> Any:
    if id(item) in seen:
        return seen[id(item)][1]
    seen[id(item)] = item, item  # a cycle ends at the original
    inner = partial(_copied, seen=seen)
    twin: Any
    if isinstance(item, np.ndarray):
        twin = item if isinstance(item, np.memmap) else item.copy()
    elif isinstance(item, jax.stages.Wrapped):  # a jitted function would keep its old traces
        twin = _unjitted(item, inner)
    elif isinstance(item, FunctionType):
        twin = item if is_library(item.__code__.co_filename) else _copied_function(item, seen)
    elif isinstance(item, MethodType):
        twin = MethodType(inner(item.__func__), inner(item.__self__))
    elif type(item) is partial:
        twin = partial(inner(item.func), *inner(item.args), **inner(item.keywords))
    elif type(item) is list:  # one that holds no array and no function may be a callback's log, and must stay shared
        twin = item if all(map(operator.is_, copies := list(map(inner, item)), item, strict=True)) else copies
    elif type(item) is dict:  # flattening would sort its keys
        twin = {key: inner(value) for key, value in item.items()}
    elif not jax.tree_util.all_leaves([item]):
        twin = jax.tree.map(inner, item, is_leaf=lambda node: node is not item)
    elif _is_users_object(item):
        twin = copy.copy(item)
        vars(twin).update(inner(vars(item)))
    else:
        twin = item
    seen[id(item)] = item, twin
    return twin


def _unjitted(item: Any, inner: Callable[[Any], Any]) -> Any:
    plain = inspect.unwrap(item, stop=lambda wrapped: not isinstance(wrapped, jax.stages.Wrapped))
    return item if isinstance(plain, FunctionType) and is_library(plain.__code__.co_filename) else inner(plain)


def _is_users_object(item: Any) -> bool:
    module = sys.modules.get(type(item).__module__)
    is_own = type(item).__module__ == "__main__" or not is_library(getattr(module, "__file__", None) or __file__)
    is_plain = type(item).__reduce_ex__ is object.__reduce_ex__ and not isinstance(item, type)
    return is_own and is_plain and hasattr(item, "__dict__")


def _copied_function(function: FunctionType, seen: dict[int, tuple[Any, Any]]) -> FunctionType:
    cells, names = tuple(CellType() for _ in function.__closure__ or ()), _names_in(function.__code__)
    scope = {name: value for name, value in function.__globals__.items() if name.startswith("__")}
    twin = FunctionType(function.__code__, scope, function.__name__, _copied(function.__defaults__, seen), cells)
    seen[id(function)] = function, twin
    twin.__kwdefaults__ = _copied(function.__kwdefaults__, seen)
    vars(twin).update(vars(function))
    scope |= {name: _copied(function.__globals__[name], seen) for name in names & function.__globals__.keys()}
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        if original != CellType():  # a name that has no value yet
            cell.cell_contents = _copied(original.cell_contents, seen)
    return twin


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(item) for item in code.co_consts if isinstance(item, CodeType)))
