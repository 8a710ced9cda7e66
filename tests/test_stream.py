"""The generator's known answers, and the layout of its streams."""

import hashlib
import itertools

import numpy as np
import pytest
from scipy import stats
from support import U, on_kernel, sampled

import mcxp
from mcxp._backends import HOST, choose, to_host
from mcxp._bootstrap.data import Urns
from mcxp._bootstrap.resamplers.indices import Units
from mcxp._fusion import F32, Program, kernel
from mcxp._random.philox import philox
from mcxp._random.stream import Stream, check_apart, stream_of

# Position, counter words 2 and 3, key and output, from Random123's kat_vectors.
KNOWN = np.array(
    [
        [0, 0, 0, 0, 0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8],
        [2**64 - 1, 2**32 - 1, 2**32 - 1, 2**64 - 1,
         0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD],
        [0x85A308D3243F6A88, 0x13198A2E, 0x03707344, 0x299F31D0A4093822,
         0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        [0, 0, 0, 0x0123456789ABCDEF, 0xB850222E, 0xC58CB04B, 0x14A7A020, 0x7A84FFF9],  # cuRAND
    ],
    np.uint64,
).T.copy()  # fmt: skip


def reference(position, c2, c3, key):
    """Philox in Python's integers, as the paper gives it."""
    c, k = [position % 2**32, position >> 32, c2, c3], [key % 2**32, key >> 32]
    for _ in range(10):
        (hi0, lo0), (hi1, lo1) = divmod(0xD2511F53 * c[0], 2**32), divmod(0xCD9E8D57 * c[2], 2**32)
        c = [hi1 ^ c[1] ^ k[0], lo1, hi0 ^ c[3] ^ k[1], lo0]
        k = [(k[0] + 0x9E3779B9) % 2**32, (k[1] + 0xBB67AE85) % 2**32]
    return c


def test_known_answers_in_a_kernel(backend):
    np.testing.assert_array_equal(on_kernel(backend, philox, *KNOWN[:4]), KNOWN[4:])


def test_known_answers_on_plain_arrays(backend):
    device = choose(backend)[0]
    with device.scope():
        words = philox(*map(device.asarray, KNOWN[:4]))
    np.testing.assert_array_equal([to_host(x) for x in words], KNOWN[4:])


def test_counter_crosses_32_bits(backend):
    first, seed = 2**32 - 19, 2**63 + 12345
    program = Program.of([kernel.store(w) for w in Stream(seed, "x").words()], 40)
    stored = choose(backend)[0].load(program).stores(np.array([[40, first, 7]]))
    expected = [reference(first + k, 7, stream_of("x"), seed) for k in range(40)]
    np.testing.assert_array_equal(np.transpose([to_host(x)[0, 0, :40] for x in stored]), expected)


def test_documented_layout(backend):
    stream = int.from_bytes(hashlib.blake2b(b"u", digest_size=4).digest(), "little")
    draws = sampled({"u": mcxp.Uniform(0, 1, shape=3)}, 7, rng=5, backend=backend)["u"]
    for (sample, element), u in np.ndenumerate(draws):
        high, low = reference(sample // 2, 0, stream + element, 5)[2 * (sample % 2) :][:2]
        assert u == ((high << 20 | low >> 12) + 0.5) / 2**52


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_uniforms_are_identical_and_strictly_inside(backend, dtype):
    np.testing.assert_array_equal(
        sampled(U, 5001, rng=3, backend=backend, dtype=dtype)["u"],
        sampled(U, 5001, rng=3, dtype=dtype)["u"],
    )
    ends = np.array([0, 2**32 - 1], np.uint64)
    stream = Stream(0, "u", (), np.dtype(dtype))
    low, high = on_kernel(backend, lambda w: stream.uniforms([w, w])[0], ends)
    assert 0 < low < 1e-9
    assert 1 - 1e-7 < high < 1
    assert (low.dtype == F32) == (dtype == "float32")


@pytest.mark.parametrize("sizes", [[1000], [3_000_000], [5, 2, 40]])
def test_indices_are_identical(backend, sizes):
    urns = Urns.of(np.array(sizes))._replace(draws=np.minimum(sizes, 500))
    found, expected = (
        to_host(Units(device, Stream(1, "s"), urns)(range(3, 8)))
        for device in (choose(backend)[0], HOST)
    )
    np.testing.assert_array_equal(found, expected)
    offset = found - np.repeat(urns.first, urns.draws)
    assert np.all((offset >= 0) & (offset < np.repeat(urns.size, urns.draws)))


def test_large_urns_use_64_bits():
    size = 1_717_986_918  # 32 bits would give half of the positions 3 chances, and half 2
    urns = Urns(np.array([0]), np.array([size]), np.array([10**5]))
    index = Units(HOST, Stream(1, "s"), urns)(range(1))[0].tolist()
    chances = [-(-(k + 1) * 2**32 // size) + (-k * 2**32 // size) for k in index]
    assert abs(np.mean(chances) - 2.5) < 4.5 * 0.5 / np.sqrt(len(index))


def test_adding_an_input_or_samples_leaves_the_rest_alone():
    alone = sampled(U, 1000, rng=1)["u"]
    np.testing.assert_array_equal(
        sampled({"a": mcxp.Normal(), **U}, 70_001, rng=1)["u"][:1000], alone
    )


def streams(n):
    """Uniforms from neighbouring inputs, elements, replicates and seeds."""
    inputs = dict.fromkeys(["a", "b", "x0", "x1"], mcxp.Uniform()) | {"v": mcxp.Uniform(shape=4)}
    for seed in (0, 1, 2, 2**32, 2**32 + 1):
        draws = sampled(inputs, n, rng=seed)
        yield from draws.pop("v").T
        yield from draws.values()
        yield from mcxp.simulate(lambda u: u, U, n, replicates=4, keep=n, rng=seed).samples


def test_streams_neither_overlap_nor_correlate():
    n = 2**15
    every = np.array(list(streams(n)))
    assert len(np.unique(every)) == every.size  # by chance, a repeat has odds of 1 in 2,000
    tests = 3 * len(every) ** 2
    bound = stats.norm.isf(1e-4 / tests / 2) / np.sqrt(n)
    unit = (every - 0.5) * np.sqrt(12)
    for lag in (0, 1, 2):
        correlation = unit @ np.roll(unit, lag, axis=1).T / n - np.eye(len(unit)) * (lag == 0)
        assert abs(correlation).max() < bound
    for a, b in itertools.pairwise(every):
        cells = np.bincount((16 * a).astype(int) * 16 + (16 * b).astype(int))
        assert stats.chisquare(cells).pvalue > 1e-4 / len(every)


def test_resamples_are_uncorrelated():
    n, urns = 2**14, Urns.of(np.array([2**14]))
    drawn = [
        Units(HOST, Stream(seed, f"sample {k}"), urns)(range(20)) for seed in (1, 2) for k in (0, 1)
    ]
    correlation = np.corrcoef(np.concatenate(drawn)) - np.eye(80)
    assert abs(correlation).max() < stats.norm.isf(1e-4 / 80**2) / np.sqrt(n)


def test_overlapping_streams_are_refused():
    gap = (stream_of("b") - stream_of("a")) % 2**32
    check_apart({"a": gap, "b": 1})
    with pytest.raises(ValueError, match="rename"):
        check_apart({"a": gap + 1, "b": 1})


def test_rng_follows_spec_7():
    generator = np.random.default_rng(1)
    first, second = (mcxp.pi(100, rng=generator) for _ in range(2))
    assert first.seed != second.seed
    assert first.seed == mcxp.pi(100, rng=np.random.default_rng(1)).seed
    assert mcxp.pi(100).seed != mcxp.pi(100).seed
    for rng in (None, np.random.SeedSequence(4), 2**100, np.uint64(2**64 - 1)):
        result = mcxp.pi(10**4, rng=rng)
        assert mcxp.pi(10**4, rng=result.seed).value == result.value
