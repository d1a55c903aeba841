"""The text of one LLVM function, an instruction at a time. A value is a scalar, or a vector of `width` lanes."""

import struct
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from landscape.backends.native.graph import BOOL, INDEX, TESTS

# For floats, signed integers, and unsigned ones or flags. "@" marks an intrinsic.
INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", "sdiv", "udiv"),
    "rem": ("", "srem", "urem"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
    "max": ("@maximum", "@smax", "@umax"),
    "min": ("@minimum", "@smin", "@umin"),
    "abs": ("@fabs", "", ""),
    "neg": ("fneg", "", ""),
    **{name: ("", name, name) for name in ("and", "or", "xor", "shl", "lshr", "ashr")},
    **{name: (f"@{name}", "", "") for name in ("sqrt", "floor", "ceil", "roundeven", "fma", "copysign")},
}
_ELEMENTS = {BOOL: "i1", np.dtype(np.float32): "float", np.dtype(np.float64): "double"}
_ELEMENTS |= {np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)}
_BYTE = np.dtype(np.uint8)  # a flag, in memory


class Value(NamedTuple):
    name: str
    dtype: np.dtype
    is_wide: bool


class OpenLoop(NamedTuple):
    label: str
    first_line: int
    variables: list[Value]


class Builder:
    def __init__(self, width: int) -> None:
        self.width, self.lines, self.declared = width, list[str](), dict[str, str]()
        self._numbers, self._block = count(), "entry"

    def _type(self, dtype: np.dtype, is_wide: bool) -> str:
        return f"<{self.width} x {_ELEMENTS[dtype]}>" if is_wide else _ELEMENTS[dtype]

    def _typed(self, value: Value) -> str:
        return f"{self._type(value.dtype, value.is_wide)} {value.name}"

    def _let(self, text: str, dtype: np.dtype = _BYTE, is_wide: bool = False) -> Value:
        self.lines.append(f"{(name := f'%v{next(self._numbers)}')} = {text}")
        return Value(name, dtype, is_wide)

    def constant(self, number: Any, dtype: np.dtype, is_wide: bool = False) -> Value:
        text = f"0x{struct.pack('>d', number).hex()}" if dtype.kind == "f" else str(int(number))
        return Value(f"splat ({_ELEMENTS[dtype]} {text})" if is_wide else text, dtype, is_wide)

    def lane_numbers(self) -> Value:
        return Value(f"<{', '.join(f'i32 {lane}' for lane in range(self.width))}>", INDEX, True)

    def apply(self, operation: str, first: Value, *others: Value | int) -> Value:
        _, dtype, is_wide = first
        kind, text = self._type(dtype, is_wide), INSTRUCTIONS[operation][{"f": 0, "i": 1}.get(dtype.kind, 2)]
        names = [
            first.name,
            *((self.constant(item, dtype, is_wide) if isinstance(item, int) else item).name for item in others),
        ]
        if text[0] == "@":
            return self._let(
                f"call {kind} @llvm.{text[1:]}({', '.join(f'{kind} {name}' for name in names)})", dtype, is_wide
            )
        return self._let(f"{text} {kind} {', '.join(names)}", BOOL if operation in TESTS else dtype, is_wide)

    def select(self, holds: Value, then: Value, otherwise: Value) -> Value:
        return self._let(f"select {', '.join(map(self._typed, (holds, then, otherwise)))}", *then[1:])

    def cast(self, value: Value, target: np.dtype, keeps_bits: bool = False) -> Value:
        source = value.dtype
        if _ELEMENTS[source] == _ELEMENTS[target]:
            return value._replace(dtype=target)
        grows, names = source == BOOL or target.itemsize > source.itemsize, {"f": "fp", "i": "si", "u": "ui", "b": "ui"}
        if keeps_bits:
            how = "bitcast"
        elif "f" in (source.kind, target.kind):
            how = f"{names[source.kind]}to{names[target.kind]}".replace("fptofp", "fpext" if grows else "fptrunc")
        else:
            how = "trunc" if not grows else "sext" if source.kind == "i" else "zext"
        return self._let(f"{how} {self._typed(value)} to {self._type(target, value.is_wide)}", target, value.is_wide)

    # Across the lanes.

    def _shuffled(self, kind: str, first: str, second: str, order: Sequence[Any]) -> str:
        mask = ", ".join(f"i32 {entry}" for entry in order)
        return self._let(f"shufflevector {kind} {first}, {kind} {second}, <{len(order)} x i32> <{mask}>").name

    def splat(self, value: Value) -> Value:
        kind = self._type(value.dtype, True)
        first = self._let(f"insertelement {kind} poison, {self._typed(value)}, i32 0")
        return Value(self._shuffled(kind, first.name, "poison", [0] * self.width), value.dtype, True)

    def lane(self, value: Value, number: str | int) -> Value:
        return self._let(f"extractelement {self._typed(value)}, i32 {number}", value.dtype)

    def across(self, operation: str, value: Value) -> Value:
        """A reduction, in a fixed order."""
        for shift in (self.width >> halvings for halvings in range(1, self.width.bit_length())):
            order = [lane + shift if lane < shift else "poison" for lane in range(self.width)]
            upper = self._shuffled(self._type(value.dtype, True), value.name, "poison", order)
            value = self.apply(operation, value, value._replace(name=upper))
        return self.lane(value, 0)

    # Memory. An address is an integer, and a place counts numbers of the type that is read or written.

    def _pointer(self, address: Value, dtype: np.dtype, place: Value) -> str:
        start = self._let(f"inttoptr {self._typed(address)} to ptr").name
        return self._let(f"getelementptr {_ELEMENTS[dtype]}, ptr {start}, {self._typed(place)}").name

    def load(self, address: Value, place: Value, dtype: np.dtype, is_wide: bool) -> Value:
        """From one place onwards, or from a place for each lane."""
        stored = _BYTE if dtype == BOOL else dtype
        pointer, kind = self._pointer(address, stored, place), self._type(stored, is_wide)
        every = self._typed(self.constant(1, BOOL, True))
        gather = f"call {kind} @llvm.masked.gather(<{self.width} x ptr> {pointer}, {every}, {kind} poison)"
        return self.cast(
            self._let(gather if place.is_wide else f"load {kind}, ptr {pointer}, align 1", stored, is_wide), dtype
        )

    def store(self, address: Value, place: Value, value: Value) -> None:
        stored = self.cast(value, _BYTE) if value.dtype == BOOL else value
        self.lines.append(f"store {self._typed(stored)}, ptr {self._pointer(address, stored.dtype, place)}, align 1")

    def unzipped(self, address: Value, places: list[Value], dtype: np.dtype, together: int) -> list[Value]:
        """Vectors of the first, second and later numbers from each lane's place. Gathering them is far slower."""
        element, length = _ELEMENTS[dtype], together
        parts = [
            self._let(f"load <{length} x {element}>, ptr {self._pointer(address, dtype, place)}, align 1").name
            for place in places
        ]

        def paired(order: range) -> list[str]:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            return [self._shuffled(f"<{length} x {element}>", *pair, order) for pair in pairs]

        while length < self.width:
            parts, length = paired(range(2 * length)), 2 * length
        for _ in range(together.bit_length() - 1):
            parts = paired(range(0, 2 * length, 2)) + paired(range(1, 2 * length, 2))
        return [Value(name, dtype, True) for name in parts]

    # Branches and loops.

    def new_label(self) -> str:
        return f"b{next(self._numbers)}"

    def jump(self, to: str, resuming: str | None = None) -> None:
        """What is written next goes under the label `resuming`, which is by default the one jumped to."""
        self._block = resuming or to
        self.lines += f"br label %{to}", f"{self._block}:"

    def branch(self, holds: Value, then: str, otherwise: str, resuming: str, is_rare: bool = False) -> None:
        """On whether it holds in any lane."""
        if holds.is_wide:
            bits = self._let(f"bitcast {self._typed(holds)} to i{self.width}")
            holds = self._let(f"icmp ne i{self.width} {bits.name}, 0")
        weights = ', !prof !{!"branch_weights", i32 1, i32 1000000}' * is_rare
        self._block = resuming
        self.lines += f"br i1 {holds.name}, label %{then}, label %{otherwise}{weights}", f"{resuming}:"

    def begin(self, *initial: Value) -> OpenLoop:
        before, line = self._block, len(self.lines) + 2
        self.jump(label := self.new_label())
        return OpenLoop(
            label,
            line,
            [self._let(f"phi {self._type(*item[1:])} [{item.name}, %{before}]", *item[1:]) for item in initial],
        )

    def carry(self, loop: OpenLoop, following: Iterable[Value]) -> None:
        """Give the loop's variables their next values. A branch back to its label must follow."""
        for line, value in enumerate(following, loop.first_line):
            self.lines[line] += f", [{value.name}, %{self._block}]"

    def count_on(self, loop: OpenLoop, stride: int, end: Value | int, *following: Value) -> None:
        """Close a loop whose first variable counts up to the end. It runs at least once."""
        counted, after = self.apply("add", loop.variables[0], stride), self.new_label()
        self.carry(loop, [counted, *following])
        self.branch(self.apply("lt", counted, end), loop.label, after, after)

    def from_libm(self, name: str, needed: Value, otherwise: Value, given: list[Value]) -> Value:
        """The C library's function, a lane at a time, if any lane needs it."""
        element, before, slow, after = _ELEMENTS[otherwise.dtype], self._block, self.new_label(), self.new_label()
        function = name + "f" * (element == "float")
        self.declared[function] = f"declare {element} @{function}({', '.join([element] * len(given))})"
        self.branch(needed, slow, after, slow, is_rare=True)
        if otherwise.is_wide:
            lane, found = (loop := self.begin(self.constant(0, INDEX), otherwise)).variables
            given = [self.lane(item, lane.name) for item in given]
        exact = self._let(f"call {element} @{function}({', '.join(map(self._typed, given))})", otherwise.dtype)
        if otherwise.is_wide:
            found = self._let(f"insertelement {', '.join(map(self._typed, (found, exact, lane)))}", *found[1:])
            self.count_on(loop, 1, self.width, found)
            exact = self.select(needed, found, otherwise)
        last = self._block
        self.jump(after)
        return self._let(
            f"phi {self._type(*exact[1:])} [{otherwise.name}, %{before}], [{exact.name}, %{last}]", *exact[1:]
        )
