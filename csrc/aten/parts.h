// A sparse or nested tensor taken apart into dense tensors, so that those can be moved.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

namespace openreg {

inline bool is_dense(const c10::TensorImpl& tensor) {
  using c10::DispatchKey;
  return !tensor.key_set().has_any(
      c10::DispatchKeySet({DispatchKey::Sparse, DispatchKey::SparseCsr, DispatchKey::NestedTensor,
                           DispatchKey::Quantized, DispatchKey::MkldnnCPU}));
}

class Parts {
 public:
  // Throws for quantized and oneDNN tensors.
  explicit Parts(const c10::TensorImpl& tensor);

  // A new tensor of the same structure, on the device of `members`.
  at::Tensor assemble() const;

  // Gives this structure and these members to a tensor of the same layout.
  void assign_to(c10::TensorImpl& tensor) const;

  // Indices and values, or a nested tensor's buffer.
  c10::SmallVector<at::Tensor, 3> members;
  // A nested tensor's sizes, strides and offsets, which are CPU tensors on every device.
  c10::SmallVector<at::Tensor, 3> host_metadata;

 private:
  at::Layout layout_;
  at::DimVector sizes_;
  int64_t sparse_dim_ = 0;
  bool coalesced_ = false;
};

[[noreturn]] void refuse_quantized();

}  // namespace openreg
