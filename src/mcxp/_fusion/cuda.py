"""Write a graph as CUDA C.

Kernels stay plain (a grid-stride loop, partial sums in an array, no barriers, and atomics only for
integers), so their results do not depend on scheduling and a host compiler can run them. Each job
is shared between threads as `Layout` says. ``fold`` then adds their partial sums in a fixed order.
"""

from __future__ import annotations

from typing import NamedTuple

from .cuda_layout import Layout
from .cuda_writer import GROUP, CudaWriter, c_type
from .expand import expand
from .graph import BOOL, F64, I64, Code, DType, Node, Step, const, freeze, thaw
from .lower import Lowering, TooLarge

BLOCK = 128  # threads
_MAX_STEPS, _MAX_TABLES = 12_000, 400  # parameters may take 4 kB in all
_MAX_SCRATCH_BYTES = 2**16  # for a thread
_MAX_UNROLLED_READS = 80
_MAX_REPEATED = 600  # steps

_FIND = """
template <class Starts>
__device__ inline unsigned job_of(unsigned item, unsigned n_jobs, Starts starts) {
  unsigned j = 0;
  for (unsigned left = n_jobs; left > 1; left -= left / 2)
    if (starts[j + left / 2] <= item) j += left / 2;
  return j;
}
"""

# Both arrays have the axes (sum, lane of any job). A job's new lane m adds its old ones m,
# m + lanes, and so on, so that neighbouring threads read neighbouring values.
FOLD = (
    _FIND
    + """
extern "C" __global__ void fold(const double* __restrict__ partial, double* __restrict__ out,
    const unsigned* __restrict__ before, const unsigned* __restrict__ starts,
    long long n_jobs, long long width) {
  const unsigned items = starts[n_jobs], size = items * width;
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x) {
    const unsigned item = i % items, j = job_of(item, n_jobs, starts);
    const unsigned lanes = starts[j + 1] - starts[j], first = i / items * before[n_jobs];
    double total = 0;
    for (unsigned k = before[j] + item - starts[j]; k < before[j + 1]; k += lanes)
      total += partial[first + k];
    out[i] = total;
  }
}
"""
)

_KERNEL = """
extern "C" __global__ void {bounds}kernel({parameters}) {{
  const unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  for (unsigned turn = thread; turn < items * {groups}; turn += threads) {{
    const unsigned group = {group}, item = turn - group * items, j = job_of(item, n_jobs, starts);
    const unsigned lanes = starts[j + 1] - starts[j];
    const auto job = jobs + j * words;
    const unsigned count = (unsigned)job[0], rows = (count + {pack} - 1) / {pack};
    unsigned row = item - starts[j], easy_rows = count / {pack};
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


class Source(NamedTuple):
    """A kernel. Its parameters are ``numbers``, both arrays of numbers, the tables, the outputs,
    any bins, the scratch arrays, the jobs' records, where each job's lanes start, and then
    ``n_jobs``, ``words``, ``pitch`` and ``items``, the lanes of all jobs."""

    text: str
    layout: Layout
    numbers: list[tuple[bool, int]]  # whether each is a float, and its place in its array
    scratch: dict[DType, int]  # values for each thread


def render(code: Code, pack: int, points: int) -> Source:
    flat = expand(code, "cuda")
    tables = [step.dtype for step in code.steps if step.op == "table"]
    if len(flat.steps) > _MAX_STEPS or len(tables) > _MAX_TABLES:
        raise TooLarge(f"its {len(flat.steps):,} operations would take too long to compile")
    layout = Layout.of(flat, pack, points)
    stores = flat.results[0].op == "store"
    outputs = [step.dtype for step in flat.results] if stores else [F64]
    if layout.points < points:
        flat = _in_groups(flat, layout.points, points)
    in_scratch: set[str] = set()
    while True:  # only writing it shows which arrays cannot stay in registers
        writer = CudaWriter(pack, layout, code.stop_word, in_scratch)
        finish = [] if stores else writer.totals(flat)
        Lowering(flat, writer, pack, layout.points).write()
        # NVRTC keeps what unrolled loops read from tables in registers, even if they then spill.
        crowded = writer.unrolled_reads > _MAX_UNROLLED_READS
        if not (unfit := writer.in_registers if crowded else writer.indexed_freely):
            break
        in_scratch |= unfit
    if sum(dtype.itemsize * size for dtype, size in writer.scratch.items()) > _MAX_SCRATCH_BYTES:
        raise TooLarge("it holds too many values for each sample")
    parameters = [
        *(
            f"{'double' if real else 'long long'} {name}"
            for (real, _), name in writer.numbers.items()
        ),
        "const double* __restrict__ reals",
        "const long long* __restrict__ integers",
        *(f"const {c_type(dtype)}* __restrict__ table{k}" for k, dtype in enumerate(tables)),
        *(f"{c_type(dtype)}* __restrict__ out{k}" for k, dtype in enumerate(outputs)),
        *["unsigned long long* __restrict__ bins"] * bool(layout.bins),
        *(f"{c_type(dtype)}* __restrict__ scratch_{dtype}" for dtype in writer.scratch),
        "const long long* __restrict__ jobs",
        "const unsigned* __restrict__ starts",
        *(f"long long {name}" for name in ("n_jobs", "words", "pitch")),
        "unsigned items",
    ]
    loops = [("rows", "false")]
    if pack > 1 and not stores and len(flat.steps) <= _MAX_REPEATED:
        loops.insert(0, ("easy_rows", "true"))
    body = "\n      ".join(writer.lines)
    # Left alone, NVRTC fits a narrow gather into 32 registers by recomputing its constants.
    gathers = flat.results[0].op == "sum_rows" and flat.results[0].size <= 4
    text = _KERNEL.format(
        bounds=f"__launch_bounds__({BLOCK}, 6) " * gathers,
        parameters=",\n    ".join(parameters),
        groups=layout.groups,
        group="turn / items" if layout.groups > 1 else 0,
        pack=pack,
        head="\n    ".join(writer.head),
        loops="\n    ".join(_LOOP.format(stop=stop, easy=easy, body=body) for stop, easy in loops),
        finish="\n    ".join(finish),
    )
    return Source(_FIND + text, layout, list(writer.numbers), writer.scratch)


def _in_groups(flat: Code, size: int, points: int) -> Code:
    """The graph for a thread that takes `size` points. The last group repeats the final one."""

    def shifted(step: Step, _: list[Node]) -> Node | None:
        if step.op != "point":
            return None
        first = Node("multiply", I64, (Node("job", I64, attr=GROUP), const(size, I64)))
        point, last = Node("add", I64, (first, Node("point", I64))), const(points - 1, I64)
        return Node("where", I64, (Node("less", BOOL, (point, last)), point, last))

    return freeze(thaw(flat, shifted))[0]
