"""Explicit vector code for Numba kernels. Nothing else in the project touches LLVM.

A vector is always `LANES` float32 values. LLVM splits it into as many registers as the target needs, so
kernels are written once. Only `correlate_tile` looks at the target, to fill its registers without spilling.

Indices count elements from the start of a C-contiguous array, whatever its shape, and are NOT checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import models, overload, register_model

LANES = 16
BLOCK_CHANNELS = 32  # `correlate_tile` reads cells in blocks of this many channels
BYTE_LIMIT = 127  # bytes keep to 7 bits, so that no target's multiply-add saturates and all give equal sums


_DOT_PRODUCT = """
define i32 @dot(<16 x i8> %a, <16 x i8> %b) {
  %wide_a = sext <16 x i8> %a to <16 x i32>
  %wide_b = sext <16 x i8> %b to <16 x i32>
  %products = mul <16 x i32> %wide_a, %wide_b
  %sum = call i32 @llvm.vector.reduce.add.v16i32(<16 x i32> %products)
  ret i32 %sum
}
declare i32 @llvm.vector.reduce.add.v16i32(<16 x i32>)
"""


def target_features(triple: str, processor: str, listed: str) -> set[str]:
    """What LLVM may use on a target. On Arm it lists little or nothing, and goes by the processor's name."""
    features = {feature[1:] for feature in listed.split(",") if feature.startswith("+")}
    if triple.startswith(("aarch64", "arm64")):
        # Asking the code generator is also safe: it would abort on an instruction that it thinks is absent.
        machine = llvm.Target.from_triple(triple).create_target_machine(processor, listed)
        has_dot_product = "sdot" in machine.emit_assembly(llvm.parse_assembly(_DOT_PRODUCT))
        features |= {"neon", "dotprod"} if has_dot_product else {"neon"}
    return features


codegen.initialize_llvm()
_FEATURES = target_features(
    llvm.get_process_triple(),
    llvm.get_host_cpu_name() if config.CPU_NAME is None else config.CPU_NAME,  # type: ignore[attr-defined]
    codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES,  # type: ignore[attr-defined]
)
# Neighbouring positions whose sums stay in registers: a vector takes 1 of AVX-512's 32, 2 of AVX2's 16,
# 4 of Arm's 32 and 4 of SSE's 16.
TILE = 12 if "avx512f" in _FEATURES else 5 if _FEATURES & {"avx2", "neon"} else 2

intrinsic: Callable[[Any], Any] = extending.intrinsic  # its own annotations miscount the arguments

_I8, _I16, _I32, _F32 = ir.IntType(8), ir.IntType(16), ir.IntType(32), ir.FloatType()
_FLOATS = ir.VectorType(_F32, LANES)
_INTEGERS = ir.VectorType(_I32, LANES)


class _Vector(types.Type):
    pass


_vector = _Vector("vector")
register_model(_Vector)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _FLOATS))


def _call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments, **options)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])


def _read(builder: Any, address: Any, value_type: Any) -> Any:
    return builder.load(builder.bitcast(address, value_type.as_pointer()), align=1)


def _write(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=1)


def _pick(builder: Any, first: Any, lanes: Any, second: Any = None) -> Any:
    mask = ir.Constant(ir.VectorType(_I32, len(lanes)), list(lanes))
    return builder.shuffle_vector(first, first if second is None else second, mask)


def _spread(builder: Any, value: Any) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, LANES), ir.Undefined)
    return _pick(builder, builder.insert_element(empty, value, _I32(0)), [0] * LANES)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The vector that starts at `index` of an array of float32, int8, or uint8 up to BYTE_LIMIT."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, *values)
        if array.dtype in (types.int8, types.uint8):
            return builder.sitofp(_read(builder, address, ir.VectorType(_I8, LANES)), _FLOATS)
        return _read(builder, address, _FLOATS)

    return _vector(array, types.intp), build


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector to a float32 array, or rounded and clipped to a uint8 one."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        value = values[2]
        if array.dtype == types.uint8:
            value = builder.fadd(value, _spread(builder, _F32(0.5)))
            value = _larger(builder, value, _spread(builder, _F32(0)))
            value = _smaller(builder, value, _spread(builder, _F32(BYTE_LIMIT)))
            value = builder.trunc(builder.fptosi(value, _INTEGERS), ir.VectorType(_I8, LANES))
        _write(builder, _address(context, builder, array, *values[:2]), value)

    return types.void(array, types.intp, _vector), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return _vector(types.float32), lambda context, builder, signature, values: _spread(builder, values[0])


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, added in halves so that every target rounds alike."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = values[0]
        while (half := value.type.count // 2) > 0:
            value = builder.fadd(
                _pick(builder, value, range(half)), _pick(builder, value, range(half, 2 * half))
            )
        return builder.extract_element(value, _I32(0))

    return types.float32(_vector), build


def _lanewise(operation: Callable[[Any, Any, Any], Any], python_operator: Any = None) -> Any:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        return _vector(_vector, _vector), lambda context, builder, signature, values: operation(
            builder, *values
        )

    if python_operator is not None:
        overload(python_operator)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _vector else None)
    return apply


minimum = _lanewise(_smaller)
maximum = _lanewise(_larger)
_lanewise(ir.IRBuilder.fadd, operator.add)
_lanewise(ir.IRBuilder.fsub, operator.sub)
_lanewise(ir.IRBuilder.fmul, operator.mul)


def _add_float_products(builder: Any, sums: Any, word: Any, weights: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, _spread(builder, word), weights, sums)


def _add_byte_products(builder: Any, sums: Any, word: Any, weights: Any) -> Any:
    """To each lane, add the dot product of the word's four bytes with the lane's four signed bytes."""
    as_bytes = ir.VectorType(_I8, 4 * LANES)
    features, weights = builder.bitcast(_spread(builder, word), as_bytes), builder.bitcast(weights, as_bytes)
    if "avx512vnni" in _FEATURES:
        return _call(builder, "llvm.x86.avx512.vpdpbusd.512", _INTEGERS, sums, features, weights)
    if "avx2" in _FEATURES:
        shorts, halves = ir.VectorType(_I16, 16), []
        for lanes in (range(32), range(32, 64)):
            operands = _pick(builder, features, lanes), _pick(builder, weights, lanes)
            pairs = _call(builder, "llvm.x86.avx2.pmadd.ub.sw", shorts, *operands)
            halves.append(
                _call(builder, "llvm.x86.avx2.pmadd.wd", ir.VectorType(_I32, 8), pairs, shorts([1] * 16))
            )
        return builder.add(sums, _pick(builder, halves[0], range(LANES), halves[1]))
    if "dotprod" in _FEATURES:
        words, quarters = ir.VectorType(_I32, 4), []
        for lane in range(0, LANES, 4):
            quarter = range(4 * lane, 4 * lane + 16)
            so_far = _pick(builder, sums, range(lane, lane + 4))
            operands = _pick(builder, weights, quarter), _pick(builder, features, quarter)
            quarters.append(_call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", words, so_far, *operands))
        low, high = (_pick(builder, quarters[first], range(8), quarters[first + 1]) for first in (0, 2))
        return _pick(builder, low, range(LANES), high)
    # Portable: the even and the odd bytes multiply as 16-bit values, and their two sums per lane are widened.
    shorts = ir.VectorType(_I16, 2 * LANES)
    features = builder.bitcast(features, shorts)
    weights = builder.bitcast(weights, shorts)
    byte = shorts([8] * 32)
    even = builder.mul(*(builder.ashr(builder.shl(value, byte), byte) for value in (features, weights)))
    odd = builder.mul(*(builder.ashr(value, byte) for value in (features, weights)))
    pairs, half = builder.bitcast(builder.add(even, odd), _INTEGERS), _INTEGERS([16] * LANES)
    return builder.add(
        sums, builder.add(builder.ashr(builder.shl(pairs, half), half), builder.ashr(pairs, half))
    )


@intrinsic
def correlate_tile(
    _: Any, cells: Any, start: Any, row_starts: Any, weights: Any, gain: Any, out: Any, at: Any
) -> Any:
    """Responses of LANES filters at TILE neighbouring positions, times `gain`, written to `out` from `at`.

    Work goes by 32-bit words: a float32, or four bytes in an int32. `weights` is (rows, words in a row,
    LANES), and its row `r` meets the words of `cells` from `start + row_starts[r]`. Each vector of weights
    is loaded once for all TILE positions, and the sums never leave their registers.
    """
    floats = cells.dtype == types.float32
    sum_type, add_products = (_FLOATS, _add_float_products) if floats else (_INTEGERS, _add_byte_products)
    cell_words = BLOCK_CHANNELS if floats else BLOCK_CHANNELS // 4

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        cells_value, start_value, starts_value, weights_value, gain_value, out_value, at_value = values
        index = start_value.type
        weight_array = context.make_array(weights)(context, builder, weights_value)
        rows, row_words, _ = cgutils.unpack_tuple(builder, weight_array.shape)
        sums = [cgutils.alloca_once_value(builder, ir.Constant(sum_type, None)) for _ in range(TILE)]
        with cgutils.for_range(builder, rows) as row:
            row_start = builder.load(_address(context, builder, row_starts, starts_value, row.index))
            row_cells = _address(context, builder, cells, cells_value, builder.add(start_value, row_start))
            with cgutils.for_range(builder, row_words) as word:
                first_lane = builder.mul(
                    builder.add(builder.mul(row.index, row_words), word.index), index(LANES)
                )
                lanes = _read(builder, builder.gep(weight_array.data, [first_lane]), sum_type)
                word_address = builder.gep(row_cells, [word.index])
                for position, slot in enumerate(sums):
                    value = builder.load(builder.gep(word_address, [index(position * cell_words)]))
                    builder.store(add_products(builder, builder.load(slot), value, lanes), slot)
        for position, slot in enumerate(sums):
            result = builder.load(slot) if floats else builder.sitofp(builder.load(slot), _FLOATS)
            target = _address(
                context, builder, out, out_value, builder.add(at_value, index(position * LANES))
            )
            _write(builder, target, builder.fmul(result, gain_value))

    return types.void(cells, types.intp, row_starts, weights, _vector, out, types.intp), build
