"""Connectionist temporal classification. Time is a loop; samples and states are vectorised."""

from typing import Any

import numpy as np

from openreg.kernels._arrays import Array, checked_index
from openreg_sdk.kernels import kernel


def _states(targets: Array, lengths: Array, blank: int) -> Array:
    """Each sample's labels, with a blank around each."""
    present = np.arange(lengths.max(initial=0)) < lengths[:, None]
    states = np.full((len(lengths), 2 * present.shape[1] + 1), blank)
    labels = targets if targets.ndim == 1 else targets[:, : present.shape[1]][present]
    states[:, 1::2][present] = labels
    return states


def _paths(log_probs: Array, states: Array) -> Array:
    """Return, by time, sample and state, the log probability of all the paths that lead there."""
    emitted = np.take_along_axis(log_probs, checked_index(states, log_probs.shape[2])[None], 2)
    may_skip = np.where(states[:, 2:] != states[:, :-2], 0, -np.inf)
    paths = np.full(emitted.shape, -np.inf, log_probs.dtype)
    paths[:1, :, :2] = emitted[:1, :, :2]
    for before, now, emission in zip(paths, paths[1:], emitted[1:], strict=False):
        now[...] = before
        np.logaddexp(now[:, 1:], before[:, :-1], now[:, 1:])
        np.logaddexp(now[:, 2:], before[:, :-2] + may_skip, now[:, 2:])
        now += emission
    return paths


def _reversed(x: Array, lengths: Array, axis: int, sample_axis: int) -> Array:
    """Reverse each sample's own length of one axis."""
    places = (lengths[:, None] - 1 - np.arange(x.shape[axis])) % x.shape[axis]
    places = np.moveaxis(places[(..., *[None] * (x.ndim - 2))], (0, 1), (sample_axis, axis))
    return np.take_along_axis(x, places, axis)


@kernel("_ctc_loss", "_ctc_loss.Tensor", check=False)
def loss(
    log_probs: Array, targets: Array, times: Any, lengths: Any, blank: int, _: bool
) -> tuple[Array, Array]:
    times, lengths = np.ravel(times), np.ravel(lengths)
    checked_index(times, len(log_probs) + 1)
    paths = _paths(log_probs, _states(targets, lengths, blank))
    last = paths[times - 1, np.arange(len(times))]
    ends = np.take_along_axis(last, np.stack([2 * lengths, 2 * lengths - 1], 1), 1)
    likelihood = np.where(lengths > 0, np.logaddexp.reduce(ends, 1), ends[:, 0])
    likelihood[times == 0] = np.where(lengths[times == 0] > 0, -np.inf, 0)
    return -likelihood, paths.swapaxes(0, 1)


@kernel("_ctc_loss_backward", "_ctc_loss_backward.Tensor", check=False)
def loss_backward(grad: Array, log_probs: Array, targets: Array, *rest: Any) -> Array:
    times, lengths, _, _, blank, zero_infinity = rest
    times, lengths = np.ravel(times), np.ravel(lengths)
    # The gradient is a small difference of large sums, so they are taken again in float64.
    log_probs = log_probs.astype(float)
    losses, forward = loss(log_probs, targets, times, lengths, blank, zero_infinity)
    states, counts = _states(targets, lengths, blank), 2 * lengths + 1
    mirrored = _paths(_reversed(log_probs, times, 0, 1), _reversed(states, counts, 1, 0))
    through = _reversed(_reversed(mirrored, times, 0, 1), counts, 2, 1) + forward.swapaxes(0, 1)
    through[:, np.arange(states.shape[1]) >= counts[:, None]] = -np.inf
    by_label = np.full_like(log_probs, -np.inf)
    key: Any = (slice(None), np.arange(len(states))[:, None], states)
    np.logaddexp.at(by_label, key, through)
    result = (np.exp(log_probs) - np.exp(by_label + losses[:, None] - log_probs)) * grad[:, None]
    result[(np.arange(len(result))[:, None] >= times) | (zero_infinity & np.isinf(losses))] = 0
    return result.astype(grad.dtype)
