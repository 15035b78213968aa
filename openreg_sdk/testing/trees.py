"""Walking nested arguments, and copying them to a device exactly as they are laid out."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence


class _DoubleCpu(str):
    pass


#: The CPU, as a place where `copy_to` also widens floating tensors and dtypes to 64 bits.
DOUBLE_CPU = _DoubleCpu("cpu")


def in_double(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        wide = leaf.detach().to("cpu", in_double(leaf.dtype), copy=True)
        return wide.requires_grad_(leaf.requires_grad)
    if isinstance(leaf, torch.dtype) and (leaf.is_floating_point or leaf.is_complex):
        return torch.complex128 if leaf.is_complex else torch.float64
    return leaf


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, PackedSequence):
        # Its batch sizes stay on the CPU on every device.
        data, _, *orders = tree
        return PackedSequence(function(data), tree.batch_sizes, *map(function, orders))
    if isinstance(tree, dict):
        return {key: map_leaves(function, value) for key, value in tree.items()}
    if isinstance(tree, list):
        return [map_leaves(function, item) for item in tree]
    if isinstance(tree, tuple) and not isinstance(tree, torch.Size):
        return tuple(map_leaves(function, item) for item in tree)
    return function(tree)


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    return map_leaves(lambda leaf: function(leaf) if isinstance(leaf, Tensor) else leaf, tree)


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []

    def keep(leaf: Any) -> Any:
        found.append(leaf)
        return leaf

    map_leaves(keep, tree)
    return found


def tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in leaves(tree) if isinstance(leaf, Tensor)]


def is_dense(tensor: Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def copy_to(device: str, tree: Any, source: str = "cpu") -> Any:
    """Copy arguments, keeping their strides, offsets, lazy bits and shared storages."""
    if device is DOUBLE_CPU:
        return map_leaves(in_double, tree)
    storages: dict[int, torch.UntypedStorage] = {}
    copies: dict[int, Tensor] = {}

    def copy_tensor(tensor: Tensor) -> Tensor:
        if not is_dense(tensor):
            return tensor.detach().to(device, copy=True)
        storage = tensor.untyped_storage()
        if storage._cdata not in storages:
            storages[storage._cdata] = torch.UntypedStorage(storage.nbytes(), device=device)
            storages[storage._cdata].copy_(storage)
        copy = torch.empty(0, dtype=tensor.dtype, device=device)
        copy.set_(storages[storage._cdata], tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(copy, tensor.is_conj())
        torch._C._set_neg(copy, tensor.is_neg())
        return copy

    def copy_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            if id(leaf) not in copies:
                copies[id(leaf)] = copy_tensor(leaf).requires_grad_(leaf.requires_grad)
            return copies[id(leaf)]
        if isinstance(leaf, str | torch.device) and str(leaf).partition(":")[0] == source:
            return type(leaf)(device)
        return leaf

    return map_leaves(copy_leaf, tree)


def summary(tensor: Tensor) -> str:
    shape = "[nested]" if tensor.is_nested else list(tensor.shape)
    return f"{str(tensor.dtype).removeprefix('torch.')}{shape}"
