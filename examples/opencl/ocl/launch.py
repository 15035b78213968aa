"""Compiles the OpenCL C in programs/, and launches it on the current stream."""

import ctypes
import functools
import math
import struct
from collections.abc import Sequence
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path

import torch
from torch import Tensor

from openreg_sdk.manifest import DRIVER_LIBRARY

Operand = Tensor | float

_MAX_DIMS, _MAX_OPERANDS, _EXTRAS = 16, 5, 3
_C_TYPES = {
    torch.bool: "bool",
    torch.uint8: "uchar",
    torch.int32: "int",
    torch.int64: "long",
    torch.float32: "float",
}
_CODES = ["NUMBER", "FLOAT_NUMBER", *(str(t).removeprefix("torch.").upper() for t in _C_TYPES)]
_DTYPE_CODES = {dtype: code for code, dtype in enumerate(_C_TYPES, start=2)}

_FOLDER = Path(__file__).parent
_driver = ctypes.CDLL(str(_FOLDER / DRIVER_LIBRARY))
_driver.ocl_launch.argtypes = c_void_p, c_void_p, c_size_t, c_void_p, c_int, c_char_p, c_size_t
_driver.ocl_last_error.restype = c_char_p


def launch(
    program: str,
    expression: str,
    dtype: torch.dtype,
    shape: Sequence[int],
    operands: Sequence[Operand],
    extras: Sequence[int] = (),
    items: int | None = None,
) -> None:
    """Queue a work item for each element of `shape`, to which all operands are broadcast.

    The first operand is the output. `items` gives another number of work items.
    """
    if not (items := math.prod(shape) if items is None else items):
        return
    if dtype not in _C_TYPES:
        raise NotImplementedError(f"ocl cannot compute in {dtype}. Do this on the CPU.")
    dims = [dim for dim in range(-1, -len(shape) - 1, -1) if shape[dim] > 1]
    if len(dims) > _MAX_DIMS:
        raise NotImplementedError(f"ocl takes {_MAX_DIMS} dimensions. Merge some with reshape().")
    # The structure Launch, of programs/operands.cl.
    fields = [items, len(dims), *_padded(extras, _EXTRAS), *_padded([shape[d] for d in dims])]
    pointers = (c_void_p * _MAX_OPERANDS)()
    for position, operand in enumerate([*operands, *[0] * (_MAX_OPERANDS - len(operands))]):
        if isinstance(operand, Tensor) and not operand.is_cpu:
            # data_ptr() would give a copy-on-write input memory of its own.
            address = "const_data_ptr" if position else "data_ptr"
            pointers[position] = getattr(operand, address)()
            strides = [_stride(operand, dim) for dim in dims]
            fields += [_DTYPE_CODES[operand.dtype], 0, *_padded(strides)]
        else:
            fields += [
                *_number(operand.item() if isinstance(operand, Tensor) else operand),
                *_padded([]),
            ]
    packed = struct.pack(f"{len(fields)}q", *fields)
    stream = torch.accelerator.current_stream().native_handle  # type: ignore[attr-defined]
    kernel = _compiled(program, expression, dtype)
    _check(_driver.ocl_launch(stream, kernel, items, pointers, len(pointers), packed, len(packed)))


def _padded(values: Sequence[int], length: int = _MAX_DIMS) -> list[int]:
    return [*values, *[0] * (length - len(values))]


def _stride(tensor: Tensor, dim: int) -> int:
    return tensor.stride(dim) if -dim <= tensor.dim() and tensor.size(dim) > 1 else 0


def _number(value: float) -> tuple[int, int]:
    if isinstance(value, int):
        return _CODES.index("NUMBER"), ctypes.c_int64(value).value
    return _CODES.index("FLOAT_NUMBER"), ctypes.c_int32.from_buffer(ctypes.c_float(value)).value


@functools.cache
def _compiled(program: str, expression: str, dtype: torch.dtype) -> c_void_p:
    names = {"T": _C_TYPES[dtype], "EXPRESSION": f"({expression})"}
    numbers = {"MAX_DIMS": _MAX_DIMS, "MAX_OPERANDS": _MAX_OPERANDS}
    numbers |= {name: code for code, name in enumerate(_CODES)}
    source = [f"#define {name} {value}" for name, value in (*names.items(), *numbers.items())]
    source += [(_FOLDER / f"programs/{name}.cl").read_text() for name in ("operands", program)]
    kernel = c_void_p()
    _check(_driver.ocl_compile("\n".join(source).encode(), ctypes.byref(kernel)))
    return kernel


def _check(status: int) -> None:
    if status:
        raise RuntimeError(_driver.ocl_last_error().decode(errors="replace"))
