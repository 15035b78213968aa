#include "host_buffers.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <openreg/device.h>

#include "../aten/transfer.h"

namespace openreg::distributed {

HostBuffer::HostBuffer(const at::Tensor& tensor, bool is_written)
    : device_(tensor.device()),
      dtype_(tensor.scalar_type()),
      sizes_(tensor.sizes()),
      strides_(tensor.strides()),
      is_conj_(tensor.is_conj()),
      is_neg_(tensor.is_neg()),
      is_plain_(tensor.is_contiguous() && !is_conj_ && !is_neg_),
      address_(static_cast<char*>(is_written ? tensor.mutable_data_ptr()
                                             : const_cast<void*>(tensor.const_data_ptr()))),
      spanned_bytes_(at::detail::computeStorageNbytes(sizes_, strides_, tensor.itemsize())),
      is_reachable_(device_.is_cpu() || host_offset()) {
  if (address_ && is_reachable_ && !device_.is_cpu()) address_ += *host_offset();
}

at::Tensor HostBuffer::strided(void* memory) const {
  at::Tensor tensor = at::from_blob(memory, sizes_, strides_, at::TensorOptions(dtype_));
  tensor._set_conj(is_conj_);
  tensor._set_neg(is_neg_);
  return tensor;
}

at::Tensor HostBuffer::download(bool is_read) const {
  at::Tensor span = at::empty(spanned_bytes_ / c10::elementSize(dtype_), dtype_);
  if (is_read) {
    check(driver().copy(device_.index(), span.mutable_data_ptr(), address_, spanned_bytes_,
                        OPENREG_DEVICE_TO_HOST, nullptr));
  }
  return span;
}

at::Tensor HostBuffer::open(bool is_read) {
  const int64_t count = c10::multiply_integers(sizes_);
  if (is_plain_ && count > 0) {
    flat_ = is_reachable_ ? at::from_blob(address_, count, at::TensorOptions(dtype_))
                          : download(is_read);
    return flat_;
  }
  flat_ = at::empty(count, dtype_);
  if (is_read && count > 0) {
    const at::Tensor span = is_reachable_ ? at::Tensor() : download(true);
    flat_.view(sizes_).copy_(strided(is_reachable_ ? address_ : span.mutable_data_ptr()));
  }
  return flat_;
}

void HostBuffer::write_back() const {
  if (flat_.numel() == 0) return;
  if (is_reachable_) {
    if (!is_plain_) strided(address_).copy_(flat_.view(sizes_));
    return;
  }
  const at::Tensor span = is_plain_ ? flat_ : download(/*is_read=*/false);
  const at::Tensor elements = strided(span.mutable_data_ptr());
  if (!is_plain_) elements.copy_(flat_.view(sizes_));
  upload_elements(*elements.unsafeGetTensorImpl(), device_, address_);
}

}  // namespace openreg::distributed
