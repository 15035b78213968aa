import sys
from pathlib import Path

# A vendor imports the installed SDK. This project builds it, so it takes the one beside this file.
sys.path.insert(0, str(Path(__file__).parent))

from openreg_sdk.build import setup_backend

setup_backend(
    package="openreg",
    op_list="yaml/openreg.yaml",
    driver="csrc/simulator",
    kernels="csrc/kernels",
    runtime="csrc",
    requires=("numpy>=2.1", "scipy>=1.15"),
)
