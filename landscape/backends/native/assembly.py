"""The order in which a graph is computed, as LLVM's assembly. The vector lanes are either runs, or one run's rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from landscape.backends.native.builder import INSTRUCTIONS, Builder, Value
from landscape.backends.native.graph import ADDRESS, INDEX, Loop, Scalar, reachable
from landscape.backends.native.lowering import Graph, Output, Slot
from landscape.backends.native.memory import PADDING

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
_READ_TOGETHER = 8  # numbers of a record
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
    writer.kernel(graph.outputs)
    head = 'define i64 @kernel(i64 %slots, i64 %first) nounwind "min-legal-vector-width"="512" {\nentry:'
    lines = [head, before, *writer.code.lines, after, "ret i64 %done\n}", *writer.code.declared.values()]
    return Assembly("\n".join(lines), set(writer.code.declared), len(writer.columns))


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


class _Writer:
    def __init__(self, graph: Graph, lanes: Lanes, is_general: bool) -> None:
        self.code, self.columns = Builder(lanes.width), dict[Scalar, int]()
        self._lanes_are_rows, self._is_general, nodes = lanes.are_rows, is_general, all_nodes(graph)
        self._values = dict[Scalar, Value]()
        self._derived = dict[Any, Any]()
        """Splats, records and checks that have been made on every way to the line that is being written."""
        carried = (item for node in nodes if node.operation == "loop" for item in node.value.updated)
        self._uses = Counter([*(item for node in nodes for item in node.arguments), *carried])
        self._uses.update(output.value for output in graph.outputs)
        self._worth_keeping = _worth_keeping(nodes, lanes)
        self._run = self._row = Value("%first", ADDRESS, False)

    def kernel(self, outputs: list[Output]) -> None:
        code, runs = self.code, self._slot(Slot.RUNS)
        self._scratch = self._slot(Slot.SCRATCH), self._slot(Slot.COLUMN_BYTES)
        code.lines += "%reached = alloca i64", "store i64 %first, ptr %reached"
        for node in sorted(filter(_is_of_data, self._worth_keeping), key=lambda node: node.number):
            self._schedule([node, rows := self._worth_keeping[node]])
            self._pass(rows, shared=[node])
        [self._run] = (loop := code.begin(self._run)).variables
        code.lines.append(f"store i64 {self._run.name}, ptr %reached")
        self._schedule([item for output in outputs for item in output if item])
        for output in outputs:
            if output.rows:
                self._pass(output.rows, outputs=[output])
            else:
                code.store(self._value(output.address), self._run, self._value(output.value, not self._lanes_are_rows))
        code.count_on(loop, 1 if self._lanes_are_rows else code.width, runs)
        code.lines.append(f"store i64 {runs.name}, ptr %reached")
        code.jump("stop")
        code.lines.append("%done = load i64, ptr %reached")

    def _slot(self, number: int) -> Value:
        return self.code.load(Value("%slots", ADDRESS, False), self.code.constant(number, INDEX), ADDRESS, False)

    def _is_wide(self, node: Scalar) -> bool:
        return node.per_row if self._lanes_are_rows else node.per_run

    def _value(self, node: Scalar, is_wide: bool = False) -> Value:
        """As a vector if it is one already, or if that is asked for."""
        if node.is_constant:
            return self.code.constant(node.value, node.dtype, is_wide)
        if (value := self._values[node]).is_wide or not is_wide:
            return value
        if node not in self._derived:
            self._derived[node] = self.code.splat(value)
        return self._derived[node]

    def _schedule(self, roots: Iterable[Scalar]) -> None:
        """Sums that need the same passes before them share one pass over the rows."""

        def turn(node: Scalar) -> tuple[int, float]:
            return node.passes, node.arguments[0].number if node.operation == "reduce" else np.inf

        needed = reachable(roots, lambda node: node not in self._values)[0]
        for _, group in groupby(
            sorted((node for node in needed if not node.per_row and not node.is_constant), key=turn), turn
        ):
            if (together := list(group))[0].operation == "reduce":
                self._pass(together[0].arguments[0], sums=together)
            else:
                for node in together:
                    self._values[node] = self._computed(node)

    def _pass(
        self, rows: Scalar, sums: Sequence[Scalar] = (), outputs: Sequence[Output] = (), shared: Sequence[Scalar] = ()
    ) -> None:
        """One loop over the rows, which reduces terms, stores outputs, or fills the columns that all runs share."""
        code, by_rows, kept = self.code, self._lanes_are_rows, set() if outputs else set(self.columns)
        terms = [*(node.arguments[2] for node in sums), *(output.value for output in outputs), *shared]
        inside, outside = reachable(terms, lambda node: node.per_row and node not in kept)
        computed = (node for node in inside if self._is_wide(node) and node.operation not in ("load", "field"))
        splatted = {item for node in computed for item in node.arguments}
        for node in (node for node in outside if node in splatted and node not in kept):
            self._value(node, True)
        limit, derived = self._value(rows, by_rows), dict(self._derived)
        loop = code.begin(
            code.constant(0, INDEX), *(self._value(node.arguments[1], by_rows or node.per_run) for node in sums)
        )
        self._row, *totals = loop.variables
        row = code.apply("add", code.splat(self._row), code.lane_numbers()) if by_rows else self._row
        for node in filter(kept.__contains__, outside):
            self._values[node] = code.load(self._column(node), self._row, node.dtype, by_rows)
        for node in inside:
            self._values[node] = self._computed(node) if node.arguments else row
            if node in shared or (node in self._worth_keeping and sums and node.scope is sums[0].scope):
                self.columns[node] = len(self.columns)
                code.store(self._column(node), self._row, self._values[node])
        added, is_real = list(map(self._accumulated, sums, totals, strict=True)), code.apply("lt", row, limit)
        added = [code.select(is_real, *both) for both in zip(added, totals, strict=True)] if by_rows else added
        for output in outputs:  # each run has its rows, and their padding
            room = code.apply("add", code.cast(self._value(rows), ADDRESS), PADDING)
            place = code.apply("add", code.apply("mul", self._run, room), code.cast(self._row, ADDRESS))
            code.store(self._value(output.address), place, self._value(output.value, True))
        code.count_on(loop, code.width if by_rows else 1, self._value(rows), *added)
        for node, total in zip(sums, added, strict=True):
            self._values[node] = code.across(node.value, total) if by_rows else total
        for node in (*inside, *kept.intersection(outside)):
            del self._values[node]
        self._derived = derived

    def _column(self, node: Scalar) -> Value:
        start, size = self._scratch
        return self.code.apply("add", start, self.code.apply("mul", size, self.columns[node]))

    def _accumulated(self, node: Scalar, total: Value) -> Value:
        if node.value == "add" and self._fuses(term := node.arguments[2], term):
            first, second = (self._value(item, total.is_wide) for item in term.arguments)
            return self.code.apply("fma", first, second, total)
        return self.code.apply(node.value, total, self._value(node.arguments[2], total.is_wide))

    def _loop(self, node: Scalar) -> Value:
        code, is_wide, body, after = self.code, not self._lanes_are_rows, self.code.new_label(), self.code.new_label()
        loop: Loop = node.value
        initial = [self._value(item, is_wide) for item in node.arguments[: len(loop.carries)]]
        iteration, *carries = (opened := code.begin(code.constant(0, INDEX), *initial)).variables
        self._values.update(zip([loop.iteration, *loop.carries], opened.variables, strict=True))
        self._schedule([loop.goes_on])
        goes_on, derived = self._value(loop.goes_on), dict(self._derived)
        code.branch(goes_on, body, after, body)
        self._schedule(loop.updated)
        updated = [self._value(item, is_wide) for item in loop.updated]
        if goes_on.is_wide:
            updated = [code.select(goes_on, *both) for both in zip(updated, carries, strict=True)]
        code.carry(opened, [code.apply("add", iteration, 1), *updated])
        code.jump(opened.label, resuming=after)
        self._derived = derived
        return goes_on

    def _fuses(self, product: Scalar, user: Scalar) -> bool:
        """We fuse a product into a sum ourselves, so that the answer does not depend on how hard LLVM works."""
        is_product = product.operation == "mul" and product.dtype.kind == "f" and product.value is None
        return (
            is_product and self._uses[product] == 1 and product.scope is user.scope and product.per_row == user.per_row
        )

    def _computed(self, node: Scalar) -> Value:
        code, operation, arguments, is_wide = self.code, node.operation, node.arguments, self._is_wide(node)
        for side in (1, 0) if operation in ("add", "sub") else ():
            if self._fuses(arguments[side], node):
                a, b, c = (self._value(item, is_wide) for item in (*arguments[side].arguments, arguments[1 - side]))
                if operation == "sub":
                    a, c = (code.apply("neg", a), c) if side else (a, code.apply("neg", c))
                return code.apply("fma", a, b, c)
        if operation in INSTRUCTIONS:
            return code.apply(operation, *[self._value(item, is_wide) for item in arguments])
        match operation:
            case "select":
                return code.select(self._value(arguments[0]), *(self._value(item, is_wide) for item in arguments[1:]))
            case "convert" | "bitcast":
                return code.cast(self._value(arguments[0]), node.dtype, keeps_bits=operation == "bitcast")
            case "hold" | "costly":
                return self._value(arguments[-1])
            case "loop":
                return self._loop(node)
            case "result":
                return self._values[node.value]
            case "slot":
                return self._slot(arguments[0].value)
            case "tile row":
                return code.apply("div", self._run, self._slot(Slot.LANES))
            case "input":
                return code.load(self._value(arguments[0]), self._run, node.dtype, is_wide)
            case "load":
                place = self._row if arguments[1] is node.scope.row else self._place(node)
                return code.load(self._value(arguments[0]), place, node.dtype, is_wide)
            case "field":
                return self._field(node)
        return self._from_libm(node)

    def _place(self, node: Scalar) -> Value:
        """Within the array. Lanes beyond the last row, and runs that have stopped, may ask for any."""
        place, last = (
            self.code.cast(self._value(item, self._is_wide(node)), np.dtype(np.uint32)) for item in node.arguments[1:3]
        )
        return self.code.apply("min", place, last)

    def _field(self, node: Scalar) -> Value:
        code, (address, place, _, size, number) = self.code, node.arguments
        if (address, place) not in self._derived:
            start = code.apply("mul", self._place(node), int(size.value))
            self._derived[address, place] = (
                [code.lane(start, k) for k in range(code.width)] if start.is_wide else [start]
            )
        starts, together = self._derived[address, place], min(code.width, _READ_TOGETHER)
        if not self._is_wide(node):
            return code.load(self._value(address), code.apply("add", starts[0], int(number.value)), node.dtype, False)
        part, within = divmod(int(number.value), together)
        if (address, place, part) not in self._derived:
            first = code.apply("add", self._value(address), part * together * node.dtype.itemsize)
            self._derived[address, place, part] = code.unzipped(first, starts, node.dtype, together)
        return self._derived[address, place, part][within]

    def _from_libm(self, node: Scalar) -> Value:
        needed, otherwise, *given = (self._value(item, self._is_wide(node)) for item in node.arguments)
        if self._is_general or node.arguments[0].is_constant:
            return self.code.from_libm(node.value, needed, otherwise, given)
        if ("checked", node.arguments[0]) not in self._derived:
            after = self._derived["checked", node.arguments[0]] = self.code.new_label()
            self.code.branch(needed, "stop", after, after, is_rare=True)
        return otherwise
