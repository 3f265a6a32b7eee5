"""A device without float64: no program needs it, and integers give the hardware's bits."""

import re
from fractions import Fraction

import numpy as np
import pytest
from support import variants
from support.arrays import DTYPES, any_bits, assert_same_bits
from support.fresh_python import output_of
from support.operations import OPERATIONS, sample_calls

import gradops


def test_the_environment_can_take_float64_away(queue):
    code = """
        import numpy as np, gradops
        print(gradops.current_device().has_float64, gradops.sum([0.1, 0.2]))
    """
    words = output_of(code, GRADOPS_DEVICE="opencl", GRADOPS_OPENCL_FP64="0")
    assert words == ["False", repr(0.1 + 0.2)]


@pytest.mark.parametrize("small", [0, 1 << 16])
def test_no_program_mentions_double(monkeypatch, small):
    """Programs are only planned here, so every operation can meet every dtype."""
    with variants.limited(float64=False, small=small, units=1):
        from gradops._gpu.sources import source_of
        from gradops._gpu.stream import Stream

        planned, launch = set(), Stream.launch
        checking = "scan/offsets", "mask/count"

        def plan_only(stream, planned_launch, *arrays):
            planned.add(planned_launch.program)
            if planned_launch.program.file in checking:
                launch(stream, planned_launch, *arrays)  # the host waits for their answers

        monkeypatch.setattr(Stream, "launch", plan_only)
        monkeypatch.setattr(Stream, "expect", lambda *_: None)
        for dtype in DTYPES:
            for name in OPERATIONS:
                for args, options in sample_calls(name, dtype):
                    getattr(gradops, name)(*args, **options)
        long = np.ones(1 << 18, np.float32)
        gradops.cumsum(long)
        gradops.index_add(long, np.arange(long.size), long)

    files = {program.file for program in planned}
    assert {"scan/cumsum_carries", "index/scatter_long", "copy/cast", "reduce/sum"} <= files
    for program in planned:
        source = re.sub("//.*", "", source_of(program, 256))
        assert "double" not in source, program
        assert not re.search(r"\d\.\d*(?![\df])|0x[\da-f.]+p-?\d+(?![\df])", source), program


_KERNEL = """
kernel void compute(global const ulong *in, global ulong *out) {
    const long i = get_global_id(0), n = get_global_size(0);
    const real_t a = in[i], b = in[n + i], c = in[2 * n + i];
    const ulong results[] = {
        plus(a, b), times(a, b), over(a, b), real_from_long(a), real_from_ulong(a),
        real_from_float(as_float((uint)a)), as_uint(real_to_float(a)),
        less(a, b) + 2 * equal(a, b), fused(a, b, c),
    };
    for (int k = 0; k < 9; k++) out[k * n + i] = results[k];
}
"""


def computed(queue, *operands):
    import pyopencl as cl

    from gradops._gpu.launch import program_of
    from gradops._gpu.sources import source_of

    source = source_of(program_of("include/real", FLOAT64=False, FLUSHES=False), 1) + _KERNEL
    program = cl.Program(queue.context, source).build("-w -DUNROLL=1 -DAPART=0")
    given = gradops.to_device(np.stack(operands))
    results = gradops.to_device(np.empty((9, len(operands[0]))))
    program.compute(queue, operands[0].shape, None, given.data, results.data).wait()
    return gradops.to_host(results)


def hard_operands(count, seed):
    """Any bits; few bits, which make ties; and the ends of both ranges."""
    rng = np.random.default_rng(seed)
    edges = [0, 5e-324, 2.0**-1022, 2.0**-149, 2.0**-150, 2.0**-126, 1, 2.0**128, 2.0**1023, np.inf]
    edges = np.concatenate([edges, np.nextafter(edges, 0), np.nextafter(edges, 9), [np.nan]])
    sparse = sum(
        np.ldexp(rng.choice([1.0, -1.0], count), rng.integers(-55, 1, count)) for _ in "abc"
    )
    kinds = [
        any_bits(count, "float64", seed),
        rng.choice(edges, count),
        rng.normal(size=count),
        sparse,
    ]
    kinds += [np.ldexp(sparse, rng.choice([-1020, -510, -126, 127, 511, 1021], count))]
    return np.choose(rng.integers(0, len(kinds), count), kinds) * rng.choice([1, -1], count)


@np.errstate(all="ignore")
def test_integers_give_the_bits_of_hardware(queue):
    a, b = hard_operands(1 << 20, 0), hard_operands(1 << 20, 1)
    b[::8] = -(a[::8].view(np.int64) + np.arange(len(a) // 8) % 9 - 4).view(np.float64)
    got, words = computed(queue, a, b, b), a.view(np.uint64)
    converted = [words.view(np.int64), words, words.astype(np.uint32).view(np.float32)]
    for k, want in enumerate([a + b, a * b, a / b, *converted]):
        assert_same_bits(got[k], want.astype(np.float64), f"result {k}")
    narrowed, comparisons = got[6:8].view(np.int64)
    assert_same_bits(narrowed.astype(np.uint32).view(np.float32), a.astype(np.float32))
    assert_same_bits(comparisons, (a < b) + 2 * (a == b))


@np.errstate(all="ignore")
def test_a_fused_product_is_rounded_once(queue):
    a, b, c = (hard_operands(40_000, seed) for seed in range(3))
    c[::3] = -(a * b)[::3]
    want = np.where(np.isfinite(a) & np.isfinite(b) & np.isinf(c), c, a * b + c)
    for i in np.flatnonzero(np.isfinite([a, b, c]).all(0) & (a != 0) & (b != 0)):
        exact = Fraction(a[i]) * Fraction(b[i]) + Fraction(c[i])
        fits = abs(exact) < 2**1024 - 2**970
        want[i] = exact if fits else np.inf if exact > 0 else -np.inf
    assert_same_bits(computed(queue, a, b, c)[8], want)
