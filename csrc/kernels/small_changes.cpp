// Ops that each need one small change to ATen's CPU or composite kernel.
#include <ATen/core/Tensor.h>
#include <ATen/ops/_reshape_from_tensor_native.h>
#include <ATen/ops/exponential_ops.h>
#include <ATen/ops/histc_ops.h>
#include <ATen/ops/max_unpool2d_ops.h>
#include <ATen/ops/nonzero_static_ops.h>
#include <ATen/ops/pixel_shuffle_ops.h>
#include <openreg/reference.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {

using at::Tensor;

// The composite reads `shape` from the host.
Tensor Kernels::_reshape_from_tensor(const Tensor& self, const Tensor& shape) {
  return at::native::_reshape_from_tensor(self, shape.cpu());
}

// CUDA's never gives zero, which small values round to in float16.
Tensor& Kernels::exponential_(Tensor& self, double rate, std::optional<at::Generator> generator) {
  reference<at::_ops::exponential_>(self, rate, std::move(generator));
  if (self.scalar_type() != at::kHalf || std::isinf(rate)) return self;
  return self.clamp_min_(std::numeric_limits<at::Half>::denorm_min());
}

// Converts on the host's side, so that it works where the device has no float64.
struct HistcOfIntegers : at::_ops::histc {
  static Tensor redispatch(c10::DispatchKeySet keys, const Tensor& self, int64_t bins,
                           const at::Scalar& min, const at::Scalar& max) {
    return histc::redispatch(keys, self.to(at::kDouble), bins, min, max).to(self.dtype());
  }
};

// CUDA's takes integers.
Tensor Kernels::histc(const Tensor& self, int64_t bins, const at::Scalar& min,
                      const at::Scalar& max) {
  if (!at::isIntegralType(self.scalar_type(), /*includeBool=*/false)) {
    return reference<at::_ops::histc>(self, bins, min, max);
  }
  return reference<HistcOfIntegers>(self, bins, min, max);
}

// CUDA's is never channels-last.
Tensor Kernels::pixel_shuffle(const Tensor& self, int64_t factor) {
  return reference<at::_ops::pixel_shuffle>(self, factor).contiguous();
}

// CUDA's is never channels-last.
Tensor Kernels::max_unpool2d_symint(const Tensor& self, const Tensor& indices,
                                    c10::SymIntArrayRef size) {
  return reference<at::_ops::max_unpool2d>(self, indices, size).contiguous();
}

// CUDA's is column-major.
Tensor Kernels::nonzero_static_symint(const Tensor& self, c10::SymInt size, int64_t fill_value) {
  const Tensor rows = reference<at::_ops::nonzero_static>(self, size, fill_value);
  return rows.new_empty_strided(rows.sizes(), {1, rows.size(0)}).copy_(rows);
}

}  // namespace openreg::backend
