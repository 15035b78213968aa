# Every op that the device has a kernel for, by kind of kernel. Any other op is a composite of
# these, or takes the fallback to the CPU. openreg's docs/yaml.md describes the format.
name: "ocl"
backend: PrivateUse1
cpp_namespace: ocl_kernels
# What all of OpenCL has. Half and double precision are extensions.
dtypes: [bool, uint8, int32, int64, float32]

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

# Python, in ocl/kernels, by module.
python:
  elementwise: [
    abs.out, neg.out, sgn.out, sign.out, floor.out, ceil.out, trunc.out,
    exp.out, log.out, sqrt.out, rsqrt.out, reciprocal.out, sin.out, cos.out, erf.out,
    add.out, sub.out, mul.out, div.out, div.out_mode, addcmul.out, addcdiv.out,
    pow.Tensor_Tensor_out, pow.Tensor_Scalar_out, lerp.Scalar_out, lerp.Tensor_out,
    maximum.out, minimum.out, where.self_out, masked_fill_.Scalar, masked_fill_.Tensor,
    eq.Tensor_out, ne.Tensor_out, lt.Tensor_out, le.Tensor_out, gt.Tensor_out, ge.Tensor_out,
    eq.Scalar_out, ne.Scalar_out, lt.Scalar_out, le.Scalar_out, gt.Scalar_out, ge.Scalar_out,
    logical_not.out, logical_and.out, logical_or.out, bitwise_and.Tensor_out, bitwise_or.Tensor_out,
    relu.out, sigmoid.out, tanh.out,
    threshold_backward.grad_input, sigmoid_backward.grad_input, tanh_backward.grad_input,
    copy_, fill_.Scalar, fill_.Tensor, zero_,
  ]
  reductions: [sum.IntList_out, mean.out, amax.out, amin.out]
  products: [mm.out, bmm.out, addmm.out]
  selection: [cat.out, masked_select, masked_select.out, masked_scatter_]

# PyTorch's own recipes, in terms of the ops above.
decompose: [
  _softmax, _softmax_backward_data, _log_softmax, _log_softmax_backward_data,
  mse_loss, mse_loss_backward, silu, silu_backward,
]
