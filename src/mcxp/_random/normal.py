"""Standard normals by the Box–Muller transform, which needs no branches or tables."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .._fusion import F32, F64, Array, Macro, kernel, polynomial

if TYPE_CHECKING:
    from .stream import Stream

# sin(πt/2) / t and cos(πt/2) in t², for |t| ≤ ½. Chebyshev fits, lowest power first.
# fmt: off
_SINE = {
    F64: (1.5707963267948966, -0.6459640975062443, 0.07969262624604301, -0.004681754132340976,
          0.0001604411507421909, -3.59864335298231e-06, 5.633933781537854e-08),
    F32: (1.5707963219532366, -0.6459634776648118, 0.07968021764775542, -0.004602149212814176),
}
_COSINE = {
    F64: (1.0, -1.2337005501361513, 0.25366950789986475, -0.02086348073494657,
          0.000919259950041661, -2.520013526428479e-05, 4.6552961874867623e-07),
    F32: (0.9999999723284944, -1.2336970074214912, 0.25359857130254576, -0.020408158392998334),
}
# fmt: on


@Macro
def _box_muller(u: Array, v: Array, word: Array) -> tuple[Array, Array]:
    """Two independent normals from two uniforms, and the two lowest bits of `word`.

    `v` gives an angle within ±45°, so nothing needs reducing. The bits mirror it into any quarter
    of the circle.
    """
    word = word.astype(np.int32 if u.dtype == F32 else np.int64)
    negate, swap = ((word << (8 * u.dtype.itemsize - k)) < 0 for k in (1, 2))
    radius, t = np.sqrt(-u.op("log_positive")), v - 0.5  # the radius lacks √2, which the fits get
    sine, cosine = (polynomial(t * t, [c * 2**0.5 for c in f[u.dtype]]) for f in (_SINE, _COSINE))
    # The angle is symmetric about zero, so the sine needs no sign of its own.
    sine, cosine = t * sine, np.where(negate, -cosine, cosine)
    return radius * np.where(swap, sine, cosine), radius * np.where(swap, cosine, sine)


def standard_normal(stream: Stream) -> Array:
    words = stream.words()
    if stream.dtype == F64:  # the uniforms leave the last word's low bits unused
        return kernel.pack(_box_muller(*stream.uniforms(words), words[3]))
    pairs = [(words[k], words[k + 1]) for k in (0, 2)]
    normals = [_box_muller(*stream.uniforms([a, (b >> 2) << 2]), b) for a, b in pairs]
    return kernel.pack([z for pair in normals for z in pair])
