"""Lets Inductor's C++ code generator compile for a device whose memory the host can map.

Inductor finds these classes on the device module, the first time that it compiles anything.
"""

from typing import Any

import torch
from torch._dynamo.device_interface import DeviceInterface, register_interface_for_device
from torch._inductor import config
from torch._inductor.codegen import wrapper
from torch._inductor.codegen.common import register_device_op_overrides
from torch._inductor.codegen.cpp import CppScheduling
from torch._inductor.codegen.cpu_device_op_overrides import CpuDeviceOpOverrides
from torch._inductor.fx_passes import joint_graph

from openreg_sdk import device as module
from openreg_sdk import dtypes

_NAME = torch._C._get_privateuse1_backend_name()

# Inductor takes a device that it does not know for CUDA, and would follow Triton's typing rules.
_as_cpp = config.patch(cuda_backend="cpp")


class Scheduling(CppScheduling):
    codegen_node = _as_cpp(CppScheduling.codegen_node)
    codegen_template = _as_cpp(CppScheduling.codegen_template)
    flush = _as_cpp(CppScheduling.flush)


class _LaunchesOnDevice(wrapper.PythonWrapperCodegen):
    def write_header(self) -> None:
        super().write_header()
        self.imports.writeline("from openreg_sdk._C import launch_generated")

    def _generate_kernel_call_helper(
        self, kernel_name: str, call_args: Any, **options: Any
    ) -> None:
        if options["device"].type != _NAME:
            super()._generate_kernel_call_helper(kernel_name, call_args, **options)
            return
        access = "".join("r" if kind.startswith("const") else "w" for kind in options["arg_types"])
        self.writeline(
            self.wrap_kernel_call("launch_generated", [kernel_name, repr(access), *call_args])
        )

    def make_allocation(self, name: str, device: torch.device, *args: Any, **kwargs: Any) -> str:
        # Inductor leaves the index to a device guard, which it writes only for GPUs.
        line: str = super().make_allocation(name, device, *args, **kwargs)
        return line.replace(f"device='{_NAME}'", f"device='{device}'")


class _SubgraphCodegen(wrapper.SubgraphPythonWrapperCodegen, _LaunchesOnDevice):
    pass


class PythonWrapperCodegen(_LaunchesOnDevice):
    @staticmethod
    def create(is_subgraph: bool, *subgraph: Any, **named: Any) -> Any:
        return _SubgraphCodegen(*subgraph, **named) if is_subgraph else PythonWrapperCodegen()


class _NoOtherWrapper:
    supports_caching = False

    @staticmethod
    def create(*_: Any, **__: Any) -> None:
        raise NotImplementedError(
            f"Only Inductor's Python wrapper runs on {_NAME}. Turn cpp_wrapper and fx_wrapper off."
        )


CppWrapperCodegen = WrapperFxCodegen = _NoOtherWrapper


class _Properties:
    multi_processor_count = 1


class _Interface(DeviceInterface):
    device: Any = module.device
    Event: Any = module.Event
    Stream: Any = module.Stream

    class Worker(DeviceInterface.Worker):
        set_device = staticmethod(module.set_device)
        current_device = staticmethod(module.current_device)

        @staticmethod
        def get_device_properties(device: Any = None) -> _Properties:
            return _Properties()

    @staticmethod
    def get_compute_capability(device: Any = None) -> str:
        return ""


def _prepare_patterns(
    device: torch.device | None = None, *, prepare: Any = joint_graph.lazy_init, **options: Any
) -> None:
    """Inductor does this with real float16 tensors, which the device may lack. It has no hook."""
    lacks_half = device and device.type == _NAME and torch.float16 in dtypes.disabled()
    prepare(torch.device("cpu") if lacks_half else device, **options)


for _function in (
    "current_device", "set_device", "device_count", "is_available", "stream", "current_stream",
    "set_stream", "synchronize", "is_bf16_supported", "memory_allocated",
):  # fmt: skip
    setattr(_Interface, _function, staticmethod(getattr(module, _function)))

register_interface_for_device(_NAME, _Interface)
register_device_op_overrides(_NAME, CpuDeviceOpOverrides())
joint_graph.lazy_init = _prepare_patterns
# Inductor keeps these from its C++ generator by asking whether a graph is on the CPU.
config.loop_ordering_after_fusion = config.loop_reindexing_after_fusion = False
