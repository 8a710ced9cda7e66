"""Write a graph as LLVM text, in explicit vectors.

The kernel is ``void kernel(ptr arrays, ptr scratch, ptr jobs, i64 n_jobs, i64 words, i64 pitch)``.
``arrays`` points to the addresses of the float parameters, the integer parameters, the tables and
the outputs. A job's record has ``words`` words. Stored outputs give each job ``pitch`` samples.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from .expand import expand, spelling
from .graph import BOOL, F32, F64, I64, Code, DType
from .lower import Buffer, Lowering, TooLarge, Value, Writer, inline, slots
from .ops import OPS

ROW_PANEL = 8  # tables for `sum_rows` are 1, 2 or 4 columns wide, or a multiple of this
_LONG_FUNCTIONS = frozenset(name for name, op in OPS.items() if op.cuda and not op.llvm)
_MAX_INLINED, _MAX_STEPS, _MAX_SCRATCH = 900, 6000, 2**26
_BYTE = np.dtype("uint8")
_UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


class Source(NamedTuple):
    text: str
    scratch: int  # bytes, aligned to 64
    stride: int  # samples in one pass of the loop over rows


def render(code: Code, pack: int, points: int, register_bytes: int) -> Source:
    """The kernel for a CPU whose vector registers have `register_bytes`."""
    narrow = any(step.op == "pack" and step.dtype == F32 for step in code.steps)
    lanes = register_bytes // (4 if narrow else 8)
    flat = expand(code, "llvm")
    # Independent rows hide the multiplier's latency; too many of them spill registers.
    unroll = 2 if narrow else 4
    import os

    unroll = int(os.environ.get("UN", unroll))
    lanes = int(os.environ.get("LA", lanes))
    if len(flat.steps) > _MAX_INLINED:
        flat, lanes, unroll = expand(code, "llvm", _LONG_FUNCTIONS), 2 * register_bytes // 8, 1
    if len(flat.steps) > _MAX_STEPS:
        raise TooLarge(f"its {len(flat.steps):,} operations would take too long to compile")
    writer = _LLVM(lanes, unroll, pack, sum(step.op == "table" for step in code.steps))
    text = writer.kernel(flat, points)
    if writer.scratch > _MAX_SCRATCH:
        raise TooLarge("it holds too many values for each sample")
    return Source(text, writer.scratch, lanes * unroll * pack)


def _scalar(dtype: DType) -> str:
    return {F64: "double", F32: "float", BOOL: "i1"}.get(dtype) or f"i{8 * dtype.itemsize}"


def _conversion(source: DType, target: DType) -> str:
    grows = target.itemsize > source.itemsize or source == BOOL
    if source.kind == "f":
        return ("fpext" if grows else "fptrunc") if target.kind == "f" else "saturate"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if grows:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if target.itemsize < source.itemsize else "bitcast"


class _LLVM(Writer):
    target = "llvm"

    def __init__(self, lanes: int, unroll: int, pack: int, tables: int) -> None:
        self.lanes, self.unroll, self.pack, self.tables = lanes, unroll, pack, tables
        self.head: list[str] = []  # once for each job
        self.lines: list[str] = []
        self.functions: dict[str, str] = {}
        self.splats: dict[str, str] = {}
        self.lane_values: dict[str, list[str]] = {}
        self.names = self.scratch = 0
        self.block = "%body"

    # Text

    def _name(self) -> str:
        self.names += 1
        return f"%v{self.names}"

    def _do(self, *statements: str) -> None:
        (self.head if self.hoisting else self.lines).extend(statements)

    def _let(self, expression: str) -> str:
        name = self._name()
        self._do(f"{name} = {expression}")
        return name

    def _label(self, block: str) -> None:
        self._do(f"{block[1:]}:")
        self.block = block

    def _type(self, dtype: DType, varies: bool = True) -> str:
        return f"<{self.lanes} x {_scalar(dtype)}>" if varies else _scalar(dtype)

    def _value(self, expression: str, dtype: DType, varies: bool) -> Value:
        return self._known(self._let(expression), dtype, varies)

    def _known(self, name: str, dtype: DType, varies: bool) -> Value:
        if not varies:  # spread now, where it dominates every use; LLVM drops the unused ones
            kind = self._type(dtype)
            first = self._let(f"insertelement {kind} poison, {_scalar(dtype)} {name}, i32 0")
            self.splats[name] = self._shuffle(kind, first, "poison", [0] * self.lanes)
        return Value(name, dtype, varies)

    def _shuffle(self, kind: str, a: str, b: str, order: Sequence[int]) -> str:
        mask = ", ".join(f"i32 {k}" for k in order)
        return self._let(f"shufflevector {kind} {a}, {kind} {b}, <{len(order)} x i32> <{mask}>")

    def _text(self, value: Value, varies: bool = True) -> str:
        if value.varies or not varies:
            return value.text
        return self.splats.get(value.text) or f"splat ({_scalar(value.dtype)} {value.text})"

    def _call(self, name: str, result: str, args: Sequence[tuple[str, str]]) -> str:
        kinds = ", ".join(kind for kind, _ in args)
        self.functions.setdefault(name, f"declare {result} @{name}({kinds})")
        return f"call {result} @{name}({', '.join(f'{kind} {text}' for kind, text in args)})"

    def _suffix(self, dtype: DType, varies: bool = True) -> str:
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self.lanes}{element}" if varies else element

    def _at(self, kind: str, base: str, index: object) -> str:
        return self._let(f"getelementptr {kind}, ptr {base}, i64 {index}")

    def _reserve(self, size: int) -> str:
        name = self._name()
        self.head.append(f"{name} = getelementptr i8, ptr %scratch, i64 {self.scratch}")
        self.scratch += -(-size // 64) * 64
        return name

    # Values

    def const(self, value: Any, dtype: DType) -> Value:
        if dtype.kind == "f":
            return Value(f"0x{struct.pack('>d', value).hex()}", dtype, False)
        return Value(str(int(value)), dtype, False)

    def param(self, place: int, dtype: DType) -> Value:
        held = F64 if dtype.kind == "f" else I64
        address = self._at("i64", "%array0" if held == F64 else "%array1", place)
        value = self._value(f"load {_scalar(held)}, ptr {address}", held, False)
        return value if held == dtype else self.op("cast", dtype, [value])

    def job(self, word: int, dtype: DType) -> Value:
        return self._value(f"load i64, ptr {self._at('i64', '%job', word)}", dtype, False)

    def _counting(self, start: int, step: int) -> str:
        return f"<{', '.join(f'i64 {start + step * k}' for k in range(self.lanes))}>"

    def rows(self, dtype: DType) -> list[Value]:
        kind, first = self._type(I64), self._text(self._known("%row", I64, False))
        starts = (self._counting(u * self.lanes, 1) for u in range(self.unroll))
        return [self._value(f"add {kind} {first}, {start}", dtype, True) for start in starts]

    def op(self, name: str, dtype: DType, args: Sequence[Value], attr: Any = None) -> Value:
        varies = any(arg.varies for arg in args)
        if name == "rarely":
            return self._rarely(args, attr)
        if name == "where" and varies and not args[0].varies:
            kind, (_, a, b) = self._type(dtype), map(self._text, args)
            return self._value(f"select i1 {args[0].text}, {kind} {a}, {kind} {b}", dtype, True)
        typed = [(self._type(arg.dtype, varies), self._text(arg, varies)) for arg in args]
        texts, kind, result = [text for _, text in typed], typed[-1][0], self._type(dtype, varies)
        if name == "cast" and dtype == BOOL:
            return self.op("not_equal", BOOL, [args[0], self.const(0, args[0].dtype)])
        if name in ("cast", "bitcast"):
            how = _conversion(args[0].dtype, dtype) if name == "cast" else name
            expression = f"{how} {kind} {texts[0]} to {result}"
            if how == "saturate":  # out of range is undefined, but must not poison the kernel
                how = "fptosi" if dtype.kind == "i" else "fptoui"
                expression = f"freeze {result} {self._let(f'{how} {kind} {texts[0]} to {result}')}"
        elif (form := spelling(name, args, "llvm")) is None:
            expression = self._subroutine(name, args[0].dtype, varies, typed)
        elif form.startswith("llvm."):
            expression = self._call(f"{form}.{self._suffix(dtype, varies)}", result, typed)
        elif form.startswith("c."):
            expression = self._library(form[2:], dtype, varies, typed)
        elif "{" in form:
            expression = form.format(*texts, T=kind, B=self._type(BOOL, varies))
        else:
            expression = f"{form} {kind} {', '.join(texts)}"
        return self._value(expression, dtype, varies)

    @contextmanager
    def _function(self, name: str, kind: str, arity: int) -> Iterator[list[str]]:
        """Write a function aside; the caller ends it with a ``ret``."""
        outer = self.lines, self.block, self.hoisting
        self.lines, self.block, self.hoisting = [], "%entry", False
        args = [self._name() for _ in range(arity)]
        yield args
        signature = f"{kind} @{name}({', '.join(f'{kind} {arg}' for arg in args)})"
        self.functions[name] = "\n".join([f"define {signature} #0 {{", "entry:", *self.lines, "}"])
        self.lines, self.block, self.hoisting = outer

    def _subroutine(self, op: str, dtype: DType, varies: bool, typed: list[Any]) -> str:
        """A call to one shared copy of a long function, which keeps a large kernel small."""
        name, kind = f"mcxp.{op}.{self._suffix(dtype, varies)}", self._type(dtype, varies)
        if name not in self.functions:
            with self._function(name, kind, len(typed)) as args:
                result = inline(self, op, [self._known(arg, dtype, varies) for arg in args])
                self._do(f"ret {kind} {result.text}")
        return self._call(name, kind, typed)

    def _library(self, function: str, dtype: DType, varies: bool, typed: list[Any]) -> str:
        """A call to the C library, lane by lane."""
        element, kind = _scalar(dtype), self._type(dtype)
        function += "f" * (dtype == F32)
        if not varies:
            return self._call(function, element, typed)
        if (name := f"mcxp.each.{function}") not in self.functions:
            with self._function(name, kind, len(typed)) as args:
                result = "poison"
                for k in range(self.lanes):
                    lane = [
                        (element, self._let(f"extractelement {kind} {x}, i32 {k}")) for x in args
                    ]
                    value = self._let(self._call(function, element, lane))
                    result = self._let(f"insertelement {kind} {result}, {element} {value}, i32 {k}")
                self._do(f"ret {kind} {result}")
        return self._call(name, kind, typed)

    @contextmanager
    def _seldom(self, condition: str) -> Iterator[None]:
        """Statements that seldom run. Afterwards `_merge` picks between two values."""
        inside, after, before = self._name(), self._name(), self.block
        self._do(f"br i1 {condition}, label {inside}, label {after}, {_UNLIKELY}")
        self._label(inside)
        yield
        self.paths = before, self.block
        self._do(f"br label {after}")
        self._label(after)

    def _merge(self, usual: Value, seldom: Value) -> Value:
        choices = f"[{self._text(usual)}, {self.paths[0]}], [{seldom.text}, {self.paths[1]}]"
        return self._value(f"phi {self._type(usual.dtype)} {choices}", usual.dtype, True)

    def _rarely(self, args: Sequence[Value], function: str) -> Value:
        (rare, usual, *operands), dtype, varies = args, args[1].dtype, args[1].varies
        typed = [(self._type(dtype, varies), self._text(x, varies)) for x in operands]
        if not varies:
            return self._value(self._library(function, dtype, False, typed), dtype, False)
        reduce = f"llvm.vector.reduce.or.v{self.lanes}i1"
        with self._seldom(
            self._let(self._call(reduce, "i1", [(self._type(BOOL), self._text(rare))]))
        ):
            exact = self._value(self._library(function, dtype, True, typed), dtype, True)
            mended = self.op("where", dtype, [rare, exact, usual])
        return self._merge(usual, mended)

    def live(self, values: list[Value]) -> list[Value]:
        kind, dtype, masked = self._type(I64), values[0].dtype, []
        with self._seldom("%partial"):
            left = self._text(self._known("%left", I64, False))
            for k, value in enumerate(values):
                p, u = divmod(k, self.unroll)
                sample = self._counting(u * self.lanes * self.pack + p, self.pack)
                alive = self._value(f"icmp slt {kind} {sample}, {left}", BOOL, True)
                masked.append(self.op("where", dtype, [alive, value, self.const(0, dtype)]))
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
        element, held = _scalar(_BYTE if dtype == BOOL else dtype), I64 if dtype == BOOL else dtype
        base = self._at(element, f"%array{2 + table}", offset)
        result = "poison"
        for k, lane in enumerate(self._lanes(index) if index.varies else [index.text]):
            entry = self._let(f"load {element}, ptr {self._at(element, base, lane)}")
            if dtype == BOOL:
                entry = self._let(f"zext i8 {entry} to i64")
            if index.varies:
                entry = self._let(
                    f"insertelement {self._type(held)} {result}, {_scalar(held)} {entry}, i32 {k}"
                )
            result = entry
        value = self._known(result, held, index.varies)
        return self.op("cast", BOOL, [value]) if dtype == BOOL else value

    @contextmanager
    def loop(self, count: int) -> Iterator[Value]:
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
        scalar = _scalar(values[0].dtype)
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

    def _fold_lanes(self, code: Code, points: int) -> None:
        """Add up each sum's lanes, in a fixed order, into the job's row of the output."""
        starts = slots(code)
        with self.loop(points) as point:
            first = self._let(f"mul i64 {point.text}, {starts[-1]}")
            for step, start in zip(code.results, starts, strict=False):
                with self.loop(step.size) as element:
                    slot = self._let(
                        f"add i64 {self._let(f'add i64 {first}, {start}')}, {element.text}"
                    )
                    (total,) = self.load(
                        Buffer("%scratch", step.dtype, True, 1), Value(slot, I64, False)
                    )
                    kind = self._type(step.dtype)
                    for gap in (self.lanes >> k for k in range(1, self.lanes.bit_length())):
                        other = self._shuffle(
                            kind, total.text, "poison", [k ^ gap for k in range(self.lanes)]
                        )
                        total = self.op("add", step.dtype, [total, Value(other, step.dtype, True)])
                    value = self._let(f"extractelement {kind} {total.text}, i32 0")
                    if step.dtype != F64:
                        value = self._let(f"sitofp i64 {value} to double")
                    self._do(f"store double {value}, ptr {self._at('double', '%out', slot)}")

    def kernel(self, code: Code, points: int) -> str:
        kind, width = code.results[0].op, points * slots(code)[-1]
        outputs = len(code.outputs) if kind == "store" else 1
        self.hoisting = True
        if kind != "store":
            self._do(
                f"%out = getelementptr [{width} x double], ptr %array{2 + self.tables}, i64 %j"
            )
            totals = ("%out", 8 * width)
            if kind == "sum":
                totals = (self._reserve(8 * self.lanes * width), 8 * self.lanes * width)
            cleared = [("ptr", totals[0]), ("i8", "0"), ("i64", str(totals[1])), ("i1", "false")]
            self._do(self._call("llvm.memset.p0.i64", "void", cleared))
        self.hoisting = False
        Lowering(code, self, self.pack, points).write()
        body, self.lines, self.block = self.lines, [], "%finish"
        if kind == "sum":
            self._fold_lanes(code, points)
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
%done = mul i64 %row, {pack}
%left = sub i64 %count, %done
%partial = icmp slt i64 %left, {stride}
{body}
br label %again
again:
%next_row = add i64 %row, {rows}
%more = icmp sgt i64 %left, {stride}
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
