"""Wrong kernels, which test_conformance.py has the workers import."""

import os
import signal
import time
import warnings

import torch

library = torch.library.Library("aten", "IMPL")


def plant(op):
    def register(function):
        with warnings.catch_warnings(action="ignore"):  # about replacing a kernel
            library.impl(op, function, "PrivateUse1")

    return register


@plant("neg")
def drops_strides(x):
    flat = torch.empty(0, dtype=x.dtype, device=x.device)
    return flat.set_(x.untyped_storage(), x.storage_offset(), x.shape) * -1


@plant("dot")
def drops_the_conj_bit(x, y):
    return ((x.conj() if x.is_conj() else x) * y).sum()


@plant("tanh_backward")
def wrong_gradient(grad, y):
    return grad * (1 - y)


@plant("exp")
def crashes(_):
    os.kill(os.getpid(), signal.SIGSEGV)


@plant("log")
def hangs(_):
    time.sleep(3600)


@plant("uniform_")
def wrong_distribution(x, low=0, high=1, generator=None):
    return x.exponential_().clamp_(0, 0.3).mul_(high - low).add_(low)


@plant("atan2")
def accepts_any_device(x, y):
    return torch.atan2(x.cpu(), y.cpu()).to(x.device)


@plant("cumsum")
def unlike_fake(x, dim, dtype=None):
    result = x.cpu().cumsum(dim, dtype=dtype)
    return (result.mT.contiguous().mT if x.dim() > 1 else result).to(x.device)


@plant("sin.out")
def ignores_out(x, *, out):
    return out.resize_(x.shape).zero_()


@plant("sqrt")
def writes_to_its_input(x):
    return x.sqrt_().clone()
