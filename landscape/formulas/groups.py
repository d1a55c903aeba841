"""A parameter for each value of a column, as in `a[run]`."""

import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from landscape.errors import InputError, listing
from landscape.formulas.expression import Node, column_of, name

MAX_GROUPS = 50  # the work on each row grows with their square


def coded(values: Any, column: str, rows: int | None = None) -> tuple[np.ndarray, list[str]]:
    """Each row's group, and the groups' labels: numbers in ascending order, or else text in that of the alphabet."""
    given = np.asarray(values, object)
    if given.ndim != 1 or len(given) != (rows or len(given)):
        raise InputError(f"{column} needs one value for each point, and has shape {given.shape}.")
    if (missing := pd.isna(given)).any():
        raise InputError(f"{column}[{missing.argmax()}] is missing. Remove that point.")
    codes, distinct = pd.factorize(given)
    texts = pd.Series([" ".join(unicodedata.normalize("NFKC", str(value)).split()) for value in distinct], dtype=object)
    numbers = pd.to_numeric(texts, errors="coerce")
    keys = numbers if np.isfinite(numbers).all() else texts
    if keys is texts:
        _check_spellings(texts.unique().tolist(), column)
    labels, order = np.unique(keys.to_numpy(), return_inverse=True)
    return order[codes], [str(label).removesuffix(".0") if keys is numbers else label for label in labels.tolist()]


def _check_spellings(labels: list[str], column: str) -> None:
    """A slip in one row would make a group of its own. Symbols such as m and M do differ by their case."""
    seen: dict[str, str] = {}
    for label in labels:
        if any(unicodedata.category(character) == "Cc" for character in label):
            raise InputError(f"The value {label!r} of {column} holds a control character. Remove it.")
        if (other := seen.setdefault(label.casefold().rstrip(".,;") if len(label) > 2 else label, label)) != label:
            raise InputError(f"{column} has both {other!r} and {label!r}. Spell them alike, or give one another name.")


def member(parameter: str, label: str) -> str:
    """A file can have no slash in a name."""
    return f"{parameter}[{label.replace('/', '.')}]"


def picks(tree: Node | None) -> list[Node]:
    """Each has a column of groups as its first argument, and then a parameter for each group."""
    return [node for node in dict.fromkeys(tree.walk() if tree else ()) if node.operation == "pick"]


def expanded(tree: Node, labels: Mapping[str, Sequence[str]]) -> Node:
    """The parsed tree, with a parameter for each label of each column of groups."""
    uses, nodes = tree.names(), list(tree.walk())
    for pick in picks(tree):
        column, parameter = (argument.value for argument in pick.arguments)
        if nodes.count(pick) != uses.count(parameter):
            raise InputError(
                f"The formula has {parameter}[{column_of(column)}], so it cannot use {parameter} otherwise."
            )
        if len(labels[column]) > MAX_GROUPS:
            raise InputError(
                f"There are too many groups: {column_of(column)} has {len(labels[column]):,} values, and the limit is "
                f"{MAX_GROUPS}. If they share no parameter, fit each as a series of its own."
            )
        members = [member(parameter, label) for label in labels[column]]
        if len(set(members)) < len(members):
            raise InputError(f"Some values of {column_of(column)} differ only by a slash: {listing(labels[column])}.")
        tree = tree.replace(pick, Node("pick", (name(column), *map(name, members))))
    return tree


def members_of(pick: Node) -> list[str]:
    return [argument.value for argument in pick.arguments[1:]]


def labels_of(pick: Node) -> list[str]:
    return [text.partition("[")[2][:-1] for text in members_of(pick)]


def tied(tree: Node) -> Node:
    """With each group's parameters replaced by those of the first."""
    for pick in picks(tree):
        tree = tree.replace(pick, pick.arguments[1])
    return tree


def first_members(tree: Node | None) -> dict[str, str]:
    """For each group's parameter, that which stands for it once they are `tied`."""
    return {text: members_of(pick)[0] for pick in picks(tree) for text in members_of(pick)}
