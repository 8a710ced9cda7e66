"""Write a graph as LLVM text, in explicit vectors.

The kernel is ``void kernel(ptr arrays, ptr scratch, ptr jobs, i64 n_jobs, i64 words, i64 pitch)``.
``arrays`` points to the addresses of the float parameters, the integer parameters, the tables and
the outputs. A job's record has ``words`` words. Stored outputs give each job ``pitch`` samples.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

import numpy as np

from .expand import expand
from .graph import BOOL, F64, I64, U64, Code, DType
from .llvm_values import ValueWriter, scalar_type
from .lower import Body, Buffer, Lowering, Passes, TooLarge, Value, slots
from .ops import LIBRARY_FUNCTIONS

ROW_PANEL = 8  # tables for `sum_rows` are 1, 2 or 4 columns wide, or a multiple of this
_MAX_UNROLLED, _MAX_INLINED, _MAX_WIDE, _MAX_STEPS = 330, 900, 6000, 60_000  # steps
_MAX_WIDE_OUTPUTS, _BLOCK_LINES = 64, 200
_MAX_SCRATCH, _MAX_SCRATCH_ALONE = 2**26, 2**29  # bytes, for several lanes and for one
_BYTE, _I32 = np.dtype("uint8"), np.dtype("int32")
_QUEUE = 512  # indices that wait for their bins


class Source(NamedTuple):
    text: str
    scratch: int  # bytes, aligned to 64
    stride: int  # samples in one pass of the loop over rows


def render(code: Code, pack: int, points: int, register_bytes: int, most_lanes: int) -> Source:
    """The kernel for a CPU whose vector registers have `register_bytes`."""
    flat = expand(code, "llvm")
    # Independent rows hide the latency of arithmetic; too many of them spill registers.
    plain = points == 1 and all(
        (step.size == 1 or step.op == "count") and step.op != "sum_rows" for step in flat.steps
    )
    registers, unroll = (2, 3) if plain and len(flat.steps) <= _MAX_UNROLLED else (4, 1)
    if code.open_ended:  # all lanes wait for the slowest
        registers, unroll = 2, 1
    if len(flat.steps) > _MAX_INLINED:
        flat, registers = expand(code, "llvm", LIBRARY_FUNCTIONS), 2
    if len(flat.steps) > _MAX_STEPS:
        raise TooLarge(f"its {len(flat.steps):,} operations would take too long to compile")
    # Time to compile grows faster than the width of the vectors.
    if crowded := len(flat.steps) > _MAX_WIDE or len(flat.outputs) > _MAX_WIDE_OUTPUTS:
        registers, unroll = 1 if len(flat.steps) > _MAX_WIDE else 2, 1
    lanes = registers * register_bytes // 8
    if most_lanes:
        lanes, unroll = min(lanes, most_lanes), 1
    while True:
        writer = _LLVM(lanes, unroll, pack, code)
        writer.crowded = crowded
        text = writer.kernel(flat, points)
        if writer.scratch <= (_MAX_SCRATCH if lanes > 1 else _MAX_SCRATCH_ALONE):
            return Source(text, writer.scratch, lanes * unroll * pack)
        if lanes == 1:
            raise TooLarge("it holds too many values for each sample")
        lanes = max(1, lanes >> (writer.scratch // _MAX_SCRATCH).bit_length())


class _LLVM(ValueWriter):
    def __init__(self, lanes: int, unroll: int, pack: int, code: Code) -> None:
        super().__init__(lanes)
        self.unroll, self.pack, self.stop_word = unroll, pack, code.stop_word
        self.tables = sum(step.op == "table" for step in code.steps)
        self.lane_values: dict[str, list[str]] = {}
        self.scratch = self.broken = 0

    def _at(self, kind: str, base: str, index: object) -> str:
        return self._let(f"getelementptr {kind}, ptr {base}, i64 {index}")

    def _reserve(self, size: int) -> str:
        name = self._name()
        self.head.append(f"{name} = getelementptr i8, ptr %scratch, i64 {self.scratch}")
        self.scratch += -(-size // 64) * 64
        return name

    # Rows

    def param(self, place: int, dtype: DType) -> Value:
        held = F64 if dtype.kind == "f" else I64
        address = self._at("i64", "%array0" if held == F64 else "%array1", place)
        value = self._value(f"load {scalar_type(held)}, ptr {address}", held, False)
        return value if held == dtype else self.op("cast", dtype, [value])

    def job(self, word: int, dtype: DType) -> Value:
        return self._value(f"load i64, ptr {self._at('i64', '%job', word)}", dtype, False)

    def _counting(self, start: int, step: int) -> str:
        return f"<{', '.join(f'i64 {start + step * k}' for k in range(self.lanes))}>"

    def rows(self, dtype: DType) -> list[Value]:
        kind, first = self._type(I64), self._text(self._known("%row", I64, False))
        starts = (self._counting(u * self.lanes, 1) for u in range(self.unroll))
        return [self._value(f"add {kind} {first}, {start}", dtype, True) for start in starts]

    def _alive(self, k: int) -> Value:
        p, u = divmod(k, self.unroll)
        sample = self._counting(u * self.lanes * self.pack + p, self.pack)
        left = self._text(self._known("%left", I64, False))
        return self._value(f"icmp slt {self._type(I64)} {sample}, {left}", BOOL, True)

    def live(self, values: list[Value]) -> list[Value]:
        dtype, masked = values[0].dtype, []
        if self.crowded:  # a branch for each output would slow the compiler down
            zero = self.const(0, dtype)
            return [
                self.op("where", dtype, [self._alive(k), x, zero]) for k, x in enumerate(values)
            ]
        with self._seldom("%partial"):
            for k, value in enumerate(values):
                masked.append(
                    self.op("where", dtype, [self._alive(k), value, self.const(0, dtype)])
                )
        return [self._merge(*pair) for pair in zip(values, masked, strict=True)]

    # Memory

    def _lanes(self, index: Value) -> list[str]:
        """A vector of indices as scalars. Going through memory beats extracts and gathers."""
        if index.text not in self.lane_values:
            spot = self._reserve(8 * self.lanes)
            self._do(f"store volatile {self._type(I64)} {self._text(index)}, ptr {spot}, align 8")
            places = [self._at("i64", spot, k) for k in range(self.lanes)]
            self.lane_values[index.text] = [
                self._let(f"load volatile i64, ptr {p}") for p in places
            ]
        return self.lane_values[index.text]

    def lookup(self, table: int, dtype: DType, index: Value, offset: int) -> Value:
        element, held = (
            scalar_type(_BYTE if dtype == BOOL else dtype),
            I64 if dtype == BOOL else dtype,
        )
        if index.dtype not in (I64, U64):
            index = self.op("cast", I64, [index])
        base = self._at(element, f"%array{2 + table}", offset)
        result = "poison"
        for k, lane in enumerate(self._lanes(index) if index.varies else [index.text]):
            entry = self._let(f"load {element}, ptr {self._at(element, base, lane)}")
            if dtype == BOOL:
                entry = self._let(f"zext i8 {entry} to i64")
            if index.varies:
                entry = self._let(
                    f"insertelement {self._type(held)} {result}, {scalar_type(held)} {entry}, i32 "
                    f"{k}"
                )
            result = entry
        value = self._known(result, held, index.varies)
        return self.op("cast", BOOL, [value]) if dtype == BOOL else value

    @contextmanager
    def loop(self, count: int | str) -> Iterator[Value]:
        top, latch, after, index, following = (self._name() for _ in range(5))
        before, known = self.block, dict(self.lane_values)
        self._do(f"br label {top}")
        self._label(top)
        self._do(f"{index} = phi i64 [0, {before}], [{following}, {latch}]")
        yield self._known(index, I64, False)
        self._do(f"br label {latch}", f"{latch[1:]}:", f"{following} = add i64 {index}, 1")
        self._do(
            f"br i1 {self._let(f'icmp ult i64 {following}, {count}')}, label {top}, label {after}"
        )
        self._label(after)
        self.lane_values = known

    def widen(self, value: Value) -> Value:
        return Value(self._text(value), value.dtype, True)

    def repeat(self, start: list[Value], passes: Passes, body: Body) -> list[Value]:
        top, inside, latch, after, index, following, *names = (
            self._name() for _ in range(6 + len(start))
        )
        before, known = self.block, dict(self.lane_values)
        self._do(f"br label {top}")
        self._label(top)
        self._do(f"{index} = phi i64 [0, {before}], [{following}, {latch}]")
        phis = len(self.lines)
        state = [self._known(name, x.dtype, x.varies) for name, x in zip(names, start, strict=True)]
        if passes.count:
            more = self._let(f"icmp ult i64 {index}, {passes.count}")
        else:
            stop = self._let(f"load volatile i64, ptr {self._at('i64', '%array1', self.stop_word)}")
            allowed = self._let(f"icmp eq i64 {stop}, 0")
            more = self._let(f"and i1 {allowed}, {self._any(state[: passes.tests])}")
        self._do(f"br i1 {more}, label {inside}, label {after}")
        self._label(inside)
        results = body(self._known(index, I64, False), state)
        self._do(f"br label {latch}", f"{latch[1:]}:", f"{following} = add i64 {index}, 1")
        self._do(f"br label {top}")
        self.lines[phis:phis] = [
            f"{name} = phi {self._type(x.dtype, x.varies)} [{x.text}, {before}], "
            f"[{self._text(result, x.varies)}, {latch}]"
            for name, x, result in zip(names, start, results, strict=True)
        ]
        self._label(after)
        self.lane_values = known
        return state

    def buffer(self, dtype: DType, varies: bool, copies: int, size: int) -> Buffer:
        each = (8 if dtype == BOOL else dtype.itemsize) * (self.lanes if varies else 1)
        return Buffer(self._reserve(each * copies * size), dtype, varies, copies)

    def _places(self, buffer: Buffer, index: Value) -> tuple[DType, str, list[str]]:
        held = I64 if buffer.dtype == BOOL else buffer.dtype
        kind = self._type(held, buffer.varies)
        first = self._at(f"[{buffer.copies} x {kind}]", buffer.name, index.text)
        return (
            held,
            kind,
            [f"ptr {self._at(kind, first, k)}, align 1" for k in range(buffer.copies)],
        )

    def load(self, buffer: Buffer, index: Value) -> list[Value]:
        held, kind, places = self._places(buffer, index)
        values = [self._value(f"load {kind}, {place}", held, buffer.varies) for place in places]
        return values if held == buffer.dtype else [self.op("cast", BOOL, [x]) for x in values]

    def save(self, buffer: Buffer, index: Value, values: list[Value]) -> None:
        held, kind, places = self._places(buffer, index)
        for value, place in zip(values, places, strict=True):
            value = value if held == buffer.dtype else self.op("cast", held, [value])
            self._do(f"store {kind} {self._text(value, buffer.varies)}, {place}")

    # Outputs

    def sum(self, slot: Value, dtype: DType, terms: list[list[Value]]) -> None:
        totals = Buffer("%scratch", dtype, True, 1)
        (total,) = self.load(totals, slot)
        for factors in zip(*terms, strict=True):
            total = self.op("add" if len(factors) == 1 else "muladd", dtype, [*factors, total])
        self.save(totals, slot, [total])
        self._break_block()

    def count(self, first: Value, size: int, indices: list[Value], weights: list[Value]) -> None:
        """Queue each vector, and keep it only if a lane names a bin, so that nothing branches."""
        waiting = self._let(f"load i64, ptr {self.waiting}")
        # Each lane has a spare bin of its own, so that their additions do not wait for each other.
        spare = Value(self._counting(self.n_bins, 1), I64, True)
        for k, index in enumerate(indices):
            inside = self.op("less", BOOL, [self.op("cast", U64, [index]), self.const(size, U64)])
            place = self.op("where", I64, [inside, self.op("add", I64, [index, first]), spare])
            queued = [(self.queue, self.op("cast", _I32, [place]))]
            if self.weights:
                queued.append((self.weights, weights[k] if weights else self.const(1, I64)))
            for queue, x in queued:
                at = self._at(scalar_type(x.dtype), queue, waiting)
                self._do(f"store {self._type(x.dtype)} {self._text(x)}, ptr {at}, align 4")
            kept = self._let(f"select i1 {self._any([inside])}, i64 {self.lanes}, i64 0")
            waiting = self._let(f"add i64 {waiting}, {kept}")
        self._do(f"store i64 {waiting}, ptr {self.waiting}")
        with self._seldom(self._let(f"icmp uge i64 {waiting}, {_QUEUE}")):
            self._empty_queue(waiting)

    def _empty_queue(self, waiting: str) -> None:
        with self.loop(self._let(f"udiv i64 {waiting}, {self.lanes}")) as vector:
            first = self._let(f"mul i64 {vector.text}, {self.lanes}")
            for at in (self._let(f"add i64 {first}, {k}") for k in range(self.lanes)):
                place = self._let(f"load i32, ptr {self._at('i32', self.queue, at)}")
                bin_ = self._at("i64", self.bins, self._let(f"zext i32 {place} to i64"))
                weight = "1"
                if self.weights:
                    weight = self._let(f"load i64, ptr {self._at('i64', self.weights, at)}")
                total = self._let(f"add i64 {self._let(f'load i64, ptr {bin_}')}, {weight}")
                self._do(f"store i64 {total}, ptr {bin_}")
        self._do(f"store i64 0, ptr {self.waiting}")

    def _clear(self, start: str, size: int) -> None:
        cleared = [("ptr", start), ("i8", "0"), ("i64", str(size)), ("i1", "false")]
        self._do(self._call("llvm.memset.p0.i64", "void", cleared))

    def _start_bins(self, code: Code, points: int) -> None:
        self.n_bins = points * slots(code, bins=True)[-1]
        room = _QUEUE + self.lanes * self.unroll * self.pack
        weighted = any(step.op == "count" and len(step.args) > 1 for step in code.results)
        self.bins, self.waiting = self._reserve(8 * (self.n_bins + self.lanes)), self._reserve(8)
        self.queue, self.weights = self._reserve(4 * room), self._reserve(8 * room) * weighted
        self._clear(self.bins, 8 * (self.n_bins + self.lanes))
        self._clear(self.waiting, 8)

    def sum_rows(self, table: int, width: int, indices: list[Value]) -> None:
        panel = min(width, ROW_PANEL)
        kind, chains = f"<{panel} x double>", 8 if panel < ROW_PANEL else 4
        spots = self.buffer(I64, True, len(indices), 1)
        stride = self.const(width, I64)
        self.save(
            spots, self.const(0, I64), [self.op("multiply", I64, [i, stride]) for i in indices]
        )
        with self.loop(width // panel) as column:
            base, out = (
                self._at(kind, start, column.text) for start in (f"%array{2 + table}", "%out")
            )
            totals: list[str] = []
            for k in range(len(indices) * self.lanes):
                index = self._let(f"load volatile i64, ptr {self._at('i64', spots.name, k)}")
                row = self._let(f"load {kind}, ptr {self._at('double', base, index)}, align 8")
                totals.append(
                    row if k < chains else self._let(f"fadd {kind} {totals.pop(0)}, {row}")
                )
            totals.append(self._let(f"load {kind}, ptr {out}, align 8"))
            while len(totals) > 1:
                totals.append(self._let(f"fadd {kind} {totals.pop(0)}, {totals.pop(0)}"))
            self._do(f"store {kind} {totals[0]}, ptr {out}, align 8")

    def store(self, output: int, element: Value, values: list[Value]) -> None:
        if values[0].dtype == BOOL:
            values = [self.op("cast", _BYTE, [x]) for x in values]
        scalar = scalar_type(values[0].dtype)
        record = self._let(f"add i64 {self._let(f'mul i64 {element.text}, %n_jobs')}, %j")
        start = self._let(f"add i64 {self._let(f'mul i64 {record}, %pitch')}, %done")
        first = self._at(scalar, f"%array{2 + self.tables + output}", start)
        for u in range(self.unroll):
            parts, count = [self._text(x) for x in values[u :: self.unroll]], self.lanes
            while len(parts) > 1:  # interleave, so that samples lie in order
                order = [k // 2 + k % 2 * count for k in range(2 * count)]
                pairs = zip(parts[: len(parts) // 2], parts[len(parts) // 2 :], strict=True)
                parts = [self._shuffle(f"<{count} x {scalar}>", a, b, order) for a, b in pairs]
                count *= 2
            place = self._at(scalar, first, u * count)
            self._do(f"store <{count} x {scalar}> {parts[0]}, ptr {place}, align 1")
        self._break_block()

    def _break_block(self) -> None:
        """Start a new block now and then, as LLVM's time is quadratic in a block's stores."""
        if self.crowded and len(self.lines) > self.broken + _BLOCK_LINES:
            self.broken = len(self.lines)
            with self._seldom("%partial"):
                self._do("store volatile i8 0, ptr %spare")

    def _fold_lanes(self, slot: str, dtype: DType) -> str:
        """Add up a sum's lanes in a fixed order."""
        (total,) = self.load(Buffer("%scratch", dtype, True, 1), Value(slot, I64, False))
        kind = self._type(dtype)
        for gap in (self.lanes >> k for k in range(1, self.lanes.bit_length())):
            other = self._shuffle(kind, total.text, "poison", [k ^ gap for k in range(self.lanes)])
            total = self.op("add", dtype, [total, Value(other, dtype, True)])
        return self._let(f"extractelement {kind} {total.text}, i32 0")

    def _finish(self, code: Code, points: int) -> None:
        """Write the sums and bins into the job's row of the output."""
        done = {False: 0, True: 0}  # of one point's sums, and of its bins
        widths = {bins: slots(code, bins)[-1] for bins in done}
        if widths[True]:
            waiting = self._let(f"load i64, ptr {self.waiting}")
            with self._seldom(self._let(f"icmp ne i64 {waiting}, 0")):
                self._empty_queue(waiting)

        def place(width: int, start: int) -> str:
            first = self._let(f"add i64 {self._let(f'mul i64 {point.text}, {width}')}, {start}")
            return self._let(f"add i64 {first}, {element.text}")

        with self.loop(points) as point:
            for (bins, dtype), alike in groupby(code.results, lambda x: (x.op == "count", x.dtype)):
                size = sum(step.size for step in alike)
                with self.loop(size) as element:
                    slot = place(widths[bins], done[bins])
                    if bins:
                        value = self._let(f"load i64, ptr {self._at('i64', self.bins, slot)}")
                    else:
                        value = self._fold_lanes(slot, dtype)
                    if dtype != F64:
                        value = self._let(f"sitofp i64 {value} to double")
                    column = place(sum(widths.values()), sum(done.values()))
                    self._do(f"store double {value}, ptr {self._at('double', '%out', column)}")
                done[bins] += size

    def kernel(self, code: Code, points: int) -> str:
        kind, width = code.results[0].op, points * sum(step.size for step in code.results)
        adds = kind in ("sum", "count")
        outputs = len(code.outputs) if kind == "store" else 1
        self.hoisting = True
        if kind != "store":
            self._do(
                f"%out = getelementptr [{width} x double], ptr %array{2 + self.tables}, i64 %j"
            )
            size = 8 * self.lanes * points * slots(code)[-1] if adds else 8 * width
            self._clear(self._reserve(size) if adds else "%out", size)
        if slots(code, bins=True)[-1]:
            self._start_bins(code, points)
        if self.crowded:
            self._do(f"%spare = getelementptr i8, ptr {self._reserve(1)}, i64 0")
        self.hoisting = False
        lowering = Lowering(code, self, self.pack, points)
        lags = adds and lowering.overlap()
        lowering.write()
        body, self.lines, self.block = self.lines, [], "%finish"
        if adds:
            self._finish(code, points)
        arrays = (
            f"%address{k} = getelementptr ptr, ptr %arrays, i64 {k}\n"
            f"%array{k} = load ptr, ptr %address{k}"
            for k in range(2 + self.tables + outputs)
        )
        rows = self.lanes * self.unroll
        return _KERNEL.format(
            arrays="\n".join(arrays),
            head="\n".join(self.head),
            body="\n".join(body),
            finish="\n".join(self.lines),
            functions="\n".join(self.functions.values()),
            pack=self.pack,
            rows=rows,
            lag=rows * lags,
            stride=rows * self.pack,
        )


_KERNEL = """
define void @kernel(ptr %arrays, ptr noalias align 64 %scratch, ptr %jobs, i64 %n_jobs,
                    i64 %words, i64 %pitch) #0 {{
entry:
{arrays}
br label %start
start:
%j = phi i64 [0, %entry], [%next_j, %end]
%record = mul i64 %j, %words
%job = getelementptr i64, ptr %jobs, i64 %record
%count = load i64, ptr %job
{head}
br label %body
body:
%row = phi i64 [0, %start], [%next_row, %again]
%summed = sub i64 %row, {lag}
%done = mul i64 %summed, {pack}
%remaining = sub i64 %count, %done
%warming = icmp slt i64 %summed, 0
%left = select i1 %warming, i64 0, i64 %remaining
%partial = icmp slt i64 %left, {stride}
{body}
br label %again
again:
%next_row = add i64 %row, {rows}
%more = icmp sgt i64 %remaining, {stride}
br i1 %more, label %body, label %finish
finish:
{finish}
br label %end
end:
%next_j = add i64 %j, 1
%other = icmp slt i64 %next_j, %n_jobs
br i1 %other, label %start, label %exit
exit:
ret void
}}
{functions}
attributes #0 = {{ nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" }}
"""
