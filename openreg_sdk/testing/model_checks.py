"""The checks for module_db and optim_db."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

from openreg_sdk.testing.calls import gradients
from openreg_sdk.testing.oracle import assert_matches_cpu
from openreg_sdk.testing.trees import DOUBLE_CPU, copy_to, tensors

#: A description, and what to run on a device.
Trial = tuple[str, Callable[[str], None]]

_OPTIMIZER_STEPS = 3


def module_trials(info: Any, dtype: torch.dtype, with_gradients: bool) -> Iterator[Trial]:
    for training in (True, False) if info.train_and_eval_differ else (True,):
        inputs = info.module_inputs_func(
            info, device="cpu", dtype=dtype, requires_grad=with_gradients, training=training
        )
        for sample in inputs:
            if sample.forward_input is None:
                continue
            made = sample.constructor_input
            module = info.module_cls(*made.args, **made.kwargs).to(dtype).train(training)
            arguments = (sample.forward_input.args, sample.forward_input.kwargs)
            if info.is_lazy:
                # Its parameters would otherwise be drawn anew on each side.
                module(*arguments[0], **arguments[1])
            scenario = partial(_run_module, module, arguments, with_gradients)
            yield f"{module!r}, training={training}"[:400], partial(assert_matches_cpu, scenario)


def _run_module(template: torch.nn.Module, arguments: Any, with_gradients: bool, side: str) -> Any:
    module = copy.deepcopy(template).to(side, torch.float64 if side is DOUBLE_CPU else None)
    args, kwargs = copy_to(side, arguments)
    with torch.set_grad_enabled(with_gradients):
        results = module(*args, **kwargs)
    if with_gradients:
        return gradients(results, [*tensors((args, kwargs)), *module.parameters()])
    return results, list(module.buffers())


def optimizer_trials(info: Any, dtype: torch.dtype) -> Iterator[Trial]:
    for sample in info.optim_inputs_func(device="cpu", dtype=dtype):
        for implementation in ({}, *({name: True} for name in info.supported_impls)):
            if "differentiable" in implementation:
                continue
            # The default is a loop on the CPU and foreach on an accelerator.
            loop = {"foreach": False} if "foreach" in info.supported_impls else {}
            options = sample.kwargs | (implementation or loop)
            start = [torch.randn(shape, dtype=dtype) for shape in ((3, 4), (5, 2))]
            scenario = partial(_run_optimizer, info, options, start)
            yield f"{info.name}({options})", partial(assert_matches_cpu, scenario)


def _run_optimizer(info: Any, options: dict[str, Any], start: list[torch.Tensor], side: str) -> Any:
    parameters = [tensor.requires_grad_() for tensor in copy_to(side, start)]
    optimizer = info.optim_cls(parameters, **copy.deepcopy(options))

    def closure() -> torch.Tensor:
        optimizer.zero_grad()
        loss = torch.stack([(parameter - 1).abs().square().sum() for parameter in parameters]).sum()
        loss.backward()
        if info.only_supports_sparse_grads:
            for parameter in parameters:
                parameter.grad = parameter.grad.to_sparse()
        return loss

    for _ in range(_OPTIMIZER_STEPS):
        optimizer.step(closure)
    return parameters
