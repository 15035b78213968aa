"""Puts a built backend into PyTorch's one PrivateUse1 slot."""

import atexit
import contextlib
from collections.abc import Callable
from pathlib import Path

import torch
from torch.utils import backend_registration

from openreg_sdk import dtypes, fallback, process_boundary, settings, user_frames
from openreg_sdk.errors import ActivationError
from openreg_sdk.kernels import declarations
from openreg_sdk.manifest import DRIVER_LIBRARY, KERNEL_LIBRARY, SDK_FOLDER, Manifest, release_of


def activate(
    package_folder: Path,
    prepare_driver: Callable[[Path], None] | None = None,
    kernel_modules: str | None = None,
) -> None:
    """Activate the backend that was built into `package_folder`. This cannot be undone.

    `prepare_driver` gets the path of the driver library before the runtime loads it.
    `kernel_modules` names a package of Python kernels, which is imported when one is first needed.
    """
    manifest = _read_manifest(package_folder)
    name = manifest.device_name
    _read_manifest(SDK_FOLDER)
    kernel_mode = settings.KERNELS.value()
    sanitizes, disabled_dtypes = settings.SANITIZE.value(), settings.DISABLE_DTYPES.value()
    summarizes_fallbacks = settings.FALLBACK_SUMMARY.value()
    fallback.set_fallback_policy(settings.FALLBACK.text())

    # Only now is it known that the binary can be loaded.
    from openreg_sdk import _C, callbacks, data_parallel, device, dlpack, process_group

    if _C.is_slot_taken():
        raise ActivationError(
            f"Cannot activate {name}, because '{torch._C._get_privateuse1_backend_name()}' already "
            "holds PyTorch's one PrivateUse1 slot: import only one of the two, and set "
            "TORCH_DEVICE_BACKEND_AUTOLOAD=0 if the other loads itself."
        )
    if prepare_driver:
        prepare_driver(package_folder / DRIVER_LIBRARY)
    _C.load_driver(str(package_folder / DRIVER_LIBRARY))
    declarations.load_on_demand(kernel_modules)
    _C.set_python_callbacks(callbacks)
    _C.set_default_kernel_mode(_C.KernelMode.__members__[kernel_mode])

    backend_registration.rename_privateuse1_backend(name)
    _C.activate(str(package_folder / KERNEL_LIBRARY))
    torch._register_device_module(name, device)
    backend_registration.generate_methods_for_privateuse1_backend(for_storage=True)
    process_boundary.install()
    process_group.register(name)
    data_parallel.install()
    dlpack.install()
    _let_control_flow_pass_autocast()
    user_frames.library_packages.add(package_folder.name)
    _C.set_library_packages(user_frames.library_packages)
    _C.set_sanitizing(sanitizes)
    dtypes.set_disabled(disabled_dtypes | dtypes.other_than(manifest.dtypes))
    atexit.register(_let_autograd_threads_finish, name)
    if summarizes_fallbacks:
        atexit.register(fallback.print_summary)


def _read_manifest(package_folder: Path) -> Manifest:
    package = package_folder.name
    remedy = "run `pip install --no-cache-dir .` in its source folder"
    try:
        manifest = Manifest.read(package_folder)
    except FileNotFoundError:
        raise ActivationError(
            f"The {package} in {package_folder} is not built: {remedy}."
        ) from None
    if manifest.torch_release != release_of(torch.__version__):
        raise ActivationError(
            f"{package} was built for torch {manifest.torch_release}, but torch "
            f"{torch.__version__} is installed: {remedy} to rebuild it, or install "
            f"torch=={manifest.torch_release}."
        )
    return manifest


def _let_control_flow_pass_autocast() -> None:
    """Operators such as torch.cond skip autocast by a list of keys that lacks this device's."""
    key = torch._C._parse_dispatch_key("AutocastPrivateUse1")
    assert key is not None
    torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(key)
    for operator in torch._ops._higher_order_ops.values():
        operator.fallthrough(key)


def _let_autograd_threads_finish(name: str) -> None:
    """Keep a process that ends right after backward() from aborting.

    backward() returns before a device's autograd thread has dropped that pass's Python objects,
    and a thread that asks for the GIL during finalisation is killed. One more pass, with no such
    objects, is served only after that is done.
    """
    module = torch.get_device_module(name)
    if not module.is_initialized():
        return
    # Autograd refuses to run in some forked children, which then have no such threads either.
    with torch.inference_mode(False), torch.enable_grad(), contextlib.suppress(RuntimeError):
        for index in range(module.device_count()):
            leaf = torch.empty(0, device=f"{name}:{index}", requires_grad=True)
            # Through a view, so that no kernel runs: that would wait for work in flight.
            torch.autograd.Variable._execution_engine.run_backward(
                (leaf.view(1, 0),), (leaf.detach().view(1, 0),), False, False, (), True, True
            )
