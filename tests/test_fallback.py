import inspect
import warnings

import pytest
import torch

import openreg
from tests.helpers import D, assert_same

library = torch.library.Library("third_party", "DEF")
library.define("nowhere(Tensor x) -> Tensor")
library.define("tail(Tensor(a) x) -> Tensor(a)")
library.impl("tail", lambda x: x[1:], "CPU")


@torch.library.custom_op("third_party::double", mutates_args=(), device_types="cpu")
def double(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy() * 2)


double.register_autograd(lambda _, grad: double(grad))


@torch.library.custom_op("third_party::bump", mutates_args={"targets"}, device_types="cpu")
def bump(targets: list[torch.Tensor], by: torch.Tensor | None) -> None:
    for target in targets:
        target += 1 if by is None else by


@pytest.fixture
def allow():
    openreg.set_fallback_policy("allow")


def test_a_custom_op_runs_and_is_counted(allow):
    x = torch.ones(2, device=f"{D}:1", requires_grad=True)
    with warnings.catch_warnings(action="error"):
        y = double(x)
        y.sum().backward()
    assert y.device == x.device and y.tolist() == x.grad.tolist() == [2, 2]
    assert openreg.fallback_counts() == {"third_party::double": 2}


def test_writes_come_back_through_overlapping_views(allow):
    x = torch.zeros(2, 3, device=D)
    bump([x[:, 1], x[1]], torch.tensor(2.0))
    assert x.tolist() == [[0, 2, 0], [2, 4, 2]]


def test_a_view_result_stays_a_view(allow):
    x = torch.zeros(3, device=D)
    torch.ops.third_party.tail(x).fill_(1)
    assert x.tolist() == [0, 1, 1]


def test_the_warning_comes_once_at_the_users_line():
    openreg.set_fallback_policy("warn")
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            line, _ = inspect.currentframe().f_lineno, double(torch.ones(1, device=D))
    [warning] = caught
    assert warning.category is openreg.FallbackWarning and "third_party::double" in str(
        warning.message
    )
    assert (warning.filename, warning.lineno) == (__file__, line)


def test_a_warning_from_backward_names_the_line_that_called_it():
    loss = torch.ones(1, device=D, requires_grad=True).tanh()
    openreg.set_fallback_policy("warn")
    with openreg.use_kernels("python"), pytest.warns(openreg.FallbackWarning) as caught:
        line, _ = inspect.currentframe().f_lineno, loss.backward()
    assert "tanh_backward" in str(caught[-1].message)
    assert {(warning.filename, warning.lineno) for warning in caught} == {(__file__, line)}


def test_the_error_policy_names_the_op_and_runs_nothing():
    x = torch.zeros(1, device=D)
    with pytest.raises(openreg.FallbackError, match=r"third_party::bump.*OPENREG_FALLBACK"):
        bump([x], None)
    assert x.item() == 0 and openreg.fallback_counts() == {}


def test_an_op_with_no_cpu_kernel_either(allow):
    with pytest.raises(NotImplementedError, match=r"third_party::nowhere.*no 'CPU' kernel"):
        torch.ops.third_party.nowhere(torch.ones(1, device=D))


def test_devices_are_checked_first(allow):
    with pytest.raises(RuntimeError, match="same device"):
        bump([torch.ones(2, device=D)], torch.ones(2))


def test_the_fallback_can_carry_a_model_and_draws_from_the_device(allow):
    def step(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 2), torch.nn.BatchNorm2d(2)).to(device)
        model(torch.arange(18.0).view(2, 1, 3, 3).to(device)).relu().sum().backward()
        return [p.grad for p in model.parameters()], list(model.buffers())

    with openreg.use_kernels("python"):
        assert_same(step(D), step("cpu"))
        torch.manual_seed(1)
        through_fallback = torch.rand(3, device=D)
    assert "aten::convolution_backward" in openreg.fallback_counts()
    torch.manual_seed(1)
    assert torch.equal(through_fallback, torch.rand(3, device=D))
