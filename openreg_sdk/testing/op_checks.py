"""The checks that run on each sample of an OpInfo."""

import itertools
import unittest
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from openreg_sdk.testing.calls import Call, gradients
from openreg_sdk.testing.fake_check import CompareWithFake
from openreg_sdk.testing.mixed_devices import assert_refuses_mixed_devices
from openreg_sdk.testing.oracle import DiffersByRounding, assert_matches_cpu, on_cpu
from openreg_sdk.testing.trees import is_dense, map_tensors, tensors

_SPARSE_LAYOUTS = (
    torch.sparse_coo,
    torch.sparse_csr,
    torch.sparse_csc,
    torch.sparse_bsr,
    torch.sparse_bsc,
)
# One of each kind: shapes and strides do not depend on the width.
_FAKE_DTYPES = (torch.float32, torch.bfloat16, torch.complex64, torch.int64, torch.bool)


def _samples(op: Any, dtype: torch.dtype, requires_grad: bool = False) -> Iterator[Call]:
    return (Call.of(op, s) for s in op.sample_inputs("cpu", dtype, requires_grad=requires_grad))


def _is_differentiable(op: Any, dtype: torch.dtype) -> bool:
    is_inexact = dtype.is_floating_point or dtype.is_complex
    return is_inexact and op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")


def _differentiable_samples(op: Any, dtype: torch.dtype) -> Iterator[Call]:
    return _samples(op, dtype, _is_differentiable(op, dtype))


def _inplace_samples(op: Any, dtype: torch.dtype) -> Iterator[Call]:
    return (replace(call, function=op.inplace_variant) for call in _samples(op, dtype))


def _sparse_layouts(op: Any) -> list[torch.layout]:
    return [layout for layout in _SPARSE_LAYOUTS if op.supports_sparse_layout(layout)]


def _sparse_samples(op: Any, dtype: torch.dtype) -> Iterator[Call]:
    # Layout by layout in turn, so that a run with few samples sees each of them.
    by_layout = [_samples_in_layout(op, dtype, layout) for layout in _sparse_layouts(op)]
    for row in itertools.zip_longest(*by_layout):
        yield from filter(None, row)


def _samples_in_layout(op: Any, dtype: torch.dtype, layout: torch.layout) -> Iterator[Call]:
    try:
        yield from (Call.of(op, s) for s in op.sample_inputs_sparse(layout, "cpu", dtype))
    except (NotImplementedError, unittest.SkipTest):  # PyTorch's two ways to say that it has none
        yield from _converted_samples(op, dtype, layout)


def _converted_samples(op: Any, dtype: torch.dtype, layout: torch.layout) -> Iterator[Call]:
    blocks = (1, 1) if layout in (torch.sparse_bsr, torch.sparse_bsc) else None
    for call in _samples(op, dtype):
        first, *rest = call.args
        if isinstance(first, Tensor) and is_dense(first):
            matrix = (
                first.reshape(-1, first.shape[-1]) if first.numel() > 1 else first.reshape(1, -1)
            )
            sparse = matrix.clone().fill_diagonal_(0).to_sparse(layout=layout, blocksize=blocks)
            yield call.with_arguments((sparse, *rest), call.kwargs)


def _error_samples(op: Any, _: torch.dtype) -> Iterator[Call]:
    return (Call.of(op, error.sample_input) for error in op.error_inputs("cpu"))


def check_values(call: Call, device: str) -> None:
    """The results, and the arguments afterwards: an op may not write to what it only reads."""

    def scenario(side: str) -> Any:
        local = call.on(side)
        results = local.comparable(local.run())
        return results, local.tensors()

    assert_matches_cpu(scenario, device)


def check_gradients(call: Call, device: str) -> None:
    def scenario(side: str) -> Any:
        local = call.on(side)
        return gradients(local.comparable(local.run()), local.tensors())

    assert_matches_cpu(scenario, device)


def _spread_out(tensor: Tensor) -> Tensor:
    """Return the same values with a gap after each element, and an offset before the first."""
    if not is_dense(tensor):
        return tensor
    padded = torch.full((2, *tensor.shape, 2), 7, dtype=torch.uint8).to(tensor.dtype)
    return padded[1, ..., 1].copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


def check_strided(call: Call, device: str) -> None:
    check_values(call.map(_spread_out), device)


def check_lazy_bits(call: Call, device: str) -> None:
    """Conjugate and negative views, which hold other bytes than they show."""

    def conjugate_view(tensor: Tensor) -> Tensor:
        return tensor.conj_physical().conj() if is_dense(tensor) else tensor

    def negative_view(tensor: Tensor) -> Tensor:
        is_inexact = tensor.is_floating_point() or tensor.is_complex()
        return torch._neg_view(-tensor) if is_dense(tensor) and is_inexact else tensor

    is_complex = any(tensor.is_complex() for tensor in call.tensors())
    for as_view in (conjugate_view, negative_view) if is_complex else (negative_view,):
        try:
            with warnings.catch_warnings(action="error", category=DiffersByRounding):
                check_values(call.map(as_view), device)
        except (AssertionError, DiffersByRounding):
            # Some CPU kernels ignore the bit. Agreeing with plain inputs is right in any case.
            _check_against_plain(call.map(as_view), call, device)


def _check_against_plain(call: Call, plain: Call, device: str) -> None:
    def scenario(side: str) -> Any:
        local = (plain if side == "cpu" else call).on(side)
        return local.comparable(local.run())

    assert_matches_cpu(scenario, device)


def check_out(call: Call, device: str) -> None:
    """Into empty tensors that must be resized, and into strided ones that must not be."""
    with on_cpu():
        template = call.on("cpu").run()
    empty = map_tensors(lambda t: torch.empty(0, dtype=t.dtype) if is_dense(t) else t, template)
    strided = map_tensors(lambda t: _spread_out(torch.zeros_like(t)), template)
    for out in (empty, strided):
        into = call.with_arguments(call.args, call.kwargs | {"out": out})

        def scenario(side: str, into: Call = into) -> Any:
            local = into.on(side)
            returned, given = local.run(), local.kwargs["out"]
            same = [a is b for a, b in zip(tensors(returned), tensors(given), strict=False)]
            return local.comparable(given), same

        assert_matches_cpu(scenario, device)


def check_aliasing(call: Call, device: str) -> None:
    """Which arguments each result is, or is a view of, and with what strides."""

    def scenario(side: str) -> Any:
        local = call.on(side)
        arguments = [t for t in local.tensors() if is_dense(t) and t.numel()]
        return [
            (position, result is argument, str(result.stride()), result.storage_offset())
            for result in tensors(local.run())
            for position, argument in enumerate(arguments)
            if is_dense(result) and result.untyped_storage() is argument.untyped_storage()
        ]

    assert_matches_cpu(scenario, device)


def _channels_last(tensor: Tensor) -> Tensor:
    if not is_dense(tensor) or tensor.dim() < 4:
        return tensor
    moved = tensor.detach().movedim(1, -1).contiguous().movedim(-1, 1)
    return moved.requires_grad_(tensor.requires_grad)


def fake_mismatches(call: Call, device: str) -> dict[str, str]:
    local = call.on(device)
    mode = CompareWithFake()
    with mode:
        gradients(local.run(), local.tensors())
    return mode.mismatches


def check_fake(call: Call, device: str) -> None:
    """Every ATen op on the way, forward and backward, returns what FakeTensor predicts."""
    has_channels = any(tensor.dim() >= 4 for tensor in call.tensors())
    for variant in (call, call.map(_channels_last)) if has_channels else (call,):
        with on_cpu():
            local = variant.on("cpu")
            gradients(local.run(), local.tensors())
        if found := fake_mismatches(variant, device):
            wrong_in_pytorch = fake_mismatches(variant, "cpu")
            ours = [message for op, message in found.items() if op not in wrong_in_pytorch]
            assert not ours, "\n".join(ours)


def check_errors(call: Call, device: str) -> None:
    def scenario(side: str) -> str:
        local = call.on(side)
        try:
            local.run()
        except Exception as error:
            return type(error).__name__
        return "no error"

    assert_matches_cpu(scenario, device)


@dataclass(frozen=True)
class OpCheck:
    run: Callable[[Call, str], None]
    samples: Callable[[Any, torch.dtype], Iterable[Call]] = _samples
    applies: Callable[[Any, torch.dtype], bool] = lambda op, dtype: True


def _is_first_dtype(op: Any, dtype: torch.dtype) -> bool:
    """For checks that do not depend on the dtype."""
    supported = op.supported_dtypes("cpu")
    return bool(dtype == (torch.float32 if torch.float32 in supported else min(supported, key=str)))


CHECKS = {
    "values": OpCheck(check_values),
    "gradients": OpCheck(check_gradients, _differentiable_samples, _is_differentiable),
    "out": OpCheck(check_out, applies=lambda op, _: op.supports_out),
    "inplace": OpCheck(check_values, _inplace_samples, lambda op, _: bool(op.inplace_variant)),
    "strided": OpCheck(check_strided),
    "aliasing": OpCheck(check_aliasing, applies=_is_first_dtype),
    "lazy-bits": OpCheck(
        check_lazy_bits, applies=lambda _, dtype: dtype in (torch.float32, torch.complex64)
    ),
    "fake": OpCheck(check_fake, _differentiable_samples, lambda _, dtype: dtype in _FAKE_DTYPES),
    "errors": OpCheck(
        check_errors,
        _error_samples,
        lambda op, dtype: op.error_inputs_func is not None and _is_first_dtype(op, dtype),
    ),
    "mixed-devices": OpCheck(assert_refuses_mixed_devices, applies=_is_first_dtype),
    "sparse": OpCheck(check_values, _sparse_samples, lambda op, _: bool(_sparse_layouts(op))),
}
