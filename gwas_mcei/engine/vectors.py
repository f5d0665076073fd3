"""The vector instructions of the int8 products, through LLVM's intrinsics: AVX-512 with VNNI, or else AVX2.

The intrinsics take addresses and strides in bytes, and check nothing. A quad is four terms of a sum, a byte each.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic

_settings: Any = config
_FEATURES = (get_host_cpu_features() if _settings.CPU_FEATURES is None else _settings.CPU_FEATURES).split(",")
IS_AVAILABLE = "+avx2" in _FEATURES and not _settings.DISABLE_JIT
HAS_VNNI = "+avx512vnni" in _FEATURES and "+avx512bw" in _FEATURES
# A tile of a product is ROWS by up to STRIP sums. It stays in registers while quads stream past it.
BYTES, ROWS, STRIP = (64, 8, 48) if HAS_VNNI else (32, 4, 16)
LANES, RUN, LEAST_SHORT_QUADS = BYTES // 4, 32, 4
_BYTES, _SHORTS, _INTS = (ir.VectorType(ir.IntType(bits), 8 * BYTES // bits) for bits in (8, 16, 32))


class _Emitter:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def at(self, kind: Any, base: Any, *steps: tuple[Any, Any]) -> Any:
        """Return a pointer to base plus each pair's product."""
        for pair in steps:
            base = self.builder.add(base, self.builder.mul(*(base.type(x) if type(x) is int else x for x in pair)))
        return self.builder.inttoptr(base, kind.as_pointer())

    def load(self, kind: Any, base: Any, *steps: tuple[Any, Any]) -> Any:
        return self.builder.load(self.at(kind, base, *steps), align=1)

    def call(self, name: str, result: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        return self.builder.call(cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}"), values)

    def repeated(self, part: Any, kind: Any) -> Any:
        order = [place % part.type.count for place in range(kind.count)]
        return self.builder.shuffle_vector(part, part, ir.VectorType(ir.IntType(32), kind.count)(order))

    def add_quads(self, sums: Any, unsigned: Any, signed: Any) -> Any:
        """Add to int32 sums each quad's products, or to int16 sums each pair's."""
        if HAS_VNNI:
            return self.call("x86.avx512.vpdpbusd.512", _INTS, sums, unsigned, signed)
        # Both sides are at most 127, so a pair of products fits in 16 bits and does not saturate.
        pairs = self.call(
            "x86.avx2.pmadd.ub.sw", _SHORTS, *(self.builder.bitcast(x, _BYTES) for x in (unsigned, signed))
        )
        return self.builder.add(sums, pairs if sums.type == _SHORTS else self.widened(pairs))

    def widened(self, sums: Any) -> Any:
        if sums.type == _INTS:
            return sums
        return self.call("x86.avx2.pmadd.wd", _INTS, sums, _SHORTS([1] * _SHORTS.count))

    def store_planes(self, calls: Any, table: Any, offsets: Sequence[int], places: Sequence[Any]) -> None:
        """Look each byte's four calls up in a table of 16 values, and store a vector for each of the four."""
        builder, shuffle = self.builder, "x86.avx512.pshuf.b.512" if HAS_VNNI else "x86.avx2.pshuf.b"
        for plane, place in enumerate(places):
            shifted = builder.bitcast(builder.lshr(calls, _INTS([2 * plane] * LANES)), _BYTES)
            codes = builder.or_(builder.and_(shifted, _BYTES([3] * BYTES)), _BYTES([*offsets] * LANES))
            builder.store(self.call(shuffle, _BYTES, table, codes), place, align=1)


def _of_addresses(generate: Callable[..., None]) -> Any:
    """Make an intrinsic that takes one tuple of whole numbers."""

    def typed(context: Any, numbers: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            generate(_Emitter(builder), *cgutils.unpack_tuple(builder, arguments[0]))

        return types.void(types.UniTuple(types.intp, len(numbers))), lower

    return intrinsic(typed)


@_of_addresses
def add_tile(emit: _Emitter, *numbers: Any) -> None:
    """Add to a tile of int32 sums the product of ROWS rows of quads, at least 0, and a strip of `width` columns.

    Sums over `short_quads` must fit in 16 bits. Without VNNI, adding them up so takes half of the multiplications.
    """
    left, row_stride, quad_stride, strip, width, n_quads, short_quads, total, total_stride = numbers
    builder, number = emit.builder, width.type

    def add(count: int, kind: Any, first: Any, last: Any) -> None:
        sums = [[cgutils.alloca_once_value(builder, kind(None)) for _ in range(count)] for _ in range(ROWS)]
        with cgutils.for_range(builder, last, first) as quad:
            columns = [emit.load(_INTS, strip, (quad.index, count * BYTES), (at, BYTES)) for at in range(count)]
            for row in range(ROWS):
                one = emit.load(ir.VectorType(_INTS.element, 1), left, (row_stride, row), (quad.index, quad_stride))
                terms = emit.repeated(one, _INTS)
                for column, running in zip(columns, sums[row], strict=True):
                    builder.store(emit.add_quads(builder.load(running), terms, column), running)
        for row in range(ROWS):
            for vector, running in enumerate(sums[row]):
                place = emit.at(_INTS, total, (total_stride, row), (vector, BYTES))
                both = builder.add(builder.load(place, align=1), emit.widened(builder.load(running)))
                builder.store(both, place, align=1)

    for count in range(1, STRIP // LANES + 1):
        with builder.if_then(builder.icmp_signed("==", width, number(count * LANES))):
            if HAS_VNNI:
                add(count, _INTS, number(0), n_quads)
                continue
            with builder.if_else(builder.icmp_signed(">=", short_quads, number(LEAST_SHORT_QUADS))) as (short, long):
                with short, cgutils.for_range_slice(builder, number(0), n_quads, short_quads) as (first, _):
                    last = builder.add(first, short_quads)
                    add(count, _SHORTS, first, builder.select(builder.icmp_signed("<", last, n_quads), last, n_quads))
                with long:
                    add(count, _INTS, number(0), n_quads)


@_of_addresses
def decode_row(emit: _Emitter, calls: Any, ahead: Any, values: Any, n_vectors: Any, decoded: Any) -> None:
    """Decode a variant, given its four codes' values. Each vector of bytes gives four, one for each call in a byte."""
    table = emit.repeated(emit.load(ir.VectorType(_BYTES.element, 4), values), _BYTES)
    with cgutils.for_range(emit.builder, n_vectors) as vector:
        _prefetch(emit, emit.at(_BYTES.element, ahead, (vector.index, BYTES)))
        places = [emit.at(_BYTES, decoded, (vector.index, 4 * BYTES), (plane, BYTES)) for plane in range(4)]
        emit.store_planes(emit.load(_INTS, calls, (vector.index, BYTES)), table, [0] * 4, places)


@_of_addresses
def decode_quad(emit: _Emitter, *numbers: Any) -> None:
    """Decode four variants into a quad for each sample. LANES bytes of each give four vectors, `stride` apart."""
    (*rows, ahead, values, n_steps, decoded, stride), builder = numbers, emit.builder
    table = emit.repeated(emit.load(ir.VectorType(_BYTES.element, 16), values), _BYTES)
    with cgutils.for_range(builder, n_steps) as step:
        calls, first = _INTS(None), builder.mul(step.index, stride)
        for place, row in enumerate(rows):
            _prefetch(emit, emit.at(_BYTES.element, row, (step.index, LANES), (ahead, 1)))
            own = builder.zext(emit.load(ir.VectorType(_BYTES.element, LANES), row, (step.index, LANES)), _INTS)
            calls = builder.or_(calls, builder.shl(own, _INTS([8 * place] * LANES)))
        places = [emit.at(_BYTES, decoded, (first, 4), (stride, plane)) for plane in range(4)]
        emit.store_planes(calls, table, range(0, 16, 4), places)


def _prefetch(emit: _Emitter, pointer: Any) -> None:
    """The processor does not foresee short reads from many rows. A prefetch of any address is harmless."""
    emit.call("prefetch.p0", ir.VoidType(), pointer, *map(ir.IntType(32), (0, 2, 1)))


@_of_addresses
def add_run(emit: _Emitter, source: Any, target: Any) -> None:
    """Add RUN int8 terms to as many int32 sums. This needs no particular instructions."""
    terms, sums = (ir.VectorType(ir.IntType(bits), RUN) for bits in (8, 32))
    total = emit.builder.add(emit.load(sums, target), emit.builder.sext(emit.load(terms, source), sums))
    emit.builder.store(total, emit.at(sums, target), align=1)


def _word_at(context: Any, address: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _Emitter(builder).load(ir.IntType(64), arguments[0])

    return types.uint64(types.intp), lower


# Eight bytes from any address, and the number of bits that are set in such a word.
word_at: Any = intrinsic(_word_at)
count_bits: Any = intrinsic(
    lambda _, word: (types.int64(types.uint64), lambda _, builder, __, given: builder.ctpop(*given))
)
