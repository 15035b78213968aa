"""NumPy's side of what the runtime hands to array kernels."""

import contextvars
import threading
from typing import Any

import numpy as np
import torch

from openreg_sdk.kernels.binding import hide_from_dynamo

_thread = threading.local()


@hide_from_dynamo
def numpy_dtype(dtype: torch.dtype) -> np.dtype[Any]:
    import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16 and the float8 types)

    name = str(dtype).removeprefix("torch.")
    if name not in np.sctypeDict:
        raise NotImplementedError(f"NumPy has no {name}. Its kernels must take tensors=True.")
    return np.dtype(name)


@hide_from_dynamo
def torch_dtype(dtype: np.dtype[Any]) -> torch.dtype:
    found = getattr(torch, dtype.name, None)
    if not isinstance(found, torch.dtype):
        raise TypeError(f"A kernel returned an array of {dtype}, which no tensor can hold.")
    return found


@hide_from_dynamo
def quiet_numpy_context() -> contextvars.Context:
    """Return a context in which NumPy, like torch, says nothing of overflow or NaN."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    return context


@hide_from_dynamo
def numpy_generator(seed: int, offset: int) -> "np.random.Generator":
    """Return the stream of numbers for one random op. It lasts until this thread's next one."""
    # Reused, because making a generator costs ten times a small op.
    if not hasattr(_thread, "generator"):
        _thread.generator = np.random.Generator(np.random.Philox(0))
    generator: np.random.Generator = _thread.generator
    generator.bit_generator.state = {
        "bit_generator": "Philox",
        "state": {"counter": (0, 0, 0, offset), "key": (seed, 0)},
        "buffer": (0, 0, 0, 0),
        "buffer_pos": 4,
        "has_uint32": 0,
        "uinteger": 0,
    }
    return generator
