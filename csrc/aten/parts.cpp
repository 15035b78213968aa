#include "parts.h"

#include <ATen/NestedTensorImpl.h>
#include <ATen/SparseCsrTensorImpl.h>
#include <ATen/SparseTensorImpl.h>
#include <c10/core/DeviceGuard.h>

namespace openreg {

using at::native::NestedTensorImpl;

void refuse_quantized() {
  TORCH_CHECK_NOT_IMPLEMENTED(false, c10::get_privateuse1_backend(),
                              " does not support quantized tensors, which PyTorch is removing. "
                              "Keep them on the CPU, or call .dequantize() first.");
}

Parts::Parts(const c10::TensorImpl& tensor) : layout_(tensor.layout()) {
  if (tensor.is_quantized()) refuse_quantized();
  TORCH_CHECK_NOT_IMPLEMENTED(!tensor.is_mkldnn(), "oneDNN tensors exist only on the CPU.");
  if (tensor.is_nested()) {
    const auto& nested = static_cast<const NestedTensorImpl&>(tensor);
    members = {nested.get_unsafe_storage_as_tensor()};
    host_metadata = {nested.get_nested_sizes(), nested.get_nested_strides(),
                     nested.get_storage_offsets()};
    return;
  }
  sizes_ = tensor.sizes();
  if (tensor.is_sparse()) {
    const auto& coo = static_cast<const at::SparseTensorImpl&>(tensor);
    members = {coo.indices(), coo.values()};
    sparse_dim_ = coo.sparse_dim();
    coalesced_ = coo.coalesced();
  } else {
    const auto& compressed = static_cast<const at::SparseCsrTensorImpl&>(tensor);
    members = {compressed.compressed_indices(), compressed.plain_indices(), compressed.values()};
  }
}

at::Tensor Parts::assemble() const {
  const at::Tensor& values = members.back();
  if (layout_ == at::kStrided) {
    return at::detail::make_tensor<NestedTensorImpl>(values, host_metadata[0], host_metadata[1],
                                                     host_metadata[2]);
  }
  // The constructors make empty members, on the current device.
  const c10::DeviceGuard guard(values.device());
  const c10::DispatchKeySet keys(
      c10::computeDispatchKey(values.scalar_type(), layout_, values.device()));
  at::Tensor tensor = layout_ == at::kSparse
                          ? at::detail::make_tensor<at::SparseTensorImpl>(keys, values.dtype())
                          : at::detail::make_tensor<at::SparseCsrTensorImpl>(
                                keys, values.device(), layout_, values.dtype());
  assign_to(*tensor.unsafeGetTensorImpl());
  return tensor;
}

void Parts::assign_to(c10::TensorImpl& tensor) const {
  if (tensor.is_sparse()) {
    auto& coo = static_cast<at::SparseTensorImpl&>(tensor);
    coo.raw_resize_(sparse_dim_, std::ssize(sizes_) - sparse_dim_, sizes_);
    coo.set_indices_and_values_unsafe(members[0], members[1]);
    coo.set_coalesced(coalesced_);
  } else if (tensor.is_sparse_compressed()) {
    auto& compressed = static_cast<at::SparseCsrTensorImpl&>(tensor);
    compressed.set_layout(layout_);
    compressed.set_member_tensors(members[0], members[1], members[2], at::IntArrayRef(sizes_));
  }
  // No kernel changes the structure of a nested tensor.
}

}  // namespace openreg
