"""A graph as LLVM's assembly. The vector lanes are either runs, or one run's rows."""

import struct
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import count, groupby
from typing import Any, NamedTuple

import numpy as np

from landscape.backends.native.graph import ADDRESS, BOOL, INDEX, Loop, Scalar, reachable
from landscape.backends.native.lowering import Graph
from landscape.backends.native.memory import PADDING

# For floats, signed integers, and unsigned ones or flags. "@" marks an intrinsic.
_INSTRUCTIONS = {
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
# Numbers too small to be normal are slow, and XLA also takes them as zero. Each entry sets that mode, and restores it.
_FLUSHING = {
    "x86_64": (
        "%mode = alloca i32\ncall void @llvm.x86.sse.stmxcsr(ptr %mode)\n%old = load i32, ptr %mode\n"
        "%new = or i32 %old, 32832\nstore i32 %new, ptr %mode\ncall void @llvm.x86.sse.ldmxcsr(ptr %mode)",
        "store i32 %old, ptr %mode\ncall void @llvm.x86.sse.ldmxcsr(ptr %mode)",
    ),
    "aarch64": (
        "%old = call i64 @llvm.aarch64.get.fpcr()\n%new = or i64 %old, 16777216\n"
        "call void @llvm.aarch64.set.fpcr(i64 %new)",
        "call void @llvm.aarch64.set.fpcr(i64 %old)",
    ),
}
_READ_TOGETHER = 8
ARCHITECTURES = tuple(_FLUSHING)


class Lanes(NamedTuple):
    width: int
    are_rows: bool


class Assembly(NamedTuple):
    text: str
    """Of `int64 kernel(int64 *slots, int64 first_run)`, which returns the first run that it has not done."""
    needs: set[str]
    """The C library's functions that it calls."""
    columns: int
    """Of scratch memory."""


def all_nodes(graph: Graph) -> list[Scalar]:
    roots, found = [item for output in graph.outputs for item in output if item], set[Scalar]()
    while roots:
        found.update(new := reachable(roots, lambda node: node not in found)[0])
        roots = [item for node in new if node.operation == "loop" for item in (node.value.goes_on, *node.value.updated)]
    return list(found)


def assemble(graph: Graph, lanes: Lanes, architecture: str, is_general: bool) -> Assembly:
    """Unless it `is_general`, it stops at the first run for which a polynomial will not do."""
    writer, (before, after) = _Writer(graph, lanes, is_general), _FLUSHING[architecture]
    writer.kernel(graph)
    head = 'define i64 @kernel(ptr %slots, i64 %first) nounwind "min-legal-vector-width"="512" {\nentry:'
    rarely = '!0 = !{!"branch_weights", i32 1, i32 1000000}'
    lines = [head, before, *writer.lines, after, "ret i64 %done\n}", *writer.declared.values(), rarely]
    return Assembly("\n".join(lines), set(writer.declared), len(writer.columns))


def _worth_keeping(nodes: list[Scalar], lanes: Lanes) -> dict[Scalar, Scalar]:
    """The rows of each costly number that all runs share or, within a run, that several passes need."""
    passes, users = defaultdict[Any, list[Scalar]](list), defaultdict[Scalar, list[Scalar]](list)
    for node in filter(lambda node: node.operation == "reduce", nodes):
        passes[node.arguments[0], node.scope, node.passes].append(node.arguments[2])
    for (rows, *_), terms in passes.items():
        for node in reachable(terms, lambda node: node.per_row)[0]:
            users[node].append(rows)
    return {
        node: rows[0]
        for node, rows in users.items()
        if node.operation == "costly"
        and len(set(rows)) == 1
        and (_is_of_data(node) or (lanes.are_rows and len(rows) > 1))
    }


def _is_of_data(node: Scalar) -> bool:
    return not node.per_run and node.scope is node.scope.root


def _element(dtype: np.dtype) -> str:
    return (
        "i1"
        if dtype == BOOL
        else f"i{8 * dtype.itemsize}"
        if dtype.kind != "f"
        else {4: "float", 8: "double"}[dtype.itemsize]
    )


class _Writer:
    def __init__(self, graph: Graph, lanes: Lanes, is_general: bool) -> None:
        self._is_general, self._checked = is_general, set[Scalar]()
        self.lanes, self.lines, self.declared = lanes, list[str](), dict[str, str]()
        self._names, self._derived = dict[Scalar, str](), dict[Any, str]()
        self._numbers, self._block, self._first = count(), "%entry", ""
        nodes = all_nodes(graph)
        kept = [item for node in nodes if node.operation == "loop" for item in node.value.updated]
        self._uses = Counter(
            [*(item for node in nodes for item in node.arguments), *kept, *(value for _, value, _ in graph.outputs)]
        )
        self._types, self.columns = dict[tuple[np.dtype, bool], str](), dict[Scalar, int]()
        self._worth_keeping = _worth_keeping(nodes, lanes)

    def kernel(self, graph: Graph) -> None:
        self.lines.extend([f"%scratch = {self._slot(2, 'ptr')}", f"%column_bytes = {self._slot(3)}"])
        runs, step = self._let(self._slot(0)), 1 if self.lanes.are_rows else self.lanes.width
        self.lines += ["%reached = alloca i64", "store i64 %first, ptr %reached"]
        for node in sorted(filter(_is_of_data, self._worth_keeping), key=lambda node: node.number):
            self._schedule([node, rows := self._worth_keeping[node]])
            self._pass(rows, [], shared=[node])
        [self._first], head = self._begin([("i64", "%first")])
        self.lines.append(f"store i64 {self._first}, ptr %reached")
        self._schedule([item for output in graph.outputs for item in output if item])
        for address, value, _ in filter(lambda output: not output[2], graph.outputs):
            self._store(value, address, self._first, not self.lanes.are_rows)
        for address, value, rows in filter(lambda output: output[2], graph.outputs):
            self._pass(rows, [], [(address, value)])  # type: ignore[arg-type]
        following = self._let(f"add i64 {self._first}, {step}")
        self._end(head, [following], self._let(f"icmp slt i64 {following}, {runs}"))
        self.lines += [f"store i64 {runs}, ptr %reached", "br label %stop", "stop:", "%done = load i64, ptr %reached"]

    def _let(self, text: str) -> str:
        self.lines.append(f"{(name := f'%v{next(self._numbers)}')} = {text}")
        return name

    def _type(self, dtype: np.dtype, wide: bool) -> str:
        if (dtype, wide) not in self._types:
            self._types[dtype, wide] = f"<{self.lanes.width} x {_element(dtype)}>" if wide else _element(dtype)
        return self._types[dtype, wide]

    def _is_wide(self, node: Scalar) -> bool:
        return node.per_row if self.lanes.are_rows else node.per_run

    def _name(self, node: Scalar, wide: bool) -> str:
        if node.is_constant:
            is_float = node.dtype.kind == "f"
            text = f"0x{struct.pack('>d', node.value).hex()}" if is_float else str(int(node.value))
            return f"splat ({_element(node.dtype)} {text})" if wide else text
        if not wide or self._is_wide(node):
            return self._names[node]
        if node not in self._derived:
            self._derived[node] = self._splat(self._names[node], node.dtype)
        return self._derived[node]

    def _splat(self, name: str, dtype: np.dtype) -> str:
        kind = self._type(dtype, True)
        first = self._let(f"insertelement {kind} poison, {_element(dtype)} {name}, i32 0")
        return self._let(f"shufflevector {kind} {first}, {kind} poison, {self._type(INDEX, True)} zeroinitializer")

    def _label(self, label: str) -> None:
        self.lines.append(f"{label[1:]}:")
        self._block = label

    def _new_label(self) -> str:
        return f"%b{next(self._numbers)}"

    def _begin(self, initial: Sequence[tuple[str, str]]) -> tuple[list[str], tuple[str, int]]:
        """Open a loop whose variables have these types and first values."""
        before, head = self._block, self._new_label()
        self.lines.append(f"br label {head}")
        self._label(head)
        return [self._let(f"phi {kind} [{first}, {before}]") for kind, first in initial], (
            head,
            len(self.lines) - len(initial),
        )

    def _end(self, head: tuple[str, int], following: Iterable[str], goes_on: str = "1", after: str = "") -> None:
        for line, name in enumerate(following, head[1]):
            self.lines[line] += f", [{name}, {self._block}]"
        self.lines.append(
            f"br label {head[0]}"
            if after
            else f"br i1 {goes_on}, label {head[0]}, label {(after := self._new_label())}"
        )
        self._label(after)

    def _any(self, flags: str, wide: bool) -> str:
        bits = f"i{self.lanes.width}"
        return (
            self._let(f"icmp ne {bits} {self._let(f'bitcast {self._type(BOOL, True)} {flags} to {bits}')}, 0")
            if wide
            else flags
        )

    def _select(self, flags: str, then: str, otherwise: str, dtype: np.dtype, wide: bool, by_lane: bool = True) -> str:
        kind = self._type(dtype, wide)
        return self._let(f"select {self._type(BOOL, wide and by_lane)} {flags}, {kind} {then}, {kind} {otherwise}")

    def _schedule(self, roots: Iterable[Scalar]) -> None:
        """Sums that need the same passes before them share one pass over the rows."""
        nodes = [
            node
            for node in reachable(roots, lambda node: node not in self._names)[0]
            if not (node.per_row or node.is_constant)
        ]

        def turn(node: Scalar) -> tuple[int, int]:
            return node.passes, node.arguments[0].number if node.operation == "reduce" else 2**62

        for _, group in groupby(sorted(nodes, key=turn), turn):
            if (together := list(group))[0].operation == "reduce":
                self._pass(together[0].arguments[0], together)
            else:
                for node in together:
                    self._names[node] = self._computed(node)

    def _pass(
        self,
        rows: Scalar,
        sums: list[Scalar],
        stores: Sequence[tuple[Scalar, Scalar]] = (),
        shared: Sequence[Scalar] = (),
    ) -> None:
        """One loop over the rows, which reduces terms, stores outputs, or fills the columns that all runs share."""
        (width, by_rows), terms = (
            self.lanes,
            [*(node.arguments[2] for node in sums), *(value for _, value in stores), *shared],
        )
        kept = {} if stores else self.columns
        inside, outside = reachable(terms, lambda node: node.per_row and node not in kept)
        wide = [by_rows or node.per_run for node in sums]
        broadcast = {
            item
            for node in inside
            if self._is_wide(node) and node.operation not in ("load", "field")
            for item in node.arguments
        }
        for node in broadcast.intersection(outside).difference(kept):
            self._name(node, True)
        derived, length = dict(self._derived), self._name(rows, False)
        neutrals = [
            (self._type(node.dtype, w), self._name(node.arguments[1], w)) for node, w in zip(sums, wide, strict=True)
        ]
        limit = self._name(rows, by_rows)
        (self._row, *totals), head = self._begin([("i32", "0"), *neutrals])
        row = self._names[rows.scope.row] = self._row
        if by_rows:
            steps = ", ".join(f"i32 {lane}" for lane in range(width))
            row = self._names[rows.scope.row] = self._let(
                f"add {self._type(INDEX, True)} {self._splat(row, INDEX)}, <{steps}>"
            )
        for node in filter(kept.__contains__, outside):
            self._names[node] = self._let(f"load {self._type(node.dtype, by_rows)}, ptr {self._column(node)}, align 1")
        for node in inside:
            self._names[node] = name = self._computed(node) if node.arguments else row
            if node in shared or (node in self._worth_keeping and sums and node.scope is sums[0].scope):
                self.columns[node] = len(self.columns)
                self.lines.append(f"store {self._type(node.dtype, by_rows)} {name}, ptr {self._column(node)}, align 1")
        is_real, added = self._let(f"icmp slt {self._type(INDEX, by_rows)} {row}, {limit}"), []
        for node, total, w in zip(sums, totals, wide, strict=True):
            if node.value == "add" and self._fuses(term := node.arguments[2], term):
                new = self._instruction("fma", node.dtype, w, *(self._name(item, w) for item in term.arguments), total)
            else:
                new = self._instruction(node.value, node.dtype, w, total, self._name(node.arguments[2], w))
            added.append(self._select(is_real, new, total, node.dtype, w) if by_rows else new)
        for address, value in stores:  # each run has its rows, and room for one more vector
            first = self._let(f"mul i64 {self._first}, {self._let(f'add i64 {self._wider(length)}, {PADDING}')}")
            self._store(value, address, self._let(f"add i64 {first}, {self._wider(self._row)}"), True)
        following = self._let(f"add i32 {self._row}, {width if by_rows else 1}")
        self._end(head, [following, *added], self._let(f"icmp slt i32 {following}, {length}"))
        for node, total in zip(sums, added, strict=True):
            self._names[node] = self._across(node, total) if by_rows else total
        for node in (*inside, *filter(kept.__contains__, outside)):
            del self._names[node]
        self._derived, self._checked = derived, self._checked.difference(inside)

    def _column(self, node: Scalar) -> str:
        offset = self._let(f"mul i64 %column_bytes, {self.columns[node]}")
        first = self._let(f"getelementptr i8, ptr %scratch, i64 {offset}")
        return self._let(f"getelementptr {_element(node.dtype)}, ptr {first}, i32 {self._row}")

    def _slot(self, number: int, kind: str = "i64") -> str:
        return f"load {kind}, ptr {self._let(f'getelementptr i64, ptr %slots, i64 {number}')}"

    def _wider(self, index: str) -> str:
        return self._let(f"sext i32 {index} to i64")

    def _across(self, node: Scalar, total: str) -> str:
        """Over the lanes, in a fixed order."""
        kind, width = self._type(node.dtype, True), self.lanes.width
        for shift in (width >> halvings for halvings in range(1, width.bit_length())):
            order = ", ".join(f"i32 {lane + shift if lane < shift else 'poison'}" for lane in range(width))
            upper = self._let(f"shufflevector {kind} {total}, {kind} poison, {self._type(INDEX, True)} <{order}>")
            total = self._instruction(node.value, node.dtype, True, total, upper)
        return self._let(f"extractelement {kind} {total}, i32 0")

    def _loop(self, node: Scalar) -> str:
        loop: Loop = node.value
        wide, by_lane = not self.lanes.are_rows, self._is_wide(loop.goes_on)
        initial = [
            (self._type(item.dtype, wide), self._name(item, wide)) for item in node.arguments[: len(loop.carries)]
        ]
        (iteration, *carries), head = self._begin([("i32", "0"), *initial])
        self._names.update(zip([loop.iteration, *loop.carries], [iteration, *carries], strict=True))
        self._schedule([loop.goes_on])
        goes_on, derived, body, after = (
            self._name(loop.goes_on, by_lane),
            dict(self._derived),
            self._new_label(),
            self._new_label(),
        )
        self.lines.append(f"br i1 {self._any(goes_on, by_lane)}, label {body}, label {after}")
        self._label(body)
        self._schedule(loop.updated)
        updated = [self._name(item, wide) for item in loop.updated]
        if by_lane:
            updated = [
                self._select(goes_on, *both, item.dtype, wide)
                for *both, item in zip(updated, carries, loop.carries, strict=True)
            ]
        self._end(head, [self._let(f"add i32 {iteration}, 1"), *updated], after=after)
        self._derived = derived
        return ""

    def _fuses(self, product: Scalar, user: Scalar) -> bool:
        """We fuse a product into a sum ourselves, so that the answer does not depend on how hard LLVM works."""
        is_near = product.scope is user.scope and product.per_row == user.per_row
        is_product = product.operation == "mul" and product.dtype.kind == "f" and product.value is None
        return is_product and self._uses[product] == 1 and is_near

    def _instruction(self, operation: str, dtype: np.dtype, wide: bool, *names: str) -> str:
        kind, text = self._type(dtype, wide), _INSTRUCTIONS[operation][{"f": 0, "i": 1}.get(dtype.kind, 2)]
        if text[0] == "@":
            return self._let(f"call {kind} @llvm.{text[1:]}({', '.join(f'{kind} {name}' for name in names)})")
        return self._let(f"{text} {kind} {', '.join(names)}")

    def _computed(self, node: Scalar) -> str:
        operation, arguments, wide = node.operation, node.arguments, self._is_wide(node)
        if operation in ("add", "sub"):
            for side in (1, 0):
                if self._fuses(arguments[side], node):
                    a, b, c = (self._name(item, wide) for item in (*arguments[side].arguments, arguments[1 - side]))
                    if operation == "sub":
                        negated = self._instruction("neg", node.dtype, wide, a if side else c)
                        a, c = (negated, c) if side else (a, negated)
                    return self._instruction("fma", node.dtype, wide, a, b, c)
        if operation in _INSTRUCTIONS:
            return self._instruction(
                operation, arguments[0].dtype, wide, *(self._name(item, wide) for item in arguments)
            )
        match operation:
            case "select":
                by_lane = self._is_wide(arguments[0])
                names = (self._name(item, wide) for item in arguments[1:])
                return self._select(self._name(arguments[0], by_lane), *names, node.dtype, wide, by_lane)  # type: ignore[call-arg]
            case "convert" | "bitcast":
                return self._cast(self._name(arguments[0], wide), arguments[0].dtype, node.dtype, wide, operation)
            case "hold" | "costly":
                return self._name(arguments[-1], wide)
            case "loop":
                return self._loop(node)
            case "result":
                return self._names[node.value]
            case "slot":
                return self._let(self._slot(arguments[0].value))
            case "tile row":
                return self._let(f"udiv i64 {self._first}, {self._let(self._slot(1))}")
            case "input":
                return self._load(node, f"i64 {self._first}", wide)
            case "load":
                return self._lookup(node, wide)
            case "field":
                return self._field(node, wide)
        return self._libm(node, wide)

    def _cast(self, name: str, source: np.dtype, target: np.dtype, wide: bool, how: str = "convert") -> str:
        if source == target:
            return name
        grows = source == BOOL or target.itemsize > source.itemsize
        if how == "convert" and "f" in (source.kind, target.kind):
            names = {"f": "fp", "i": "si", "u": "ui", "b": "ui"}
            how = f"{names[source.kind]}to{names[target.kind]}".replace("fptofp", "fpext" if grows else "fptrunc")
        elif how == "convert" and _element(source) != _element(target):
            how = "trunc" if not grows else "sext" if source.kind == "i" else "zext"
        return self._let(
            f"{how.replace('convert', 'bitcast')} {self._type(source, wide)} {name} to {self._type(target, wide)}"
        )

    def _pointer(self, address: Scalar, stored: np.dtype, index: str) -> str:
        start = self._let(f"inttoptr {_element(ADDRESS)} {self._name(address, False)} to ptr")
        return self._let(f"getelementptr {_element(stored)}, ptr {start}, {index}")

    def _load(self, node: Scalar, index: str, wide: bool, is_scattered: bool = False) -> str:
        stored = np.dtype(np.uint8) if node.dtype == BOOL else node.dtype
        pointer, kind = self._pointer(node.arguments[0], stored, index), self._type(stored, wide)
        if is_scattered:
            every = f"{self._type(BOOL, True)} splat (i1 1)"
            name = self._let(
                f"call {kind} @llvm.masked.gather(<{self.lanes.width} x ptr> {pointer}, {every}, {kind} poison)"
            )
        else:
            name = self._let(f"load {kind}, ptr {pointer}, align 1")
        return self._cast(name, stored, BOOL, wide) if node.dtype == BOOL else name

    def _lookup(self, node: Scalar, wide: bool) -> str:
        _, place, last = node.arguments
        if place is node.scope.row:
            return self._load(node, f"i32 {self._row}", wide)
        # Lanes beyond the last row, and runs that have stopped, may ask for any place.
        index = self._instruction("min", np.dtype(np.uint32), wide, self._name(place, wide), self._name(last, wide))
        return self._load(node, f"{self._type(INDEX, wide)} {index}", wide, is_scattered=wide)

    def _field(self, node: Scalar, wide: bool) -> str:
        """Each lane reads several numbers of its record at once, which are then unzipped. A gather is far slower."""
        address, place, last, size, number = node.arguments
        width, together = self.lanes.width, min(self.lanes.width, _READ_TOGETHER)
        if (address, place, int(number.value)) in self._derived:
            return self._derived[address, place, int(number.value)]
        index = self._instruction("min", np.dtype(np.uint32), wide, self._name(place, wide), self._name(last, wide))
        if not wide:
            before = self._let(f"mul i32 {index}, {size.value}")
            return self._load(node, f"i32 {self._let(f'add i32 {before}, {number.value}')}", False)
        element, first = _element(node.dtype), int(number.value) // together * together
        for lane in range(width):
            if (address, place, -1 - lane) not in self._derived:
                own = self._let(f"extractelement {self._type(INDEX, True)} {index}, i32 {lane}")
                start = self._let(f"inttoptr i64 {self._name(address, False)} to ptr")
                self._derived[address, place, -1 - lane] = self._let(
                    f"getelementptr [{size.value} x {element}], ptr {start}, i32 {own}"
                )
        pointers = [
            self._let(f"getelementptr {element}, ptr {self._derived[address, place, -1 - lane]}, i32 {first}")
            for lane in range(width)
        ]
        parts, length = (
            [self._let(f"load <{together} x {element}>, ptr {pointer}, align 1") for pointer in pointers],
            together,
        )

        def shuffled(order: range) -> list[str]:
            kind, mask = f"<{length} x {element}>", ", ".join(f"i32 {entry}" for entry in order)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            return [self._let(f"shufflevector {kind} {a}, {kind} {b}, <{len(order)} x i32> <{mask}>") for a, b in pairs]

        while length < width:
            parts, length = shuffled(range(2 * length)), 2 * length
        for _ in range(together.bit_length() - 1):
            parts = shuffled(range(0, 2 * width, 2)) + shuffled(range(1, 2 * width, 2))
        self._derived.update(((address, place, k), part) for k, part in enumerate(parts, first))
        return parts[int(number.value) - first]

    def _store(self, value: Scalar, address: Scalar, index: str, wide: bool) -> None:
        stored = np.dtype(np.uint8) if value.dtype == BOOL else value.dtype
        name = self._cast(self._name(value, wide), value.dtype, stored, wide)
        self.lines.append(
            f"store {self._type(stored, wide)} {name}, ptr {self._pointer(address, stored, f'i64 {index}')}, align 1"
        )

    def _libm(self, node: Scalar, wide: bool) -> str:
        needed, otherwise, *given = (self._name(item, wide) for item in node.arguments)
        kind, element = self._type(node.dtype, wide), _element(node.dtype)
        function = node.value + "f" * (element == "float")
        self.declared[function] = f"declare {element} @{function}({', '.join([element] * len(given))})"
        if not self._is_general and not node.arguments[0].is_constant:
            if node.arguments[0] not in self._checked:
                after = self._new_label()
                self.lines.append(f"br i1 {self._any(needed, wide)}, label %stop, label {after}, !prof !0")
                self._label(after)
                self._checked.add(node.arguments[0])
            return otherwise
        before, slow, after = self._block, self._new_label(), self._new_label()
        self.lines.append(f"br i1 {self._any(needed, wide)}, label {slow}, label {after}, !prof !0")
        self._label(slow)
        if wide:
            (lane, found), head = self._begin([("i32", "0"), (kind, "poison")])
            given = [self._let(f"extractelement {kind} {name}, i32 {lane}") for name in given]
        exact = self._let(f"call {element} @{function}({', '.join(f'{element} {name}' for name in given)})")
        if wide:
            found, following = (
                self._let(f"insertelement {kind} {found}, {element} {exact}, i32 {lane}"),
                self._let(f"add i32 {lane}, 1"),
            )
            self._end(head, [following, found], self._let(f"icmp slt i32 {following}, {self.lanes.width}"))
            exact = self._select(needed, found, otherwise, node.dtype, wide)
        last = self._block
        self.lines.append(f"br label {after}")
        self._label(after)
        return self._let(f"phi {kind} [{otherwise}, {before}], [{exact}, {last}]")
