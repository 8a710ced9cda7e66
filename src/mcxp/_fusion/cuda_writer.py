"""Spell a kernel's statements in CUDA C."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .cuda_layout import MAX_UNROLLED, Layout
from .expand import spelling
from .graph import BOOL, F32, F64, I64, U64, Code, DType
from .lower import Body, Buffer, Passes, Value, Writer

GROUP = -1  # a thread's group, read as a word of its job
_MAX_NUMBERS = 64  # passed by value; parameters may take 4 kB in all
_MAX_OWN_BYTES = 2**10  # of a thread's arrays in registers
_ROW = "((unsigned long long)row)"
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}


def _output(slot: str) -> str:
    """A lane's partial sum."""
    return f"out0[(unsigned)({slot}) * items + item]"


def c_type(dtype: DType) -> str:
    if dtype.kind in "iu":
        return f"{'un' * (dtype.kind == 'u')}signed {_INTEGERS[dtype.itemsize]}"
    return {F64: "double", F32: "float", BOOL: "bool"}[dtype]


class CudaWriter(Writer):
    target = "cuda"
    unroll = 1

    def __init__(self, pack: int, layout: Layout, stop_word: int, in_scratch: set[str]) -> None:
        self.pack, self.layout, self.stop_word = pack, layout, stop_word
        self.head: list[str] = []
        self.lines: list[str] = []
        self.names = self.reads = self.unrolled_reads = 0
        self.own_bytes = _MAX_OWN_BYTES  # that are left for arrays in registers
        self.in_scratch = in_scratch
        self.indexed_freely: set[str] = set()  # arrays that would go to local memory
        self.known: set[str] = set()  # values that are constants once short loops are unrolled
        self.numbers: dict[tuple[bool, int], str] = {}
        self.in_registers: set[str] = set()
        self.scratch: dict[DType, int] = {}
        self.offsets: dict[str, int] = {}  # of the buffers in scratch memory
        self.narrow: set[str] = set()  # 64-bit values whose upper halves are known to be zero
        self.job_words: set[str] = set()

    def _name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def _let(self, dtype: DType, expression: str) -> Value:
        name = self._name()
        statement = f"const {c_type(dtype)} {name} = ({c_type(dtype)})({expression});"
        (self.head if self.hoisting else self.lines).append(statement)
        return Value(name, dtype, True)

    def const(self, value: Any, dtype: DType) -> Value:
        if dtype.kind != "f":
            text = f"{int(value) % 2**64}ull"
        elif math.isfinite(value):
            text = float(value).hex()
        else:  # NVRTC has no INFINITY or NAN
            text = f"__longlong_as_double({int(np.float64(value).view(np.int64))}ll)"
        text = f"(({c_type(dtype)}){text})"
        self.known.add(text)
        if dtype == U64 and value < 2**32:
            self.narrow.add(text)
        return Value(text, dtype, False)

    def param(self, place: int, dtype: DType) -> Value:
        # Passed by value, a number and what follows from it take no thread's registers.
        real = dtype.kind == "f"
        if len(self.numbers) < _MAX_NUMBERS:
            self.numbers[real, place] = f"number{place}"
        read = f"{'reals' if real else 'integers'}[{place}]"
        return self._let(dtype, self.numbers.get((real, place), read))

    def job(self, word: int, dtype: DType) -> Value:
        value = self._let(dtype, "group" if word == GROUP else f"job[{word}]")
        self.job_words.add(value.text)
        return value

    def rows(self, dtype: DType) -> list[Value]:
        return [Value(f"(({c_type(dtype)})row)", dtype, True)]

    def op(self, name: str, dtype: DType, args: Sequence[Value], attr: Any = None) -> Value:
        value = self._op(name, dtype, args)
        if all(arg.text in self.known for arg in args):
            self.known.add(value.text)
        return value

    def _op(self, name: str, dtype: DType, args: Sequence[Value]) -> Value:
        texts = [arg.text for arg in args]
        if dtype == U64 and (short := self._in_32_bits(name, *texts)):
            return short
        if name == "cast":
            return self._let(dtype, texts[0])
        if name == "bitcast":
            how = "__longlong_as_double" if dtype == F64 else "__double_as_longlong"
            return self._let(dtype, f"{how}({texts[0]})")
        if name in ("add", "subtract", "multiply", "negative", "shl") and dtype.kind != "f":
            # NumPy's integers wrap; in C only unsigned ones are sure to.
            texts = [f"(unsigned{' long long' * (dtype.itemsize == 8)}){text}" for text in texts]
        if "{" in (form := spelling(name, args, "cuda")):
            return self._let(dtype, form.format(*texts))
        return self._let(dtype, f"{form}{'f' * (dtype == F32)}({', '.join(texts)})")

    def _in_32_bits(self, name: str, a: str, b: str = "", *_: str) -> Value | None:
        """A uint64 operation that needs only lower halves. NVRTC does not find these itself."""
        if name == "bitwise_and" and self.narrow & {a, b}:
            masked = self._let(U64, f"(unsigned){a} & (unsigned){b}")
            self.narrow.add(masked.text)
            return masked
        if name == "multiply" and self.narrow >= {a, b}:
            high, low = f"__umulhi({a}, {b})", f"(unsigned){a} * (unsigned){b}"
            return self._let(U64, f"(unsigned long long){high} << 32 | {low}")
        if name == "add" and a in self.job_words and b == _ROW:
            # While nothing carries, what follows from the upper half stays out of the loop.
            self.head.append(f"easy_rows = min(easy_rows, ~(unsigned){a});")
            return self._let(U64, f"easy ? {a} >> 32 << 32 | (unsigned){a} + row : {a} + row")
        return None

    def lookup(self, table: int, dtype: DType, index: Value, offset: int) -> Value:
        self.reads += 1
        return self._let(dtype, f"table{table}[{index.text} + {offset}]")

    def live(self, values: list[Value]) -> list[Value]:
        rest = enumerate(values[1:], 1)  # a row's first sample is always inside the job
        return values[:1] + [
            self._let(x.dtype, f"easy || row * {self.pack} + {p} < count ? {x.text} : 0")
            for p, x in rest
        ]

    @contextmanager
    def loop(self, count: int) -> Iterator[Value]:
        name, start, reads = self._name(), len(self.lines), self.reads
        self.lines.append("#pragma unroll 1")
        self.lines.append(f"for (int {name} = 0; {name} < {count}; ++{name}) {{")
        if count <= MAX_UNROLLED:
            self.known.add(name)
        yield Value(name, I64, False)
        self.lines.append("}")
        # Unrolled, a short loop keeps its arrays in registers. Otherwise that only crowds them.
        body, arrays = "".join(self.lines[start:]), {"sums", "counts", *self.in_registers}
        if count <= MAX_UNROLLED and any(f"{array}[" in body for array in arrays):
            self.lines[start] = "#pragma unroll"
            self.unrolled_reads += (inside := count * (self.reads - reads))
            self.reads = reads + inside

    def repeat(self, start: list[Value], passes: Passes, body: Body) -> list[Value]:
        index, state = self._name(), [Value(self._name(), x.dtype, True) for x in start]
        for x, first in zip(state, start, strict=True):
            self.lines.append(f"{c_type(x.dtype)} {x.text} = {first.text};")
        going = " | ".join(x.text for x in state[: passes.tests]) or f"{index} < {passes.count}"
        self.lines += ["#pragma unroll 1", f"for (long long {index} = 0; {going}; ++{index}) {{"]
        if not passes.count:
            stop = f"*(const volatile long long*)&integers[{self.stop_word}]"
            self.lines.append(f"if (({index} & 255) == 255 && {stop}) break;")
        # Copies, since one part of the state may become another.
        results = body(Value(index, I64, False), [self._let(x.dtype, x.text) for x in state])
        self.lines += [f"{x.text} = {y.text};" for x, y in zip(state, results, strict=True)]
        self.lines.append("}")
        return state

    def count(self, first: Value, size: int, indices: list[Value], weights: list[Value]) -> None:
        bins = self.layout.bins
        start = f"group * {self.layout.bins_in_a_group} + {first.text}"
        for k, index in enumerate(indices):
            place = f"&bins[j * {bins}ll + {start} + {index.text}]"
            weight = f"(unsigned long long){weights[k].text if weights else 1}"
            inside = f"(unsigned long long){index.text} < {size} && {start} < {bins}"
            self.lines.append(f"if ({inside}) atomicAdd({place}, {weight});")

    def buffer(self, dtype: DType, varies: bool, copies: int, size: int) -> Buffer:
        """An array that can stay in registers, or else a part of the scratch memory.

        The driver would set local memory aside for every thread that the card could hold.
        """
        name, size_in_bytes = self._name(), dtype.itemsize * size * copies
        fits = size <= MAX_UNROLLED and size_in_bytes <= self.own_bytes
        if size == 1 or (fits and name not in self.in_scratch):
            self.head.append(f"{c_type(dtype)} {name}[{size}][{copies}];")
            if size > 1:
                self.own_bytes -= size_in_bytes
                self.in_registers.add(name)
        else:
            self.offsets[name] = self.scratch.get(dtype, 0)
            self.scratch[dtype] = self.offsets[name] + size * copies
        return Buffer(name, dtype, varies, copies)

    def _place(self, buffer: Buffer, index: Value, copy: int) -> str:
        if buffer.name in self.in_registers and index.text not in self.known:
            self.indexed_freely.add(buffer.name)
        if buffer.name not in self.offsets:
            return f"{buffer.name}[{index.text}][{copy}]"
        value = f"(unsigned){index.text} * {buffer.copies} + {self.offsets[buffer.name] + copy}"
        return f"scratch_{buffer.dtype}[({value}) * threads + thread]"

    def load(self, buffer: Buffer, index: Value) -> list[Value]:
        places = (self._place(buffer, index, k) for k in range(buffer.copies))
        return [self._let(buffer.dtype, place) for place in places]

    def save(self, buffer: Buffer, index: Value, values: list[Value]) -> None:
        self.lines += [f"{self._place(buffer, index, k)} = {x.text};" for k, x in enumerate(values)]

    def totals(self, code: Code) -> list[str]:
        """Declare each thread's sums and counts. Returns the statements that write them out."""
        held, width = self.layout.held, self.layout.width
        if not held:
            self.head.append(f"for (int k = 0; k < {width}; ++k) {_output('k')} = 0;")
            return []
        added = [step for step in code.results if step.op != "count"]
        names = sorted({"sums" if step.dtype == F64 else "counts" for step in added})
        self.head += [
            f"{'double' if name == 'sums' else 'unsigned'} {name}[{held}] = {{}};" for name in names
        ]
        slot, total = f"group * {held} + k", " + ".join(f"(double){name}[k]" for name in names)
        return [
            "#pragma unroll",
            f"for (int k = 0; k < {held}; ++k)",
            f"  if ({slot} < {width}) {_output(slot)} = {total};",
        ]

    def sum(self, slot: Value, dtype: DType, terms: list[list[Value]]) -> None:
        total = f"{'sums' if dtype == F64 else 'counts'}[{slot.text}]"
        total = total if self.layout.held else _output(slot.text)
        for first, *second in zip(*terms, strict=True):
            if second:
                self.lines.append(f"{total} = fma({first.text}, {second[0].text}, {total});")
            else:
                self.lines.append(f"{total} += {first.text};")

    def sum_rows(self, table: int, width: int, indices: list[Value]) -> None:
        with self.loop(held := self.layout.held) as k:
            column = f"group * {held} + {k.text}"
            column = f"min({column}, {width - 1}u)" if width % held else column
            entries = (f"table{table}[(unsigned){i.text} * {width}ll + {column}]" for i in indices)
            self.lines.append(f"sums[{k.text}] += {' + '.join(entries)};")

    def store(self, output: int, element: Value, values: list[Value]) -> None:
        start = f"({element.text} * n_jobs + j) * pitch + row * {self.pack}"
        self.lines += [f"out{output}[{start} + {p}] = {x.text};" for p, x in enumerate(values)]
