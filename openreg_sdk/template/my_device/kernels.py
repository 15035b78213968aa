"""The kernels for the YAML's `python` list. Each takes the arguments of its op's schema.

These get NumPy copies of their tensors, which is enough to bring an op up. One that launches work
on the hardware is declared with tensors=True, and gets device tensors.
"""

from typing import Any

import numpy as np

from openreg_sdk.kernels import kernel

Array = np.ndarray[Any, Any]


# An out= kernel fills `out`, which PyTorch has sized. It also serves `add` and `add_`.
@kernel("add.out")
def add(self: Array, other: Array, *, alpha: float, out: Array) -> None:
    np.add(self, other * np.asarray(alpha).astype(other.dtype), out=out)


@kernel("mm.out")
def mm(self: Array, mat2: Array, *, out: Array) -> None:
    if out.dtype == bool:
        raise NotImplementedError("mm does not take bool. Convert the matrices with .float().")
    np.matmul(self, mat2, out=out)


# A functional kernel returns its result.
@kernel("relu")
def relu(self: Array) -> Any:
    return np.maximum(self, 0)
