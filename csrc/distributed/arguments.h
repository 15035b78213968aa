// Checks of one rank's arguments. They throw before anything is sent, so the group stays usable.
#pragma once

#include "transport.h"

namespace openreg::distributed {

class Arguments {
 public:
  Arguments(const char* name, int ranks) : name_(name), ranks_(ranks) {}

  // Each returns its argument.
  const Tensors& dense(const Tensors& tensors) const;
  // NCCL needs this of device tensors that it does not copy, and Gloo needs it of none.
  const Tensors& contiguous(const Tensors& tensors) const;
  const Tensors& one_per_rank(const Tensors& tensors) const;
  int rank(int64_t rank) const;

  // torch's interface has lists where it once took one item per device.
  template <class T>
  const T& only(const std::vector<T>& items) const {
    TORCH_CHECK_VALUE(items.size() == 1, name_, " takes one tensor or list per process, but got ",
                      items.size(), ". Start one process for each device.");
    return items[0];
  }

  // That `whole` has the dtype of `part`, and `times` as many elements.
  void holds(const at::Tensor& whole, const at::Tensor& part, int times = 1) const;
  void holds_one_per_rank(const Tensors& wholes, const Tensors& parts) const;
  void same_dtype(const Tensors& tensors, const at::Tensor& other) const;

  // The number of elements for each rank, when `tensor` is split by rows. No splits mean even ones.
  std::vector<int64_t> split_counts(const at::Tensor& tensor, at::IntArrayRef splits) const;

  // For a send or a receive.
  const at::Tensor& message(const Tensors& tensors) const;
  int peer(int peer, int own_rank) const;

 private:
  const char* name_;
  int ranks_;
};

}  // namespace openreg::distributed
