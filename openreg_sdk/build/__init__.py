"""What a backend's setup.py calls."""

import sys
from pathlib import Path

import setuptools
from setuptools.command.build_ext import build_ext

from openreg_sdk.build.project import Project
from openreg_sdk.build.torch_install import DEFAULT_RELEASE, find_torch
from openreg_sdk.errors import UsageError


def setup_backend(
    *,
    package: str,
    op_list: str,
    driver: str,
    kernels: str | None = None,
    libraries: tuple[str, ...] = (),
    runtime: str | None = None,
    requires: tuple[str, ...] = (),
) -> None:
    """Run setuptools for a backend. Paths are relative to setup.py.

    package: the Python package that gets the binaries, and that holds the Python kernels.
    op_list: the YAML file.
    driver, kernels: folders of C and C++ sources.
    libraries: what those link to, as in "OpenCL" for -lOpenCL.
    runtime: the SDK's own sources. Only the project that ships the SDK passes this.
    requires: what the Python kernels need.
    """
    project = Project(
        package,
        Path(op_list),
        Path(driver),
        Path(kernels) if kernels else None,
        Path(runtime) if runtime else None,
        libraries,
    )

    class BuildBackend(build_ext):
        def run(self) -> None:
            try:
                project.build(Path() if self.inplace else Path(self.build_lib))
            except UsageError as error:
                sys.exit(f"error: {error}")

    installed = find_torch()
    requirement = f"torch=={installed.release if installed else DEFAULT_RELEASE}"
    setuptools.setup(
        cmdclass={"build_ext": BuildBackend},
        # Makes setuptools run build_ext, and tag the wheel for this platform.
        ext_modules=[setuptools.Extension(f"{package}.native", [])],
        # torch.testing._internal needs expecttest and NumPy, and does not say so.
        install_requires=[
            requirement,
            "expecttest",
            "ml_dtypes",
            "numpy",
            "pyyaml",
            "tqdm",
            *requires,
        ],
        setup_requires=[] if installed else [requirement],
    )
