// Blocking moves of the bytes that a tensor spans. The caller has waited for its stream.
#pragma once

#include <ATen/core/Tensor.h>

namespace openreg {

// `host` and `device` are laid out alike: `layout` says which bytes of both to move.
void upload(const c10::TensorImpl& layout, const c10::StorageImpl& host, c10::StorageImpl& device);
void download(const c10::TensorImpl& layout, const c10::StorageImpl& device,
              c10::StorageImpl& host);

// A tensor with the dtype, shape, strides, offset and lazy bits of `layout`, over `storage`.
at::Tensor alias_on(const c10::TensorImpl& layout, c10::Storage storage);

// A copy of a CPU kernel's result on `device`, with the same strides.
at::Tensor upload_result(const at::Tensor& host, c10::Device device);

// Gives `tensor` the shape, strides, offset and lazy bits that a kernel gave its host stand-in.
void take_layout(c10::TensorImpl& tensor, const c10::TensorImpl& host);

// Throws for a sparse, nested or quantized result.
void check_dense(const at::Tensor& result, const std::string& op);

inline bool is_dense(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_quantized() && !tensor.is_nested();
}

}  // namespace openreg
