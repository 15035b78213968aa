# Expected failures of `openreg upstream`, for the test files of PyTorch 2.11.
# docs/op-suite.md describes the format.
- reason: It names CUDA, or calls a CUDA-only function.
  cause: device type
  cases:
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
    - test_nn.py::TestNNDeviceType::test_transformerencoderlayer_float32
    - test_nn.py::TestNNDeviceType::test_upsamplingBiMode2d_nonsupported_dtypes_*_mode_bi*_uint8_uint8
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

- reason: It fails on the CPU too, with torch 2.13.
  cause: version
  cases:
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
