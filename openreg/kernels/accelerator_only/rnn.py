"""The fused LSTM and GRU cells, which PyTorch's RNN modules call on every accelerator.

Each gets the gates' matrix products, and leaves a workspace for its backward.
"""

import torch
from torch import Tensor

from openreg.kernels.accelerator_only._precision import widened
from openreg_sdk.kernels import kernel

_sigmoid_backward = torch.ops.aten.sigmoid_backward.default
_tanh_backward = torch.ops.aten.tanh_backward.default


def _check_shapes(
    gate_count: int, input_gates: Tensor, hidden_gates: Tensor, state: Tensor
) -> None:
    expected = (state.shape[0], gate_count * state.shape[1]) if state.dim() == 2 else None
    if not input_gates.shape == hidden_gates.shape == expected:
        raise RuntimeError(
            f"Expected a state of shape [batch, hidden] and gates of shape [batch, {gate_count} * "
            f"hidden], but got {list(state.shape)}, {list(input_gates.shape)} and "
            f"{list(hidden_gates.shape)}"
        )
    if not input_gates.dtype == hidden_gates.dtype == state.dtype:
        raise RuntimeError(
            f"Expected the state and the gates to have one dtype, but got {state.dtype}, "
            f"{input_gates.dtype} and {hidden_gates.dtype}"
        )


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return widened(gates) if bias is None else widened(gates) + bias


def _like(reference: Tensor, *results: Tensor) -> tuple[Tensor, ...]:
    return tuple(result.to(reference.dtype).contiguous() for result in results)


@kernel("_thnn_fused_lstm_cell", tensors=True, check=False)
def lstm_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    cx: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> tuple[Tensor, ...]:
    _check_shapes(4, input_gates, hidden_gates, cx)
    sums = _biased(input_gates, input_bias) + _biased(hidden_gates, hidden_bias)
    gates = sums.sigmoid()
    in_gate, forget_gate, cell_gate, out_gate = gates.tensor_split(4, 1)
    torch.tanh(sums.narrow(1, 2 * cx.shape[1], cx.shape[1]), out=cell_gate)
    cy = (forget_gate * cx).addcmul_(in_gate, cell_gate)
    return _like(cx, cy.tanh().mul_(out_gate), cy, gates)


@kernel("_thnn_fused_lstm_cell_backward_impl", tensors=True, check=False)
def lstm_cell_backward(
    grad_hy: Tensor | None,
    grad_cy: Tensor | None,
    cx: Tensor,
    cy: Tensor,
    workspace: Tensor,
    has_bias: bool,
) -> tuple[Tensor | None, ...]:
    if grad_hy is None and grad_cy is None:
        return None, None, None
    in_gate, forget_gate, cell_gate, out_gate = widened(workspace).tensor_split(4, 1)
    squashed = widened(cy).tanh()
    grad_hy = torch.zeros_like(squashed) if grad_hy is None else grad_hy
    grad_cell = _tanh_backward(grad_hy * out_gate, squashed)
    if grad_cy is not None:
        grad_cell += grad_cy
    parts = (
        _sigmoid_backward(grad_cell * cell_gate, in_gate),
        _sigmoid_backward(grad_cell * cx, forget_gate),
        _tanh_backward(grad_cell * in_gate, cell_gate),
        _sigmoid_backward(grad_hy * squashed, out_gate),
    )
    grad_gates, grad_cx = _like(cx, torch.cat(parts, 1), grad_cell * forget_gate)
    return grad_gates, grad_cx, grad_gates.sum(0) if has_bias else None


@kernel("_thnn_fused_gru_cell", tensors=True, check=False)
def gru_cell(
    input_gates: Tensor,
    hidden_gates: Tensor,
    hx: Tensor,
    input_bias: Tensor | None,
    hidden_bias: Tensor | None,
) -> tuple[Tensor, ...]:
    _check_shapes(3, input_gates, hidden_gates, hx)
    input_reset, input_update, input_new = _biased(input_gates, input_bias).tensor_split(3, 1)
    hidden_reset, hidden_update, hidden_new = _biased(hidden_gates, hidden_bias).tensor_split(3, 1)
    reset = (input_reset + hidden_reset).sigmoid_()
    update = (input_update + hidden_update).sigmoid_()
    new = torch.addcmul(input_new, reset, hidden_new).tanh_()
    hy = torch.addcmul(new, update, hx - new)
    return _like(hx, hy, torch.cat((reset, update, new, hx, hidden_new), 1))


@kernel("_thnn_fused_gru_cell_backward", tensors=True, check=False)
def gru_cell_backward(
    grad_hy: Tensor, workspace: Tensor, has_bias: bool
) -> tuple[Tensor | None, ...]:
    reset, update, new, hx, hidden_new = widened(workspace).tensor_split(5, 1)
    grad_hx = grad_hy * update
    grad_new = _tanh_backward(grad_hy - grad_hx, new)
    grad_update = _sigmoid_backward(grad_hy * (hx - new), update)
    grad_reset = _sigmoid_backward(grad_new * hidden_new, reset)
    grad_input, grad_hidden, grad_hx = _like(
        workspace,
        torch.cat((grad_reset, grad_update, grad_new), 1),
        torch.cat((grad_reset, grad_update, grad_new * reset), 1),
        grad_hx,
    )
    biases = (grad_input.sum(0), grad_hidden.sum(0)) if has_bias else (None, None)
    return grad_input, grad_hidden, grad_hx, *biases
