"""Walking nested arguments, and copying them to a device exactly as they are laid out."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence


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


def copy_to(device: str, tree: Any) -> Any:
    """Copy CPU arguments, keeping their strides, offsets, lazy bits and shared storages."""
    storages: dict[int, torch.UntypedStorage] = {}
    copies: dict[int, Tensor] = {}

    def copy_tensor(tensor: Tensor) -> Tensor:
        if not is_dense(tensor):
            return tensor.detach().to(device, copy=True)
        source = tensor.untyped_storage()
        if source._cdata not in storages:
            storages[source._cdata] = torch.UntypedStorage(source.nbytes(), device=device)
            storages[source._cdata].copy_(source)
        copy = torch.empty(0, dtype=tensor.dtype, device=device)
        copy.set_(storages[source._cdata], tensor.storage_offset(), tensor.shape, tensor.stride())
        torch._C._set_conj(copy, tensor.is_conj())
        torch._C._set_neg(copy, tensor.is_neg())
        return copy

    def copy_leaf(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            if id(leaf) not in copies:
                copies[id(leaf)] = copy_tensor(leaf).requires_grad_(leaf.requires_grad)
            return copies[id(leaf)]
        if isinstance(leaf, str | torch.device) and str(leaf) == "cpu":
            return type(leaf)(device)
        return leaf

    return map_leaves(copy_leaf, tree)
