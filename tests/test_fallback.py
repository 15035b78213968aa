import inspect
import warnings

import pytest
import torch

import openreg
from tests.helpers import D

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


def test_tensors_in_nested_containers(allow):
    def shuffle(_, rows, pair, named):
        rows[0][0].add_(pair[0] + named["x"])
        return {"sum": pair[0] + pair[1]}

    arguments = "Tensor x, Tensor(a!)[][] rows, (Tensor, Tensor) pair, Dict(str, Tensor) named"
    library.define(f"shuffle({arguments}) -> Dict(str, Tensor)")
    library.impl("shuffle", shuffle, "CPU")
    target, one = torch.zeros(1, device=D), torch.ones(1, device=D)
    result = torch.ops.third_party.shuffle(one, [[target]], (one, one), {"x": one})
    assert target.item() == 2 and result["sum"].device == one.device and result["sum"].item() == 2


def test_results_that_share_memory_still_do(allow):
    library.define("twice(Tensor x) -> (Tensor, Tensor)")
    library.impl("twice", lambda x: (y := x + 1, y[1:]), "CPU")
    whole, tail = torch.ops.third_party.twice(torch.zeros(2, device=D))
    tail.zero_()
    assert whole.tolist() == [1, 0]


def test_a_kernel_may_use_autograd_inside(allow):
    def slope(x):
        leaf = x.detach().requires_grad_()
        return torch.autograd.grad(leaf.square().sum(), leaf)[0]

    library.define("slope(Tensor x) -> Tensor")
    library.impl("slope", slope, "CPU")
    assert torch.ops.third_party.slope(torch.ones(1, device=D)).item() == 2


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
    x, lengths = torch.ones(1, device=D, requires_grad=True), torch.tensor([1], device=D)
    loss = torch.segment_reduce(x, "sum", lengths=lengths)
    openreg.set_fallback_policy("warn")
    with openreg.use_kernels("python"), pytest.warns(openreg.FallbackWarning) as caught:
        line, _ = inspect.currentframe().f_lineno, loss.backward()
    assert "_segment_reduce_backward" in str(caught[-1].message)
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
