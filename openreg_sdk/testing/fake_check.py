"""Compares each ATen op's results with FakeTensor's prediction. Compiled code relies on that."""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

from openreg_sdk.testing.trees import is_dense, map_tensors, tensors


class CompareWithFake(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        #: The first mismatch of each op.
        self.mismatches: dict[str, str] = {}
        self.compared: set[str] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        predicted = _predict(func, args, kwargs or {})
        results = func(*args, **(kwargs or {}))
        if predicted is None:
            return results
        self.compared.add(str(func))
        if (actual := _layouts(results)) != predicted:
            message = f"{func} returns {actual}, but FakeTensor predicts {predicted}"
            self.mismatches.setdefault(str(func), message)
        return results


def _predict(func: Any, args: Any, kwargs: Any) -> list[str] | None:
    """Return None where there is no prediction, as for shapes that depend on the data."""
    if not all(map(is_dense, tensors((args, kwargs)))):
        return None
    # Without its fallback, FakeTensor cannot ask the real kernel for the answer.
    mode = FakeTensorMode(allow_fallback_kernels=False)
    try:
        with torch.no_grad():
            fake_args, fake_kwargs = map_tensors(lambda t: _fake(mode, t), (args, kwargs))
            with mode:
                return _layouts(func(*fake_args, **fake_kwargs))
    except Exception:
        return None


def _fake(mode: FakeTensorMode, tensor: Tensor) -> Tensor:
    """Like mode.from_tensor, which spends most of its time on autograd and view history."""
    storage = torch.UntypedStorage(tensor.untyped_storage().nbytes(), device="meta")
    meta = torch.empty(0, dtype=tensor.dtype, device="meta")
    meta.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    torch._C._set_conj(meta, tensor.is_conj())
    torch._C._set_neg(meta, tensor.is_neg())
    return mode.fake_tensor_converter.from_meta_and_device(mode, meta, tensor.device)


def _layouts(results: Any) -> list[str]:
    return [_layout(tensor) for tensor in tensors(results) if is_dense(tensor)]


def _layout(tensor: Tensor) -> str:
    # A stride that no index is ever multiplied by has no meaning.
    strides = [
        str(stride) if size > 1 and tensor.numel() else "_"
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    dtype = str(tensor.dtype).removeprefix("torch.")
    return f"{dtype}{list(tensor.shape)} strides ({', '.join(strides)}) on {tensor.device}"
