// The CPU sizes the three bookkeeping results by which of its paths it took. CUDA's sizes are
// fixed.
#include <ATen/core/Tensor.h>
#include <ATen/ops/_embedding_bag_cpu_dispatch.h>
#include <ATen/ops/constant_pad_nd.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {
namespace {

using at::Tensor;
using Results = std::tuple<Tensor, Tensor, Tensor, Tensor>;

constexpr int64_t kMaxMode = 2;

Results sized_as_on_cuda(Results results, const Tensor& indices, const Tensor& offsets,
                         int64_t mode) {
  auto& [output, bag_of_index, bag_sizes, max_indices] = results;
  if (bag_of_index.numel() != indices.numel()) {
    // Mark where each bag after the first starts, and count the marks.
    const Tensor starts = offsets.slice(0, 1, output.size(0));
    const Tensor marks = bag_of_index.new_zeros(indices.numel() + 1);
    marks.index_add_(0, starts, marks.new_ones(starts.sizes()));
    bag_of_index = marks.slice(0, 0, -1).cumsum(0, marks.scalar_type());
  }
  if (bag_sizes.numel() != offsets.numel()) {
    bag_sizes = at::constant_pad_nd(bag_sizes, {0, offsets.numel() - bag_sizes.numel()});
  }
  if (mode != kMaxMode) max_indices = max_indices.new_empty(0);
  return results;
}

}  // namespace

Results Kernels::_embedding_bag(const Tensor& weight, const Tensor& indices, const Tensor& offsets,
                                bool scale_grad, int64_t mode, bool sparse,
                                const std::optional<Tensor>& sample_weights, bool has_last_offset,
                                int64_t padding_index) {
  return sized_as_on_cuda(
      at::cpu::_embedding_bag(weight, indices, offsets, scale_grad, mode, sparse, sample_weights,
                              has_last_offset, padding_index),
      indices, offsets, mode);
}

Results Kernels::_embedding_bag_forward_only(const Tensor& weight, const Tensor& indices,
                                             const Tensor& offsets, bool scale_grad, int64_t mode,
                                             bool sparse,
                                             const std::optional<Tensor>& sample_weights,
                                             bool has_last_offset, int64_t padding_index) {
  return _embedding_bag(weight, indices, offsets, scale_grad, mode, sparse, sample_weights,
                        has_last_offset, padding_index);
}

}  // namespace openreg::backend
