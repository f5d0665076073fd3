"""A pytest plugin: the kernels take their AVX-512 shapes, with its two instructions spelled out."""

from unittest import mock

from llvmlite import ir
from numba.core import codegen

with mock.patch.object(codegen, "get_host_cpu_features", lambda: "+avx2,+avx512bw,+avx512vnni"):
    from gwas_mcei.engine import vectors

assert vectors.HAS_VNNI
WORD, BYTE, call = ir.IntType(32), ir.IntType(8), vectors._Emitter.call


def picked(builder, first, second, places):
    return builder.shuffle_vector(first, second, ir.VectorType(WORD, len(places))(list(places)))


def emulated(emit, name, result, *values):
    builder = emit.builder
    if name == "x86.avx512.vpdpbusd.512":
        sums, unsigned, signed = values
        for place in range(4):
            top = result([24 - 8 * place] * 16)
            left = builder.lshr(builder.shl(unsigned, top), result([24] * 16))
            sums = builder.add(sums, builder.mul(left, builder.ashr(builder.shl(signed, top), result([24] * 16))))
        return sums
    if name == "x86.avx512.pshuf.b.512":
        halves = [[picked(builder, each, each, range(start, start + 32)) for each in values] for start in (0, 32)]
        found = [call(emit, "x86.avx2.pshuf.b", ir.VectorType(BYTE, 32), *half) for half in halves]
        return picked(builder, *found, range(64))
    return call(emit, name, result, *values)


vectors._Emitter.call = emulated
