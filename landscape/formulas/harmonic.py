"""Formulas that are one sinusoid and a constant, however they are written."""

from dataclasses import dataclass
from functools import cache

from landscape.formulas.expression import Node, name
from landscape.formulas.waves import ZERO, degree, is_plain, linear_parts

_PLACES = {"sin": "the sine", "cos": "the cosine"}


@dataclass(frozen=True)
class Harmonic:
    """`sine·sin(θ) + cosine·cos(θ) + offset`, with `θ = omega·x + phase`. Each part is a formula with no x in it."""

    sine: Node
    cosine: Node
    offset: Node
    omega: Node
    phase: Node


@cache
def as_harmonic(tree: Node) -> Harmonic | None:
    if not is_plain(tree):
        return None
    calls = {node for node in tree.walk() if node.operation in _PLACES and "x" in node.names()}
    angles = {call.arguments[0] for call in calls}
    if len(angles) != 1 or degree(angle := angles.pop(), "x") != 1:
        return None
    for call in calls:
        tree = tree.replace(call, name(_PLACES[call.operation]))
    if "x" in tree.names() or degree(tree, *_PLACES.values()) != 1:
        return None
    sine, rest = linear_parts(tree, _PLACES["sin"])
    cosine, offset = linear_parts(rest, _PLACES["cos"])
    return None if sine == cosine == ZERO else Harmonic(sine, cosine, offset, *linear_parts(angle, "x"))
