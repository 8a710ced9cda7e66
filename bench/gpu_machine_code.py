"""Compare the machine code of the generated CUDA kernels with hand-written ones. Needs no GPU.

    python bench/gpu_machine_code.py [--show]

It needs g++, cuda-bindings, nvidia-cuda-nvrtc, nvidia-cuda-nvdisasm, and the headers in
nvidia-curand, nvidia-cuda-runtime, nvidia-cuda-crt and nvidia-cuda-cccl. It fails if one of our
inner loops is more than 10% longer than the hand-written one, or if it uses local memory.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / name) for name in ("src", "tests", "bench")]

import cuda_host  # noqa: E402
import pages  # noqa: E402
from cuda.bindings import nvrtc  # noqa: E402
from cuda.pathfinder import find_nvidia_binary_utility  # noqa: E402
from gpu_peers import KERNELS, include_options  # noqa: E402
from gpu_works import WORKS  # noqa: E402

from mcxp._backends.cupy import OPTIONS  # noqa: E402

ARCHITECTURE, ALLOWED = "sm_90", 1.10
#: The work and its hand-written kernel, the samples that each takes from a Philox block, and an n.
COMPARED = {
    "π": ("pi", "pi", 2, 1000),
    "European call": ("call", "call", 2, 1000),
    "Asian call, each step": ("path", "path", 2, 1000),
    "Sweep, each strike": ("sweep", "sweep", 20, 1000),
    "Bootstrap's block gather": ("bootstrap", "gather", 8, 99_999),
}
# Philox's first multiplier, as nvdisasm writes it. A block has nine or ten multiplications by it.
MULTIPLIER = re.compile(r"IMAD\.(WIDE|HI)\.U32 .*(-0x2daee0ad|0xd2511f53)")


class Loop(NamedTuple):
    instructions: list[str]
    samples: float
    registers: int
    local: int

    @property
    def per_sample(self):
        return len(self.instructions) / self.samples

    def cells(self):
        doubles = sum(bool(re.search(r"\bD(ADD|MUL|FMA|SETP)", x)) for x in self.instructions)
        return [f"{self.per_sample:.1f}", f"{doubles / self.samples:.1f}", *map(str, self[2:])]


def nvdisasm(*arguments):
    program = find_nvidia_binary_utility("nvdisasm")
    if not program:
        sys.exit("nvdisasm is missing; install nvidia-cuda-nvdisasm")
    return subprocess.run([program, *arguments], check=True, capture_output=True, text=True).stdout


def inner_loop(source, options, name, samples_per_block):
    """Of the innermost loops that run Philox, the first with the most blocks in a pass."""
    others = rf'extern "C" __global__ (?=void (?!.*\b{name}\())'
    source = re.sub(others, "__device__ inline ", source)
    compiled = cuda_host.nvrtc_compile(source, ARCHITECTURE, options)
    with tempfile.TemporaryDirectory() as folder:
        (cubin := Path(folder, "kernel.cubin")).write_bytes(compiled.cubin)
        listing = nvdisasm("--print-code", cubin)
    instructions, labels, spans = [], {}, []
    for line in listing.splitlines():
        if label := re.match(r"(\.L_\w+):", line):
            labels[label[1]] = len(instructions)
        elif instruction := re.match(r"\s*/\*\w+\*/\s*(.*?)\s*;", line):
            instructions.append(instruction[1])
            if (target := re.search(r"BRA.*\((\.L_\w+)\)", line)) and target[1] in labels:
                spans.append((labels[target[1]], len(instructions)))

    def blocks(span):
        return round(sum(bool(MULTIPLIER.search(x)) for x in instructions[slice(*span)]) / 9)

    spans = [span for span in spans if blocks(span)]
    inner = [s for s in spans if not any(s[0] <= t[0] and t[1] <= s[1] for t in {*spans} - {s})]
    span = max(inner, key=blocks)
    return Loop(
        instructions[slice(*span)],
        blocks(span) * samples_per_block,
        compiled.registers,
        compiled.local,
    )


def generated(work, n):
    """The source of the kernel that a work launches with the most threads."""
    backend, launches = cuda_host.backend(), []
    backend.cupy.on_launch = launches.append
    WORKS[work].run(n, rng=1, backend=backend)
    return max((x for x in launches if x.name == "kernel"), key=lambda x: x.blocks).code


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--show", action="store_true", help="print the loops too")
    show, ratios, local, rows = parser.parse_args().show, [], 0, []
    for title, (work, name, samples, n) in COMPARED.items():
        theirs = inner_loop(KERNELS.read_text(), include_options(), name, samples)
        ours = inner_loop(generated(work, n), OPTIONS, "kernel", samples)
        ratios.append(ours.per_sample / theirs.per_sample)
        local += ours.local
        for labels, loop in [
            ([title, "hand-written"], theirs),
            (["", f"generated ({ratios[-1]:.2f}×)"], ours),
        ]:
            rows.append(labels + loop.cells())
            if show:
                print(*labels, *loop.instructions, sep="\n")
    versions = ".".join(map(str, nvrtc.nvrtcVersion()[1:]))
    disassembler = re.search(r"V([\d.]+)", nvdisasm("--version"))[1]
    header = ["Work", "Kernel", "Instructions per sample", "Of them float64", "Registers"]
    header.append("Local bytes")
    tools = f"For {ARCHITECTURE}, by NVRTC {versions} and nvdisasm {disassembler}."
    pages.fill("gpu-performance.md", "machine code", f"{pages.table(header, rows)}\n\n{tools}")
    return max(ratios) > ALLOWED or local > 0


if __name__ == "__main__":
    sys.exit(main())
