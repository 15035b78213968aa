// ATen's max pooling is vectorised only across the channels of a channels-last tensor. Otherwise it
// branches on every element, which costs more than going to that layout and back.
#include <ATen/core/Tensor.h>
#include <ATen/ops/max_pool2d_with_indices_cpu_dispatch.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {

using at::IntArrayRef;
using at::Tensor;

std::tuple<Tensor, Tensor> Kernels::max_pool2d_with_indices(const Tensor& self, IntArrayRef kernel,
                                                            IntArrayRef stride, IntArrayRef padding,
                                                            IntArrayRef dilation, bool ceil_mode) {
  constexpr int64_t kLanes = 16, kFewestElements = 1 << 14;
  const auto pool = [&](const Tensor& input) {
    return at::cpu::max_pool2d_with_indices(input, kernel, stride, padding, dilation, ceil_mode);
  };
  if (self.dim() != 4 || self.numel() < kFewestElements || self.scalar_type() != at::kFloat ||
      !self.is_contiguous() || self.is_contiguous(at::MemoryFormat::ChannelsLast) ||
      self.size(0) * self.size(1) % kLanes != 0) {
    return pool(self);
  }
  // Planes are independent, so any one vector's worth of them can stand as an image's channels.
  const Tensor groups = self.view({-1, kLanes, self.size(2), self.size(3)});
  const auto [values, indices] = pool(groups.contiguous(at::MemoryFormat::ChannelsLast));
  const auto restore = [&](const Tensor& grouped) {
    Tensor result =
        grouped.new_empty({self.size(0), self.size(1), grouped.size(2), grouped.size(3)});
    result.view(grouped.sizes()).copy_(grouped);
    return result;
  };
  return {restore(values), restore(indices)};
}

}  // namespace openreg::backend
