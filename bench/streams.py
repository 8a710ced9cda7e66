"""Write neighbouring streams' raw words to standard output, interleaved, for a test battery.

    python bench/streams.py | dieharder -a -g 200 -Y 1 -k 2

The 32 streams are two seeds, two input names, four elements and two replicates or resamples.
"""

import contextlib
import itertools
import sys

import numpy as np

from mcxp._backends import HOST
from mcxp._fusion import Program, kernel
from mcxp._random.stream import Stream

ROWS = 1536


def load(seed, name):
    words = kernel.pack([word.astype(np.uint32) for word in Stream(seed, name, (4,)).words()])
    return HOST.load(Program.of([kernel.store(words)], 4 * ROWS, 4))


if __name__ == "__main__":
    HOST.open()
    kernels = [load(seed, name) for seed in (1, 2) for name in ("x0", "x1")]
    with contextlib.suppress(BrokenPipeError):
        for first in itertools.count(0, ROWS):
            jobs = np.array([[4 * ROWS, first, replicate] for replicate in (0, 1)])
            streams = np.concatenate([k.stores(jobs)[0][..., : 4 * ROWS] for k in kernels])
            sys.stdout.buffer.write(streams.reshape(32, -1).T.tobytes())
