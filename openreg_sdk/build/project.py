"""One backend's build: generate, compile, and put the results into its package."""

import filecmp
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from openreg_sdk.build.ninja_build import Library, build_libraries, find_compiler, write_if_changed
from openreg_sdk.build.torch_install import DEFAULT_RELEASE, TorchInstall, find_torch
from openreg_sdk.errors import UsageError
from openreg_sdk.manifest import (
    DRIVER_LIBRARY,
    KERNEL_LIBRARY,
    RUNTIME_LIBRARY,
    SDK_FOLDER,
    Manifest,
)

_CMAKE_CONFIG = Path(__file__).with_name("Config.cmake")
_COMMON_HEADERS = ("openreg/launch.h", "torch/library.h")
_KINETO_FLAGS = ("-DUSE_KINETO", "-DKINETO_NAMESPACE=libkineto", "-DFMT_HEADER_ONLY")
_RUNTIME_PARTS = ("python", "tools", "sanitizer", "graphs", "distributed", "aten", "runtime")


@dataclass(frozen=True)
class Project:
    package: str
    op_list: Path
    driver: Path
    kernels: Path | None
    runtime: Path | None
    libraries: tuple[str, ...]

    def build(self, destination: Path) -> None:
        """Build into `destination`, the folder that holds the packages."""
        compiler = find_compiler()
        torch = find_torch()
        if torch is None:
            raise UsageError(f"torch is not installed: run `pip install torch=={DEFAULT_RELEASE}`.")
        torch.check_supported()
        work = Path("build", f"torch-{torch.release}-{sys.implementation.cache_tag}")
        manifest, generated = self._generate(torch, work)
        build_libraries(self._libraries(torch, generated, work / "generated"), compiler, work)

        package = destination / self.package
        for file in (
            work / DRIVER_LIBRARY,
            work / KERNEL_LIBRARY,
            *self.op_list.parent.glob("*.yaml"),
        ):
            _install(file, package)
        manifest.write(package)
        shutil.rmtree(package / "include", ignore_errors=True)
        shutil.copytree(work / "include", package / "include")
        (package / "cmake").mkdir(exist_ok=True)
        shutil.copy(_CMAKE_CONFIG, package / f"cmake/{self.package}Config.cmake")
        if self.runtime:
            sdk = destination / SDK_FOLDER.name
            _install(work / RUNTIME_LIBRARY, sdk)
            shutil.copytree(self.runtime / "include", sdk / "include", dirs_exist_ok=True)
            Manifest(torch.release).write(sdk)

    def _generate(self, torch: TorchInstall, work: Path) -> tuple[Manifest, list[Path]]:
        """Return what activation needs of the YAML, and the generated sources."""
        torch.load_torchgen()
        from openreg_sdk.codegen.files import generate, public_headers
        from openreg_sdk.codegen.missing_kernels import check_kernels_exist
        from openreg_sdk.codegen.op_list import read_op_list

        ops = read_op_list(self.op_list, self.package, torch.release)
        check_kernels_exist(ops, _sources(self.kernels), sorted(Path(self.package).rglob("*.py")))
        files = _write_tree(work / "generated", generate(ops))
        _write_tree(work / "include", public_headers(ops))
        manifest = Manifest(torch.release, ops.device_name, self.op_list.name, ops.dtypes)
        return manifest, [path for path in files if path.suffix == ".cpp"]

    def _libraries(
        self, torch: TorchInstall, generated: list[Path], generated_folder: Path
    ) -> list[Library]:
        sdk_headers = f"-I{((self.runtime or SDK_FOLDER) / 'include').resolve()}"
        compile_flags = [
            sdk_headers,
            f"-isystem{torch.folder / 'include'}",
            "-DAT_PER_OPERATOR_HEADERS",
            "-fvisibility-inlines-hidden",
        ]
        # No rpath is needed: `import torch` has loaded these by then.
        link_flags = [f"-L{torch.folder / 'lib'}", "-lc10", "-ltorch_cpu"]
        vendor_flags = ["-pthread", *(f"-l{name}" for name in self.libraries), "-Wl,--no-undefined"]
        libraries = [
            Library(DRIVER_LIBRARY, _sources(self.driver), [sdk_headers], vendor_flags),
            Library(
                KERNEL_LIBRARY,
                generated + _sources(self.kernels),
                [*compile_flags, f"-I{generated_folder.resolve()}"],
                [*link_flags, *vendor_flags],
                [Path(RUNTIME_LIBRARY) if self.runtime else SDK_FOLDER / RUNTIME_LIBRARY],
                _COMMON_HEADERS,
            ),
        ]
        if self.runtime:
            sources = [
                _as_one(self.runtime / part, generated_folder.parent) for part in _RUNTIME_PARTS
            ]
            libraries.append(
                Library(
                    RUNTIME_LIBRARY,
                    sources,
                    [
                        *compile_flags,
                        f"-isystem{sysconfig.get_path('include')}",
                        f"-isystem{torch.folder / 'include/kineto'}",
                        *_KINETO_FLAGS,
                        "-fno-semantic-interposition",
                        "-flto",
                    ],
                    [*link_flags, "-ltorch_python", "-Wl,-Bsymbolic-functions", "-flto=auto"],
                )
            )
        return libraries


def _write_tree(folder: Path, contents: dict[str, str]) -> list[Path]:
    files = {folder / name: content for name, content in contents.items()}
    for stale in set(folder.rglob("*.*")) - files.keys():
        stale.unlink()
    for path, content in files.items():
        write_if_changed(path, content)
    return list(files)


def _as_one(folder: Path, work: Path) -> Path:
    """Return a source that includes a folder's, so that torch's headers are compiled only once."""
    joined = work / f"{folder.name}.cpp"
    paths = [os.path.relpath(source, work) for source in _sources(folder)]
    write_if_changed(joined, "".join(f'#include "{path}"\n' for path in paths))
    return joined


def _sources(folder: Path | None) -> list[Path]:
    if folder is None:
        return []
    if not folder.is_dir():
        raise UsageError(f"There is no folder {folder}: correct its path in setup.py.")
    return sorted(path for path in folder.rglob("*") if path.suffix in (".c", ".cc", ".cpp"))


def _install(file: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / file.name
    if not (target.exists() and filecmp.cmp(file, target, shallow=False)):
        # A new file, because writing into a library crashes the processes that have it loaded.
        target.unlink(missing_ok=True)
        shutil.copy(file, target)
