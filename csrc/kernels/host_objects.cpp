// Ops whose arguments or results belong to the host by their nature.
#include <ATen/core/Tensor.h>
#include <ATen/ops/_reshape_from_tensor_native.h>
#include <ATen/ops/fbgemm_pack_gemm_matrix_fp16.h>
#include <ATen/ops/fbgemm_pack_quantized_matrix.h>
#include <ATen/ops/from_file.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {

using at::Tensor;

Tensor Kernels::_reshape_from_tensor(const Tensor& self, const Tensor& shape) {
  return at::native::_reshape_from_tensor(self, shape.cpu());
}

// A packed matrix is a C++ object in a CPU tensor's disguise, so it stays there.
Tensor Kernels::fbgemm_pack_gemm_matrix_fp16(const Tensor& weight) {
  return at::fbgemm_pack_gemm_matrix_fp16(weight.cpu());
}

Tensor Kernels::fbgemm_pack_quantized_matrix(const Tensor& weight) {
  return at::fbgemm_pack_quantized_matrix(weight.cpu());
}

Tensor Kernels::fbgemm_pack_quantized_matrix(const Tensor& weight, int64_t k, int64_t n) {
  return at::fbgemm_pack_quantized_matrix(weight.cpu(), k, n);
}

Tensor Kernels::from_file(std::string_view filename, std::optional<bool> shared,
                          std::optional<int64_t> size, std::optional<at::ScalarType> dtype,
                          std::optional<at::Layout> layout, std::optional<at::Device> device,
                          std::optional<bool> pin_memory) {
  TORCH_CHECK(!shared.value_or(false),
              "Device memory cannot be shared with a file. Use shared=False, or the CPU.");
  return at::from_file(filename, shared, size, dtype, layout, at::kCPU, pin_memory).to(*device);
}

}  // namespace openreg::backend
