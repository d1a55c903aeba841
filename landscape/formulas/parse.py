"""Text to expression tree. The text is parsed against an allow-list, and is never run as Python."""

import ast
import cmath
import keyword
import math
import re
import warnings
from collections.abc import Container
from dataclasses import dataclass, field
from functools import partial, reduce

from landscape.errors import InputError, listing
from landscape.formulas.complex_pairs import ON_PAIRS
from landscape.formulas.expression import FUNCTIONS, Node, apply, label_column, name, number

MAX_CHARACTERS = 2000
MAX_DEPTH = 100
MAX_NODES = 5000  # with each named part written out, which can double them again and again

_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_OPERATORS |= {ast.BitAnd: "multiply", ast.BitOr: "maximum"}
_SYNONYMS = {f"a{base}": f"arc{base}" for base in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")} | {
    "ln": "log",
    "pow": "power",
    "min": "minimum",
    "max": "maximum",
}
_ALSO_NAMES = ("power", "gamma", "angle", "real", "imag", "conj", "voigt", "where")  # unless they are called
# `^` binds as tightly as `**` only if it is replaced before parsing.
_SYMBOLS = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "π": "pi", "\n": " ", "≤": "<=", "≥": ">="})
_LAMBDA = "lambda__"  # a usual name for a rate, and a keyword to Python
_PART = re.compile(r"\s*([^\W\d]\w*)\s*=(?!=)(.*)", re.DOTALL)
_HOW = "Write the right-hand side alone, as in a*sin(2*x), after any named parts, as in u = (x-c)/w; a/(1+u^2)."


def parse(text: str, paths: Container[str] | None = None) -> Node:
    """`paths` are the names from a pytree, such as `layer.w[0]`, that a penalty may use. A model has none.

    >>> parse("-x^2") == parse("-(x**2)") == parse("u = x^2; -u")
    True
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    *parts, whole = re.sub(r"\blambda\b", _LAMBDA, text.translate(_SYMBOLS)).strip().removesuffix(";").split(";")
    reader = _Reader(paths)
    try:
        for part in parts:
            reader.define(part)
        tree = reader.read(whole)
        if unused := [key for key in reader.parts if key not in reader.used]:
            raise InputError(f"the part {listing(unused)} is never used.")
    except InputError as error:
        raise InputError(f"The formula {text!r} is not allowed: {error}") from None
    return tree


@dataclass
class _Reader:
    paths: Container[str] | None
    parts: dict[str, Node] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    def define(self, text: str) -> None:
        if not (part := _PART.fullmatch(text)):
            raise InputError(f"{text.strip()!r} stands before a semicolon, and names no part. {_HOW}")
        tree, key = self.read(part[2]), part[1]
        if key in (*self.parts, *self.used, "x", "pi"):
            raise InputError(f"{key} already has a meaning, so a part cannot be given that name.")
        self.parts[key] = tree

    def read(self, source: str) -> Node:
        try:
            if "#" in source:
                raise SyntaxError("a formula has no comments")
            with warnings.catch_warnings(action="ignore"):
                body = ast.parse(source.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", "it cannot be read")
            if reserved := [word for word in re.findall(r"\w+", source) if keyword.iskeyword(word)]:
                cause = f"{reserved[0]!r} cannot be a name"
            raise InputError(f"{cause}. {_HOW}") from None
        if _depth_of(body) > MAX_DEPTH:
            raise InputError(f"it is nested over {MAX_DEPTH} deep.")
        return self._converted(body)

    def _converted(self, node: ast.expr) -> Node:
        match node:
            case ast.Constant(value=int() | float() | complex() as value) if not isinstance(value, bool):
                tree = number(value if abs(value) < 1e308 else math.inf)
            case ast.Name(id=text):
                tree = self._named(text)
            case ast.Attribute() | ast.Subscript() if (path := ast.unparse(node).replace(" ", "")) in (
                self.paths or ()
            ):
                tree = name(path)
            case ast.Subscript(value=ast.Name(id=text), slice=ast.Name(id=column)) if self.paths is None:
                if text in self.parts or (member := self._named(text)).operation != "name":
                    raise InputError(f"{text} is no parameter, so it cannot have a value for each {column}.")
                tree = Node("pick", (name(label_column(column)), member))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                tree = self._converted(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                tree = _applied("negative", self._converted(operand))
            case ast.BinOp(op=ast.BitAnd() | ast.BitOr()) | ast.BoolOp() if not _is_condition(node):
                raise InputError(f"{ast.unparse(node)} must join comparisons, as in (x > a) & (x < b).")
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                tree = _applied(_OPERATORS[type(operator)], self._converted(left), self._converted(right))
            case ast.BoolOp(op=joint, values=values):
                join = partial(_applied, "multiply" if isinstance(joint, ast.And) else "maximum")
                tree = reduce(join, map(self._converted, values))
            case ast.Compare(left=left, ops=tests, comparators=others):
                sides = list(map(self._converted, [left, *others]))
                tree = reduce(partial(_applied, "multiply"), map(_compared, tests, sides[:-1], sides[1:], strict=True))
            case ast.Call(func=ast.Name(id=text), args=arguments, keywords=[]):
                tree = _applied(_function(text, len(arguments)), *map(self._converted, arguments))
            case _:
                raise InputError(
                    f"it contains {ast.unparse(node)}. Use numbers, names, + - * / ^, and functions such as sin(x)."
                )
        if tree.operation == "number" and not cmath.isfinite(tree.value):
            raise InputError(f"{ast.unparse(node)} is not a finite number.")
        return tree

    def _named(self, text: str) -> Node:
        self.used.add(text)
        if text in self.parts:
            return self.parts[text]
        if text in FUNCTIONS and text not in _ALSO_NAMES:
            raise InputError(f"{text} is a function. Write {text}(...), or give the parameter another name.")
        return number(math.pi) if text == "pi" else name("lambda" if text == _LAMBDA else text)


def _depth_of(body: ast.expr) -> int:
    depth, level = 0, [body]
    while level:
        depth, level = depth + 1, [c for node in level for c in ast.iter_child_nodes(node) if isinstance(c, ast.expr)]
    return depth


def _is_condition(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitAnd | ast.BitOr):
        return _is_condition(node.left) and _is_condition(node.right)
    return all(map(_is_condition, node.values)) if isinstance(node, ast.BoolOp) else isinstance(node, ast.Compare)


def _function(text: str, arguments: int) -> str:
    if (function := _SYNONYMS.get(text, text)) not in FUNCTIONS:
        raise InputError(f"there is no function {text!r}. The functions are {', '.join(sorted(FUNCTIONS))}.")
    if arguments != FUNCTIONS[function].arity:
        raise InputError(f"{text} takes {FUNCTIONS[function].arity} argument(s), not {arguments}.")
    return function


def _compared(test: ast.cmpop, left: Node, right: Node) -> Node:
    """As a test of their difference, in which a threshold is an offset like any other."""
    if left.is_complex or right.is_complex:
        raise InputError("complex numbers cannot be compared.")
    match test:
        case ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE():
            sides = (left, right) if isinstance(test, ast.Gt | ast.GtE) else (right, left)
            operation = "is_positive" if isinstance(test, ast.Gt | ast.Lt) else "is_not_negative"
            return _applied(operation, _applied("subtract", *sides))
        case ast.Eq() | ast.NotEq():
            same = _applied("is_zero", _applied("subtract", left, right))
            return same if isinstance(test, ast.Eq) else _applied("is_zero", same)
    raise InputError("the comparisons are <, <=, >, >=, == and !=.")


def _applied(operation: str, *arguments: Node) -> Node:
    if sum(argument.size for argument in arguments) >= MAX_NODES:
        raise InputError(f"with its parts written out, it has over {MAX_NODES:,} terms.")
    if max(argument.depth for argument in arguments) >= MAX_DEPTH:
        raise InputError(f"it is nested over {MAX_DEPTH} deep.")
    must_be_real = arguments[:1] if operation == "where" else () if operation in ON_PAIRS else arguments
    if any(argument.is_complex for argument in must_be_real):
        raise InputError(f"{operation} cannot take a complex number there.")
    return apply(operation, *arguments)
