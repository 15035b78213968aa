#include "host_copies.h"

#include <c10/core/CPUAllocator.h>

#include "../runtime/allocator.h"
#include "transfer.h"

namespace openreg {

HostCopies::HostCopies(const Launch& launch) : launch_(launch) {
  launch.wait();
}

at::Tensor HostCopies::copy(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_privateuseone()) return tensor;
  c10::TensorImpl* source = tensor.unsafeGetTensorImpl();
  at::Tensor& host = tensors_[source];
  if (host.defined()) return host;

  // As large as the device's, so that offsets carry over. Pages outside the span stay untouched.
  c10::StorageImpl* device_storage = tensor.storage().unsafeGetStorageImpl();
  c10::Storage& storage = storages_[device_storage];
  if (!storage) {
    storage = c10::Storage(c10::Storage::use_byte_size_t(), device_storage->nbytes(),
                           c10::GetCPUAllocator(), device_storage->resizable());
  }
  download(*source, *device_storage, *storage.unsafeGetStorageImpl());
  return host = alias_on(*source, storage);
}

void HostCopies::write_back() {
  for (const Operand& operand : launch_.operands()) {
    if (!operand.written || !operand.tensor->is_privateuseone()) continue;
    const at::Tensor& host = tensors_.at(operand.tensor);
    c10::StorageImpl* device_storage = operand.tensor->storage().unsafeGetStorageImpl();
    const c10::Storage& storage = storages_.at(device_storage);

    if (host.storage().is_alias_of(storage)) {
      if (storage.nbytes() > device_storage->nbytes()) {
        resize_storage(*device_storage, storage.nbytes());
        launch_.wait();
      }
      upload(*host.unsafeGetTensorImpl(), *storage.unsafeGetStorageImpl(), *device_storage);
    } else {
      // The kernel pointed its output at other memory, as set_() does.
      operand.tensor->set_storage_keep_dtype(adopt(host).storage());
    }
    take_layout(*operand.tensor, *host.unsafeGetTensorImpl());
  }
}

at::Tensor HostCopies::adopt(const at::Tensor& result) const {
  if (!result.defined() || !result.is_cpu()) return result;
  check_dense(result, launch_.op().name());
  for (const auto& [source, host] : tensors_) {
    if (host.is_same(result)) {
      return at::Tensor(
          c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(source));
    }
  }
  for (const auto& [source, host] : tensors_) {
    if (host.is_alias_of(result)) return alias_on(*result.unsafeGetTensorImpl(), source->storage());
  }
  return upload_result(result, launch_.device());
}

}  // namespace openreg
