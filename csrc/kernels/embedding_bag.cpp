// The CPU sizes the three bookkeeping results by which of its paths it took. CUDA's sizes are
// fixed.
#include <ATen/Dispatch.h>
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
    bag_of_index = bag_of_index.new_empty(indices.numel());
    const int64_t bag_count = output.size(0);
    const Tensor starts = offsets.to(bag_of_index.scalar_type()).contiguous();
    AT_DISPATCH_INDEX_TYPES(starts.scalar_type(), "embedding_bag", [&] {
      const index_t* start = starts.const_data_ptr<index_t>();
      index_t* bags = bag_of_index.mutable_data_ptr<index_t>();
      for (index_t i = 0, bag = 0; i < indices.numel(); ++i) {
        while (bag + 1 < bag_count && start[bag + 1] <= i) ++bag;
        bags[i] = bag;
      }
    });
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
