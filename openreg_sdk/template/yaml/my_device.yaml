# Every op that the device has a kernel for, by kind of kernel. Any other op is a composite of
# these, or takes the fallback to the CPU. openreg's docs/yaml.md describes the format.
name: "my_device"
backend: PrivateUse1
cpp_namespace: my_device_kernels

# The SDK's kernels for storage and copies, which call the driver.
runtime:
  - empty.memory_format
  - empty_strided
  - _efficientzerotensor
  - resize_
  - set_
  - set_.source_Storage_storage_offset
  - _has_compatible_shallow_copy_type
  - record_stream
  - copy_
  - _copy_from
  - _copy_from_and_resize
  - _local_scalar_dense

# PyTorch's own kernels that never read memory.
portable:
  - set_.source_Storage
  - set_.source_Tensor
  - is_set_to
  - as_strided
  - view
  - _reshape_alias
  - unfold
  - view_as_real
  - view_as_complex

# C++, in kernels/.
structured:
  - neg.out

# Python, in my_device/kernels.py.
python:
  - add.out
  - mm.out
  - relu

# PyTorch's own recipes, in terms of other ops.
decompose:
  - mse_loss
