"""One sample of an OpInfo as a call that can be made on any device."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from openreg_sdk.testing.trees import copy_to, is_dense, map_tensors, summary, tensors

# Their results hold whatever was in memory.
_UNINITIALISED = {
    "empty",
    "empty_like",
    "empty_permuted",
    "empty_strided",
    "new_empty",
    "new_empty_strided",
}
# After the first result come statistics whose shape or dtype is not the CPU's on an accelerator.
# The `fake` check covers those, and the gradients depend on their values.
_DEVICE_SPECIFIC_EXTRAS = {
    "_batch_norm_with_update",
    "_native_batch_norm_legit",
    "native_batch_norm",
    "native_layer_norm",
}
# They return indices, and may break ties in any way. Where their `dim` is among the arguments.
_FREE_TIES = {"argsort": 1, "kthvalue": 2, "mode": 1, "sort": 1, "topk": 2}
# Their arguments after the first stay on the CPU on every device.
_HOST_ARGUMENTS = {"tensor_split"}


@dataclass(frozen=True)
class Call:
    op_name: str
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @classmethod
    def of(cls, op: Any, sample: Any) -> Self:
        # Some samples of factories leave the device to its default.
        kwargs = sample.kwargs | ({"device": "cpu"} if op.is_factory_function else {})
        return cls(op.name, op.op or op.method_variant, (sample.input, *sample.args), kwargs)

    def with_arguments(self, args: Iterable[Any], kwargs: dict[str, Any]) -> "Call":
        return Call(self.op_name, self.function, tuple(args), kwargs)

    def map(self, function: Callable[[Tensor], Tensor]) -> "Call":
        return self.with_arguments(*map_tensors(function, (self.args, self.kwargs)))

    def on(self, device: str) -> "Call":
        """Return the same call on fresh copies of its arguments."""
        args, kwargs = copy_to(device, (self.args, self.kwargs))
        if self.op_name in _HOST_ARGUMENTS:
            args = (args[0], *self.args[1:])
        return self.with_arguments(args, kwargs)

    def tensors(self) -> list[Tensor]:
        arguments = self.args[:1] if self.op_name in _HOST_ARGUMENTS else (self.args, self.kwargs)
        return tensors(arguments)

    def run(self, **extra: Any) -> Any:
        return self.function(*self.args, **self.kwargs, **extra)

    def comparable(self, results: Any) -> Any:
        """Return the part of `results` that must be as on the CPU."""
        if self.op_name in _UNINITIALISED:
            return map_tensors(torch.zeros_like, results)
        if self.op_name in _FREE_TIES and not self.kwargs.get("stable"):
            *values, indices = tensors(results)
            return *values, *self._elements_at(indices)
        return results[0] if self.op_name in _DEVICE_SPECIFIC_EXTRAS else results

    def _elements_at(self, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return what `indices` point at, and whether any of them is repeated."""
        source, places = self.args[0].detach().cpu(), indices.cpu()
        dim = self.kwargs.get("dim", (*self.args[_FREE_TIES[self.op_name] :], -1)[0])
        places = places if places.dim() == source.dim() else places.unsqueeze(dim)
        repeats = torch.atleast_1d(places).sort(dim).values.diff(dim=dim) == 0
        elements = source.gather(dim, places).reshape(indices.shape)
        return elements.to(indices.device), repeats.any().to(indices.device)

    def describe(self) -> str:
        args, kwargs = map_tensors(lambda t: _Text(summary(t)), (self.args, self.kwargs))
        parts = [*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]
        return f"{self.op_name}({', '.join(parts)})"[:400]


class _Text(str):
    def __repr__(self) -> str:
        return self


def gradients(results: Any, inputs: list[Tensor]) -> list[Tensor | None]:
    """Differentiate with cotangents that vary by element, and are the same on every device."""
    outputs = [output for output in tensors(results) if output.requires_grad]
    inputs = [tensor for tensor in inputs if tensor.requires_grad]
    if not outputs or not inputs:
        return []
    return list(
        torch.autograd.grad(outputs, inputs, [_cotangent(o) for o in outputs], allow_unused=True)
    )


def _cotangent(output: Tensor) -> Tensor:
    if not is_dense(output):
        return output.detach()
    values = torch.arange(output.numel(), dtype=torch.float32).cos().view(output.shape)
    values = torch.complex(values, values.sin()) if output.is_complex() else values
    return values.to(output.dtype).to(output.device)
