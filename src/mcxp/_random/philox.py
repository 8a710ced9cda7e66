"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, "Parallel random numbers", SC11)."""

from __future__ import annotations

from .._fusion import Array, Macro

_LOW = 0xFFFF_FFFF


@Macro
def philox(position: Array, c2: Array, c3: Array, key: Array) -> tuple[Array, Array, Array, Array]:
    """The four random 32-bit words for a counter and a key. All are uint64 arrays.

    `position` holds counter words 0 and 1, low word first, and `key` both key words. Words travel
    in 64-bit lanes with their upper halves left dirty until a multiplication needs them clean,
    which compilers turn into one widening multiply.
    """
    c0, c1, k0, k1 = position, position >> 32, key, key >> 32
    for _ in range(10):
        first, second = (c0 & _LOW) * 0xD251_1F53, (c2 & _LOW) * 0xCD9E_8D57
        c0, c1, c2, c3 = (second >> 32) ^ (c1 ^ k0), second, (first >> 32) ^ (c3 ^ k1), first
        k0, k1 = k0 + 0x9E37_79B9, k1 + 0xBB67_AE85
    return c0 & _LOW, c1 & _LOW, c2 & _LOW, c3 & _LOW
