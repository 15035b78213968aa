# Expected failures of `openreg upstream`, for the test files of PyTorch 2.11.
# docs/op-suite.md describes the format.
- reason: It names CUDA, or calls a CUDA-only function.
  cause: device type
  cases:
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_binary_op_scalar_device_unspecified
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_cpu_tensor_pow_cuda_scalar_tensor
    - test_modules.py::TestModule::test_multiple_device_transfer_*
    - test_nn.py::TestNNDeviceType::test_CTCLoss_cudnn
    - test_nn.py::TestNNDeviceType::test_ctc_loss_cudnn*
    - test_nn.py::TestNNDeviceType::test_cudnn_rnn_*
    - test_nn.py::TestNNDeviceType::test_device_mask
    - test_nn.py::TestNNDeviceType::test_grid_sample_bfloat16*
    - test_nn.py::TestNNDeviceType::test_grid_sample_half_precision
    - test_nn.py::TestNNDeviceType::test_grid_sample_large
    - test_nn.py::TestNNDeviceType::test_large_reflect_pad
    - test_nn.py::TestNNDeviceType::test_layernorm_half_precision
    - test_nn.py::TestNNDeviceType::test_layernorm_weight_bias
    - test_nn.py::TestNNDeviceType::test_masked_softmax_devices_parity
    - test_nn.py::TestNNDeviceType::test_overwrite_module_params_on_conversion_cpu_device
    - test_optim.py::TestOptimRenewed::test_fused_cpu_matches_cuda_*
    - test_optim.py::TestOptimRenewed::test_peak_memory_foreach_*
    - test_optim.py::TestOptimRenewed::test_state_dict_with_cuda_params_*
    - test_sparse.py::TestSparse::test_bmm_deterministic_*
    - test_sparse.py::TestSparse::test_empty_like_*
    - test_sparse.py::TestSparse::test_factory_device_type_inference
    - test_sparse.py::TestSparse::test_new_device_single_gpu
    - test_sparse.py::TestSparse::test_print_*coalesced_*
    - test_torch.py::TestTorchDeviceType::test_dtypetensor_warnings
    - test_torch.py::TestTorchDeviceType::test_memory_format_cpu_and_cuda_ops
    - test_torch.py::TestTorchDeviceType::test_module_share_memory
    - test_torch.py::TestTorchDeviceType::test_serialization
    - test_torch.py::TestTorchDeviceType::test_storage_all_devices_non_blocking_True
    - test_torch.py::TestTorchDeviceType::test_sync_warning
    - test_unary_ufuncs.py::TestUnaryUfuncs::test_nonzero_static_large

- reason: It takes any device but CUDA for the CPU, or any but the CPU for CUDA.
  cause: device type
  cases:
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_fmod_remainder_by_zero_integral_*
    - test_nn.py::TestNNDeviceType::test_transformerencoderlayer_float32
    - test_nn.py::TestNNDeviceType::test_upsamplingBiMode2d_nonsupported_dtypes_*_mode_bi*_uint8_uint8
    - test_ops.py::TestCommon::test_errors_narrow_copy
    - test_torch.py::TestTorchDeviceType::test_grad_scaler_deprecated_warning
    - test_torch.py::TestTorchDeviceType::test_grad_scaling_state_dict
    - test_torch.py::TestTorchDeviceType::test_tensor_storage_type_*

- reason: A CPU-only test that leaves a tensor on the CPU, or uses what only CPU tensors can do.
  cause: device type
  cases:
    - test_nn.py::TestNNDeviceType::test_activations_bfloat16_half_cpu_*
    - test_nn.py::TestNNDeviceType::test_transformerencoderlayer_fast_path_float64
    - test_reductions.py::TestReductions::test_histogram_float32
    - test_reductions.py::TestReductions::test_histogramdd_float32
    - test_sparse.py::TestSparse::test_factory_copy
    - test_sparse.py::TestSparse::test_sparse_spdiags_*
    - test_sparse.py::TestSparseAny::test_dataloader_*
    - test_torch.py::TestTorchDeviceType::test_broadcast_fn_map
    - test_torch.py::TestTorchDeviceType::test_broadcast_fn_map2

- reason: A CUDA-only test of a limit of CUDA's kernel, or of the wording of its error.
  cause: device type
  cases:
    - test_indexing.py::TestIndexing::test_index_put_deterministic_with_optional_tensors
    - test_nn.py::TestNNDeviceType::test_cross_entropy_loss_2d_out_of_bounds_class_index_*
    - test_reductions.py::TestReductions::test_mode_wrong_device
    - test_torch.py::TestTorchDeviceType::test_addcmul_cuda_errors_with_cpu_scalars
    - test_torch.py::TestTorchDeviceType::test_scatter_reduce_multiply_unsupported_dtypes_*

- reason: PyTorch expects this to exceed CUDA's grid size, and reports a pass as a failure.
  cause: device type
  run: false
  cases:
    - test_nn.py::TestNNDeviceType::test_upsamplingNearest2d_launch_fail

- reason: Its tolerance holds for the CPU's random inputs, and not for the device's.
  cause: pytorch
  cases:
    - test_optim.py::TestOptimRenewed::test_step_is_noop_for_zero_grads_Muon_float32
    - test_reductions.py::TestReductions::test_noncontiguous_expanded_nanmean_float16
    - test_reductions.py::TestReductions::test_ref_extremal_values*_sum_complex64
    - test_sparse.py::TestSparseAny::test_reductions_sum_SparseCOO_*float16

- reason: It fails on the CPU too, with torch 2.13.
  cause: version
  cases:
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics__refs_add_complex32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_add_complex32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values__refs_add_complex128
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values__refs_add_complex64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values__refs_heaviside_bfloat16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values__refs_heaviside_float16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values__refs_heaviside_float32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values__refs_heaviside_float64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values_add_complex128
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values_add_complex64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values_heaviside_bfloat16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values_heaviside_float16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values_heaviside_float32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_extremal_values_heaviside_float64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_floor_divide_float16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_large_values__refs_pow_int16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_large_values__refs_pow_int32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_large_values__refs_pow_int64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_large_values_pow_int16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_large_values_pow_int32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_large_values_pow_int64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_float_power_complex128
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_float_power_complex64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_gcd_int8
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_pow_complex128
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_pow_complex64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_pow_int16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_pow_int32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_pow_int64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values__refs_pow_int8
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_float_power_complex128
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_float_power_complex64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_gcd_int8
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_pow_complex128
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_pow_complex64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_pow_int16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_pow_int32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_pow_int64
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_reference_numerics_small_values_pow_int8
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion___rdiv__
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs__conversions_complex
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs__conversions_polar
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs_div_floor_rounding
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs_div_trunc_rounding
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs_float_power
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs_isclose
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_complex
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_div_floor_rounding
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_div_trunc_rounding
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_float_power
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_heaviside
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_isclose
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion_polar
    - test_ops.py::TestCommon::test_reduction_ops_reduce_var
    - test_torch.py::TestTorchDeviceType::test_cpp_warnings_have_python_context

- reason: It uses quantized tensors.
  cause: quantized
  cases:
    - test_torch.py::TestTorchDeviceType::test_nondeterministic_resize_quantized_*
    - test_view_ops.py::TestOldViewOps::test_flatten
    - test_view_ops.py::TestOldViewOps::test_ravel

- reason: torch.read_vitals is gone from torch 2.13.
  cause: version
  cases:
    - test_torch.py::TestVitalSignsCuda::test_cuda_vitals_gpu_only

- reason: Off the CPU, autograd's formula makes group norm's gradient contiguous.
  cause: pytorch
  cases:
    - test_modules.py::TestModule::test_memory_format_nn_GroupNorm_*

- reason: PyTorch accumulates this op in float32 only on the CPU and CUDA, by device name.
  cause: pytorch
  cases:
    - test_modules.py::TestModule::test_cpu_gpu_parity_nn_LinearCrossEntropyLoss_bfloat16

- reason: The device has the CPU's kernel, and the test expects the dtypes or rounding of CUDA's.
  cases:
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_addsub_half_tensor
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_complex_scalar_pow_tensor_float16
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_division_by_scalar_float32
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_logaddexp_complex*
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_pow_float16
    - test_sparse.py::TestSparseAny::test_binary_operation_mul_SparseC[OS][OR]_bool

- reason: PyTorch expects this CUDA-only test to fail, and says so for CUDA by name.
  cause: device type
  cases:
    - "*::test_python_ref_executor__refs_geometric_executor_aten_float[13][62]"
    - "*::test_python_ref_executor__refs_linspace_executor_aten_int8"
    - "*::test_python_ref_executor__refs_log_normal_executor_aten_bfloat16"
    - "*::test_python_ref_executor__refs_nn_functional_alpha_dropout_executor_aten_float32"
    - "*::test_python_ref_executor__refs_nn_functional_nll_loss_executor_aten_float64"

- reason: PyTorch's Python reference refuses a CPU scalar beside a tensor of another device.
  cause: pytorch
  cases:
    - test_binary_ufuncs.py::TestBinaryUfuncs::test_type_promotion__refs_copysign

- reason: In bilinear's backward, a view aliases its input on the device and not as a FakeTensor.
  cases:
    - test_ops.py::TestFakeTensor::test_fake_crossref_backward_no_amp_nn_functional_bilinear_float32
