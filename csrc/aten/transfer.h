// What host views and host copies share: making one tensor stand in for another.
#pragma once

#include <ATen/core/Tensor.h>
#include <openreg/launch.h>

namespace openreg {

// Some CPU kernels save what their backward needs only if an input requires a gradient.
inline void mirror_requires_grad(c10::TensorImpl& host, const c10::TensorImpl& device) {
  const bool required = device.requires_grad();
  if (host.requires_grad() != required) host.set_requires_grad(required);
}

// Comes before the host sees any operand. A copy-on-write storage moves when it is first written.
inline void prepare_operands(const Launch& launch) {
  launch.wait();
  for (const Operand& operand : launch.operands()) {
    const c10::Storage& storage = operand.tensor->unsafe_storage();
    if (operand.written && storage) storage.mutable_data();
  }
}

// Blocking moves of the bytes that `layout` spans, which are the same in both storages. The caller
// has waited for its stream.
void upload(const c10::TensorImpl& layout, const c10::StorageImpl& host, c10::StorageImpl& device);
void download(const c10::TensorImpl& layout, const c10::StorageImpl& device,
              c10::StorageImpl& host);

// Uploads a CPU tensor to the same layout at `first`, one unbroken run of elements at a time. What
// lies between them is left alone, since another stream or thread may be writing it.
void upload_elements(const c10::TensorImpl& host, c10::Device device, void* first);
void upload_elements(const c10::TensorImpl& host, c10::StorageImpl& device);

// A tensor with the dtype, shape, strides, offset and lazy bits of `layout`, over `storage`.
at::Tensor alias_on(const c10::TensorImpl& layout, c10::Storage storage);

// A CPU tensor over a dense device tensor's memory, which it does not own. Needs host mapping.
at::Tensor host_alias(const at::Tensor& tensor);

// A copy of a CPU kernel's result on `device`, with the same strides.
at::Tensor upload_result(const c10::TensorImpl& host, c10::Device device);

// Gives `tensor` the shape, strides, offset and lazy bits that a kernel gave its host stand-in.
void take_layout(c10::TensorImpl& tensor, const c10::TensorImpl& host);

}  // namespace openreg
