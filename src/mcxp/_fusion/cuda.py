"""Write a graph as CUDA C.

Kernels stay plain (a grid-stride loop, partial sums in an array, no barriers, and atomics only for
integers), so
their results do not depend on scheduling and a host compiler can run them. Each job is shared
between ``1 << lane_bits`` threads. ``fold`` then adds their partial sums in a fixed order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .expand import expand, spelling
from .graph import BOOL, F32, F64, I64, U64, Code, DType
from .lower import Body, Buffer, Lowering, Passes, TooLarge, Value, Writer, slots

BLOCK = 128  # threads
_MAX_STEPS, _MAX_TABLES, _MAX_LOCAL_BYTES, _MAX_UNROLLED = 6000, 400, 2**16, 16
_MAX_REPEATED = 600  # steps
_ROW = "((unsigned long long)row)"
_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long long"}

FOLD = """
extern "C" __global__ void fold(const double* partial, double* out, long long n, long long lanes) {
  for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < n;
       i += (long long)gridDim.x * blockDim.x) {
    double total = 0;
    for (long long lane = 0; lane < lanes; ++lane) total += partial[lane * n + i];
    out[i] = total;
  }
}
"""

_KERNEL = """
extern "C" __global__ void {bounds}kernel({parameters}) {{
  for (long long item = (long long)blockIdx.x * blockDim.x + threadIdx.x;
       item < n_jobs << lane_bits; item += (long long)gridDim.x * blockDim.x) {{
    const long long j = item >> lane_bits;
    const unsigned lanes = 1u << lane_bits, lane = (unsigned)item & (lanes - 1);
    const auto job = jobs + j * words;
    const unsigned count = (unsigned)job[0], rows = (count + {pack} - 1) / {pack};
    unsigned row = lane, easy_rows = count / {pack};
    {head}
    {loops}
    {finish}
  }}
}}
"""

# An easy row has no padding, and no carry in its position. Nearly all are, so short kernels run
# them in a first copy of the loop that tests for neither.
_LOOP = """for (; row < {stop}; row += lanes) {{
      const bool easy = {easy};
      {body}
    }}"""


def render(code: Code, pack: int, points: int) -> str:
    """The kernel. Its parameters are both parameter arrays, the tables, the outputs, the jobs'
    records, and then ``n_jobs``, ``words``, ``pitch`` and ``lane_bits``."""
    flat = expand(code, "cuda")
    tables = [step.dtype for step in code.steps if step.op == "table"]
    if len(flat.steps) > _MAX_STEPS or len(tables) > _MAX_TABLES:
        raise TooLarge(f"its {len(flat.steps):,} operations would take too long to compile")
    n_bins = points * slots(flat, bins=True)[-1]
    writer, finish = _CUDA(pack, code.stop_word, n_bins), []
    outputs = [step.dtype for step in flat.results]
    if not (stores := flat.results[0].op == "store"):
        finish, outputs = writer.totals(flat, points), [F64]
    Lowering(flat, writer, pack, points).write()
    if writer.local_bytes > _MAX_LOCAL_BYTES:
        raise TooLarge("it holds too many values for each sample")
    parameters = [
        "const double* __restrict__ reals",
        "const long long* __restrict__ integers",
        *(f"const {_type(dtype)}* __restrict__ table{k}" for k, dtype in enumerate(tables)),
        *(f"{_type(dtype)}* __restrict__ out{k}" for k, dtype in enumerate(outputs)),
        *["unsigned long long* __restrict__ bins"] * bool(n_bins),
        "const long long* __restrict__ jobs",
        *(f"long long {name}" for name in ("n_jobs", "words", "pitch", "lane_bits")),
    ]
    loops = [("rows", "false")]
    if pack > 1 and not stores and len(flat.steps) <= _MAX_REPEATED:
        loops.insert(0, ("easy_rows", "true"))
    body = "\n      ".join(writer.lines)
    # Left alone, NVRTC fits a narrow gather into 32 registers by recomputing its constants.
    gathers = flat.results[0].op == "sum_rows" and flat.results[0].size <= 4
    return _KERNEL.format(
        bounds=f"__launch_bounds__({BLOCK}, 6) " * gathers,
        parameters=",\n    ".join(parameters),
        pack=pack,
        head="\n    ".join(writer.head),
        loops="\n    ".join(_LOOP.format(stop=stop, easy=easy, body=body) for stop, easy in loops),
        finish="\n    ".join(finish),
    )


def _type(dtype: DType) -> str:
    if dtype.kind in "iu":
        return f"{'un' * (dtype.kind == 'u')}signed {_INTEGERS[dtype.itemsize]}"
    return {F64: "double", F32: "float", BOOL: "bool"}[dtype]


class _CUDA(Writer):
    target = "cuda"
    unroll = 1

    def __init__(self, pack: int, stop_word: int, n_bins: int) -> None:
        self.pack, self.stop_word, self.n_bins = pack, stop_word, n_bins
        self.head: list[str] = []
        self.lines: list[str] = []
        self.names = self.local_bytes = 0
        self.narrow: set[str] = set()  # 64-bit values whose upper halves are known to be zero
        self.job_words: set[str] = set()

    def _name(self) -> str:
        self.names += 1
        return f"v{self.names}"

    def _let(self, dtype: DType, expression: str) -> Value:
        name = self._name()
        statement = f"const {_type(dtype)} {name} = ({_type(dtype)})({expression});"
        (self.head if self.hoisting else self.lines).append(statement)
        return Value(name, dtype, True)

    def const(self, value: Any, dtype: DType) -> Value:
        if dtype.kind != "f":
            text = f"{int(value) % 2**64}ull"
        elif math.isfinite(value):
            text = float(value).hex()
        else:  # NVRTC has no INFINITY or NAN
            text = f"__longlong_as_double({int(np.float64(value).view(np.int64))}ll)"
        text = f"(({_type(dtype)}){text})"
        if dtype == U64 and value < 2**32:
            self.narrow.add(text)
        return Value(text, dtype, False)

    def param(self, place: int, dtype: DType) -> Value:
        return self._let(dtype, f"{'reals' if dtype.kind == 'f' else 'integers'}[{place}]")

    def job(self, word: int, dtype: DType) -> Value:
        value = self._let(dtype, f"job[{word}]")
        self.job_words.add(value.text)
        return value

    def rows(self, dtype: DType) -> list[Value]:
        return [Value(f"(({_type(dtype)})row)", dtype, True)]

    def op(self, name: str, dtype: DType, args: Sequence[Value], attr: Any = None) -> Value:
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
        return self._let(dtype, f"table{table}[{index.text} + {offset}]")

    def live(self, values: list[Value]) -> list[Value]:
        rest = enumerate(values[1:], 1)  # a row's first sample is always inside the job
        return values[:1] + [
            self._let(x.dtype, f"easy || row * {self.pack} + {p} < count ? {x.text} : 0")
            for p, x in rest
        ]

    @contextmanager
    def loop(self, count: int) -> Iterator[Value]:
        name = self._name()
        # Unrolled, a short loop keeps its buffers in registers.
        self.lines.append("#pragma unroll" if count <= _MAX_UNROLLED else "#pragma unroll 1")
        self.lines.append(f"for (int {name} = 0; {name} < {count}; ++{name}) {{")
        yield Value(name, I64, False)
        self.lines.append("}")

    def repeat(self, start: list[Value], passes: Passes, body: Body) -> list[Value]:
        index, state = self._name(), [Value(self._name(), x.dtype, True) for x in start]
        for x, first in zip(state, start, strict=True):
            self.lines.append(f"{_type(x.dtype)} {x.text} = {first.text};")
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
        for k, index in enumerate(indices):
            place = f"&bins[j * {self.n_bins} + {first.text} + {index.text}]"
            weight = f"(unsigned long long){weights[k].text if weights else 1}"
            inside = f"(unsigned long long){index.text} < {size}"
            self.lines.append(f"if ({inside}) atomicAdd({place}, {weight});")

    def buffer(self, dtype: DType, varies: bool, copies: int, size: int) -> Buffer:
        name = self._name()
        self.head.append(f"{_type(dtype)} {name}[{size}][{copies}];")
        self.local_bytes += dtype.itemsize * size * copies
        return Buffer(name, dtype, varies, copies)

    def load(self, buffer: Buffer, index: Value) -> list[Value]:
        place = f"{buffer.name}[{index.text}]"
        return [self._let(buffer.dtype, f"{place}[{k}]") for k in range(buffer.copies)]

    def save(self, buffer: Buffer, index: Value, values: list[Value]) -> None:
        self.lines += [
            f"{buffer.name}[{index.text}][{k}] = {x.text};" for k, x in enumerate(values)
        ]

    def totals(self, code: Code, points: int) -> list[str]:
        """Declare each thread's sums and counts. Returns the statements that write them out."""
        width = points * slots(code)[-1]
        if not width:
            return []
        names = {"sums" if x.dtype == F64 else "counts" for x in code.results if x.op != "count"}
        self.head += [
            f"{'double' if name == 'sums' else 'unsigned'} {name}[{width}] = {{}};"
            for name in sorted(names)
        ]
        self.local_bytes += 8 * width
        return [
            "#pragma unroll" if width <= 4 * _MAX_UNROLLED else "#pragma unroll 1",
            f"for (int k = 0; k < {width}; ++k)",
            f"  out0[(lane * n_jobs + j) * {width} + k] = "
            + " + ".join(f"(double){name}[k]" for name in sorted(names))
            + ";",
        ]

    def sum(self, slot: Value, dtype: DType, terms: list[list[Value]]) -> None:
        total = f"{'sums' if dtype == F64 else 'counts'}[{slot.text}]"
        for first, *second in zip(*terms, strict=True):
            if second:
                self.lines.append(f"{total} = fma({first.text}, {second[0].text}, {total});")
            else:
                self.lines.append(f"{total} += {first.text};")

    def sum_rows(self, table: int, width: int, indices: list[Value]) -> None:
        with self.loop(width) as k:
            entries = (f"table{table}[(unsigned){i.text} * {width}ll + {k.text}]" for i in indices)
            self.lines.append(f"sums[{k.text}] += {' + '.join(entries)};")

    def store(self, output: int, element: Value, values: list[Value]) -> None:
        start = f"({element.text} * n_jobs + j) * pitch + row * {self.pack}"
        self.lines += [f"out{output}[{start} + {p}] = {x.text};" for p, x in enumerate(values)]
