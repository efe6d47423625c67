"""What kernels need and numba lacks. Arrays are contiguous, and as everywhere in a kernel no index is checked."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function, int32_t, intp_t, raw_memcpy, voidptr_t
from numba.extending import intrinsic

from driftband.jit.decorators import inlined


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(context.make_array(kind)(context, builder, array).data, [index]), voidptr_t)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]` into the processor's cache. Any index is safe."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        hints = int32_t(1), int32_t(3), int32_t(1)  # to write; keep close; data
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), _address(context, builder, array, *arguments), *hints)
        return context.get_dummy_value()

    return numba.void(array, numba.intp), generate


@intrinsic
def copy_bytes(_: Any, target: Any, at: Any, source: Any, start: Any, size: Any) -> Any:
    """`target[at:][:size] = source[start:][:size]`, which do not overlap."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        places = _address(context, builder, target, *arguments[:2]), _address(context, builder, source, *arguments[2:4])
        raw_memcpy(builder, *places, arguments[4], 1)
        return context.get_dummy_value()

    return numba.void(target, numba.intp, source, numba.intp, numba.intp), generate


@intrinsic
def same_bytes(_: Any, one: Any, at: Any, other: Any, start: Any, size: Any) -> Any:
    """Whether `one[at:][:size]` equals `other[start:][:size]`."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        places = _address(context, builder, one, *arguments[:2]), _address(context, builder, other, *arguments[2:4])
        return builder.icmp_signed("==", _call(builder, "memcmp", int32_t, *places, arguments[4]), int32_t(0))

    return numba.boolean(one, numba.intp, other, numba.intp, numba.intp), generate


@intrinsic
def find_byte(_: Any, text: Any, start: Any, byte: Any) -> Any:
    """The index of the first `byte` from `start` on. There must be one."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, at, wanted = arguments
        first = _address(context, builder, text, array, at)
        rest = builder.sub(context.make_array(text)(context, builder, array).nitems, at)
        found = _call(builder, "memchr", voidptr_t, first, wanted, rest)
        return builder.add(at, builder.sub(builder.ptrtoint(found, intp_t), builder.ptrtoint(first, intp_t)))

    return numba.intp(text, numba.intp, numba.int32), generate


@inlined
def mix(key: np.uint64, salt: int) -> np.uint64:
    """The SplitMix64 finaliser. It makes stored keys, so it is part of the state format."""
    key += np.uint64(salt) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))
