"""Write a graph as CUDA C.

Kernels stay plain (a grid-stride loop, partial sums in an array, no barriers or atomics), so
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
from .graph import BOOL, F32, F64, Code, DType
from .lower import Buffer, Lowering, TooLarge, Value, Writer, slots

_MAX_STEPS, _MAX_TABLES, _MAX_LOCAL_BYTES, _MAX_UNROLLED = 6000, 400, 2**16, 16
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
extern "C" __global__ void kernel({parameters}) {{
  for (long long item = (long long)blockIdx.x * blockDim.x + threadIdx.x;
       item < n_jobs << lane_bits; item += (long long)gridDim.x * blockDim.x) {{
    const long long j = item >> lane_bits;
    const unsigned lanes = 1u << lane_bits, lane = (unsigned)item & (lanes - 1);
    const auto job = jobs + j * words;
    const unsigned count = (unsigned)job[0], rows = (count + {pack} - 1) / {pack};
    {head}
    for (unsigned row = lane; row < rows; row += lanes) {{
      {body}
    }}
    {finish}
  }}
}}
"""


def render(code: Code, pack: int, points: int) -> str:
    """The kernel. Its parameters are both parameter arrays, the tables, the outputs, the jobs'
    records, and then ``n_jobs``, ``words``, ``pitch`` and ``lane_bits``."""
    flat = expand(code, "cuda")
    tables = [step.dtype for step in code.steps if step.op == "table"]
    if len(flat.steps) > _MAX_STEPS or len(tables) > _MAX_TABLES:
        raise TooLarge(f"its {len(flat.steps):,} operations would take too long to compile")
    writer, finish = _CUDA(pack), []
    outputs = [step.dtype for step in flat.results]
    if flat.results[0].op != "store":
        finish, outputs = writer.totals(flat, points), [F64]
    Lowering(flat, writer, pack, points).write()
    if writer.local_bytes > _MAX_LOCAL_BYTES:
        raise TooLarge("it holds too many values for each sample")
    parameters = [
        "const double* __restrict__ reals",
        "const long long* __restrict__ integers",
        *(f"const {_type(dtype)}* __restrict__ table{k}" for k, dtype in enumerate(tables)),
        *(f"{_type(dtype)}* __restrict__ out{k}" for k, dtype in enumerate(outputs)),
        "const long long* __restrict__ jobs",
        *(f"long long {name}" for name in ("n_jobs", "words", "pitch", "lane_bits")),
    ]
    return _KERNEL.format(
        parameters=",\n    ".join(parameters),
        pack=pack,
        head="\n    ".join(writer.head),
        body="\n      ".join(writer.lines),
        finish="\n    ".join(finish),
    )


def _type(dtype: DType) -> str:
    if dtype.kind in "iu":
        return f"{'un' * (dtype.kind == 'u')}signed {_INTEGERS[dtype.itemsize]}"
    return {F64: "double", F32: "float", BOOL: "bool"}[dtype]


class _CUDA(Writer):
    target = "cuda"
    unroll = 1

    def __init__(self, pack: int) -> None:
        self.pack = pack
        self.head: list[str] = []
        self.lines: list[str] = []
        self.names = self.local_bytes = 0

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
        return Value(f"(({_type(dtype)}){text})", dtype, False)

    def param(self, place: int, dtype: DType) -> Value:
        return self._let(dtype, f"{'reals' if dtype.kind == 'f' else 'integers'}[{place}]")

    def job(self, word: int, dtype: DType) -> Value:
        return self._let(dtype, f"job[{word}]")

    def rows(self, dtype: DType) -> list[Value]:
        return [self._let(dtype, "row")]

    def op(self, name: str, dtype: DType, args: Sequence[Value], attr: Any = None) -> Value:
        texts = [arg.text for arg in args]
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

    def lookup(self, table: int, dtype: DType, index: Value, offset: int) -> Value:
        return self._let(dtype, f"table{table}[{index.text} + {offset}]")

    def live(self, values: list[Value]) -> list[Value]:
        rest = enumerate(values[1:], 1)  # a row's first sample is always inside the job
        return values[:1] + [
            self._let(x.dtype, f"row * {self.pack} + {p} < count ? {x.text} : 0") for p, x in rest
        ]

    @contextmanager
    def loop(self, count: int) -> Iterator[Value]:
        name = self._name()
        # Unrolled, a short loop keeps its buffers in registers.
        self.lines.append("#pragma unroll" if count <= _MAX_UNROLLED else "#pragma unroll 1")
        self.lines.append(f"for (int {name} = 0; {name} < {count}; ++{name}) {{")
        yield Value(name, np.dtype("int64"), False)
        self.lines.append("}")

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
        names = {"sums" if step.dtype == F64 else "counts" for step in code.results}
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
            entries = (f"table{table}[{i.text} * {width} + {k.text}]" for i in indices)
            self.lines.append(f"sums[{k.text}] += {' + '.join(entries)};")

    def store(self, output: int, element: Value, values: list[Value]) -> None:
        start = f"({element.text} * n_jobs + j) * pitch + row * {self.pack}"
        self.lines += [f"out{output}[{start} + {p}] = {x.text};" for p, x in enumerate(values)]
