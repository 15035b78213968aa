// Ops that each need one small change to ATen's CPU kernel.
#include <ATen/core/Tensor.h>
#include <ATen/ops/exponential_cpu_dispatch.h>
#include <ATen/ops/histc_cpu_dispatch.h>
#include <ATen/ops/max_unpool2d_cpu_dispatch.h>
#include <ATen/ops/nonzero_static_cpu_dispatch.h>
#include <ATen/ops/pixel_shuffle_cpu_dispatch.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {

using at::Tensor;

// CUDA's never gives zero, which small values round to in float16.
Tensor& Kernels::exponential_(Tensor& self, double rate, std::optional<at::Generator> generator) {
  at::cpu::exponential_(self, rate, std::move(generator));
  if (self.scalar_type() != at::kHalf || std::isinf(rate)) return self;
  return self.clamp_min_(std::numeric_limits<at::Half>::denorm_min());
}

// CUDA's takes integers.
Tensor Kernels::histc(const Tensor& self, int64_t bins, const at::Scalar& min,
                      const at::Scalar& max) {
  if (!at::isIntegralType(self.scalar_type(), /*includeBool=*/false)) {
    return at::cpu::histc(self, bins, min, max);
  }
  return at::cpu::histc(self.to(at::kDouble), bins, min, max).to(self.dtype());
}

// CUDA's is never channels-last.
Tensor Kernels::pixel_shuffle(const Tensor& self, int64_t factor) {
  return at::cpu::pixel_shuffle(self, factor).contiguous();
}

// CUDA's is never channels-last.
Tensor Kernels::max_unpool2d(const Tensor& self, const Tensor& indices, at::IntArrayRef size) {
  return at::cpu::max_unpool2d(self, indices, size).contiguous();
}

// CUDA's is column-major.
Tensor Kernels::nonzero_static(const Tensor& self, int64_t size, int64_t fill_value) {
  const Tensor rows = at::cpu::nonzero_static(self, size, fill_value);
  return rows.new_empty_strided(rows.sizes(), {1, rows.size(0)}).copy_(rows);
}

}  // namespace openreg::backend
