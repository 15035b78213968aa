import sys

try:
    from openreg_sdk.build import setup_backend
except ModuleNotFoundError as error:
    sys.exit(
        f"error: {error}. Run `pip install '.[sdk]'` in openreg's source folder, and then build "
        "this project with `pip install --no-build-isolation`."
    )

setup_backend(
    package="ocl",
    op_list="yaml/ocl.yaml",
    driver="driver",
    libraries=("OpenCL",),
)
