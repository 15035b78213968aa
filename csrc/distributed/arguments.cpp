#include "arguments.h"

#include "reduction.h"

namespace openreg::distributed {

const Tensors& Arguments::dense(const Tensors& tensors) const {
  for (const at::Tensor& tensor : tensors) {
    TORCH_CHECK_VALUE(tensor.layout() == at::kStrided && !tensor.is_nested(), name_,
                      " takes only dense tensors. Call .to_dense() first.");
  }
  return tensors;
}

const Tensors& Arguments::contiguous(const Tensors& tensors) const {
  for (const at::Tensor& tensor : dense(tensors)) {
    TORCH_CHECK_VALUE(tensor.is_cpu() || tensor.is_contiguous(tensor.suggest_memory_format()),
                      "Tensors must be contiguous, but ", name_, " got one of shape ",
                      tensor.sizes(), " with strides ", tensor.strides(),
                      ". Call .contiguous() first.");
  }
  return tensors;
}

const Tensors& Arguments::one_per_rank(const Tensors& tensors) const {
  TORCH_CHECK_VALUE(std::ssize(tensors) == ranks_, name_, " needs a list with one tensor for each ",
                    "of the group's ", ranks_, " ranks, but got ", tensors.size(), ".");
  return dense(tensors);
}

int Arguments::rank(int64_t rank) const {
  TORCH_CHECK_VALUE(rank >= 0 && rank < ranks_, name_, " got rank ", rank,
                    ", but the group's ranks are 0 to ", ranks_ - 1, ".");
  return rank;
}

void Arguments::same_dtype(const Tensors& tensors, const at::Tensor& other) const {
  for (const at::Tensor& tensor : tensors) {
    TORCH_CHECK_TYPE(tensor.dtype() == other.dtype(), name_,
                     " needs tensors of one dtype, but got ", dtype_name(tensor), " and ",
                     dtype_name(other), ". Convert one with .to().");
  }
}

void Arguments::holds(const at::Tensor& whole, const at::Tensor& part, int times) const {
  same_dtype({whole}, part);
  TORCH_CHECK_VALUE(whole.numel() == part.numel() * times, name_, " needs a tensor of ",
                    part.numel() * times, " elements to go with one of shape ", part.sizes(),
                    ", but got shape ", whole.sizes(), ".");
}

void Arguments::holds_one_per_rank(const Tensors& wholes, const Tensors& parts) const {
  TORCH_CHECK_VALUE(wholes.size() == parts.size(), name_, " needs as many outputs as inputs.");
  for (size_t i = 0; i < parts.size(); ++i) holds(wholes[i], parts[i], ranks_);
}

std::vector<int64_t> Arguments::split_counts(const at::Tensor& tensor,
                                             at::IntArrayRef splits) const {
  TORCH_CHECK_VALUE(tensor.dim() > 0, name_, " cannot split a scalar. Give it a dimension.");
  const int64_t rows = tensor.size(0);
  std::vector<int64_t> counts = splits.vec();
  if (splits.empty()) counts.assign(ranks_, rows / ranks_);
  TORCH_CHECK_VALUE(std::ssize(counts) == ranks_ && c10::sum_integers(counts) == rows &&
                        std::ranges::min(counts) >= 0,
                    name_, " cannot split ", rows, " rows into ", at::IntArrayRef(counts),
                    ". Give ", ranks_, " split sizes that add up to ", rows, ".");
  for (int64_t& count : counts) count *= c10::multiply_integers(tensor.sizes().slice(1));
  return counts;
}

const at::Tensor& Arguments::message(const Tensors& tensors) const {
  const at::Tensor& tensor = only(dense(tensors));
  TORCH_CHECK_VALUE(tensor.is_cpu() || tensor.is_non_overlapping_and_dense(),
                    "Tensors for P2P must be non-overlapping and dense, but ", name_,
                    " got one with strides ", tensor.strides(), ". Call .contiguous() first.");
  return tensor;
}

int Arguments::peer(int peer, int own_rank) const {
  TORCH_CHECK_VALUE(peer != own_rank, "Rank ", peer, " cannot be its own peer in ", name_,
                    ". Use Tensor.copy_ instead.");
  return rank(peer);
}

}  // namespace openreg::distributed
