"""Text to expression tree. The text is parsed against an allow-list, and is never run as Python."""

import ast
import keyword
import math
import re
import warnings
from collections.abc import Container

from landscape.errors import InputError
from landscape.formulas.expression import FUNCTIONS, Node, apply, name, number

MAX_CHARACTERS = 2000
MAX_DEPTH = 100

_OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_SYNONYMS = {f"a{base}": f"arc{base}" for base in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")} | {
    "ln": "log",
    "pow": "power",
    "min": "minimum",
    "max": "maximum",
}
# `^` binds as tightly as `**` only if it is replaced before parsing.
_SYMBOLS = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*", "π": "pi", "\n": " "})
_LAMBDA = "lambda__"  # a usual name for a rate, and a keyword to Python


def parse(text: str, paths: Container[str] = ()) -> Node:
    """`paths` are the names from a pytree, such as `layer.w[0]`, that the formula may use.

    >>> parse("-x^2") == parse("-(x**2)")
    True
    """
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The formula has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}.")
    source = re.sub(r"\blambda\b", _LAMBDA, text.translate(_SYMBOLS)).strip()
    try:
        if "#" in source:
            raise SyntaxError("a formula has no comments")
        with warnings.catch_warnings(action="ignore"):
            body = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        cause = getattr(error, "msg", "it cannot be read")
        if reserved := [word for word in re.findall(r"\w+", source) if keyword.iskeyword(word)]:
            cause = f"{reserved[0]!r} cannot be a name"
        raise InputError(
            f"The formula {text!r} is not allowed: {cause}. Write the right-hand side alone, as in a*sin(2*x)."
        ) from None
    try:
        return _convert(body, MAX_DEPTH, paths)
    except InputError as error:
        raise InputError(f"The formula {text!r} is not allowed: {error}") from None


def _convert(node: ast.expr, depth: int, paths: Container[str]) -> Node:
    if not depth:
        raise InputError(f"it is nested over {MAX_DEPTH} deep.")
    match node:
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            tree = number(value if value < 1e308 else math.inf)
        case ast.Name(id="pi"):
            tree = number(math.pi)
        case ast.Name(id=text) if text in FUNCTIONS and text != "power":
            raise InputError(f"{text} is a function. Write {text}(...), or give the parameter another name.")
        case ast.Name(id=text):
            tree = name("lambda" if text == _LAMBDA else text)
        case ast.Attribute() | ast.Subscript() if (path := ast.unparse(node).replace(" ", "")) in paths:
            tree = name(path)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            tree = _convert(operand, depth - 1, paths)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            tree = apply("negative", _convert(operand, depth - 1, paths))
        case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
            tree = apply(_OPERATORS[type(operator)], *(_convert(side, depth - 1, paths) for side in (left, right)))
        case ast.Call(func=ast.Name(id=text), args=arguments, keywords=[]):
            function = _SYNONYMS.get(text, text)
            if function not in FUNCTIONS:
                raise InputError(f"there is no function {text!r}. The functions are {', '.join(sorted(FUNCTIONS))}.")
            if len(arguments) != FUNCTIONS[function].arity:
                raise InputError(f"{text} takes {FUNCTIONS[function].arity} argument(s), not {len(arguments)}.")
            tree = apply(function, *(_convert(argument, depth - 1, paths) for argument in arguments))
        case _:
            raise InputError(
                f"it contains {ast.unparse(node)}. Use numbers, names, + - * / ^, and functions such as sin(x)."
            )
    if tree.operation == "number" and not math.isfinite(tree.value):
        raise InputError(f"{ast.unparse(node)} is not a finite number.")
    return tree
