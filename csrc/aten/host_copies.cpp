#include "host_copies.h"

#include <c10/core/CPUAllocator.h>

#include "../runtime/allocator.h"
#include "parts.h"
#include "transfer.h"

namespace openreg {

HostCopies::HostCopies(const Launch& launch) : launch_(launch), plain_cpu_dispatch_(kWrapperKeys) {
  launch.wait();
}

at::Tensor HostCopies::copy(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_privateuseone()) return tensor;
  c10::TensorImpl* source = tensor.unsafeGetTensorImpl();
  at::Tensor& host = tensors_[source];
  if (host.defined()) return host;
  host = is_dense(*source) ? copy_dense(*source) : copy_compound(*source);
  mirror_requires_grad(*host.unsafeGetTensorImpl(), *source);
  return host;
}

at::Tensor HostCopies::copy_dense(const c10::TensorImpl& source) {
  // As large as the device's, so that offsets carry over. Pages outside the span stay untouched.
  c10::StorageImpl* device_storage = source.storage().unsafeGetStorageImpl();
  c10::Storage& storage = storages_[device_storage];
  if (!storage) {
    storage = c10::Storage(c10::Storage::use_byte_size_t(), device_storage->nbytes(),
                           c10::GetCPUAllocator(), device_storage->resizable());
  }
  download(source, *device_storage, *storage.unsafeGetStorageImpl());
  return alias_on(source, storage);
}

at::Tensor HostCopies::copy_compound(c10::TensorImpl& source) {
  Parts parts(source);
  members_[&source] = parts.members;
  for (at::Tensor& member : parts.members) member = copy(member);
  return parts.assemble();
}

void HostCopies::write_back() {
  for (const Operand& operand : launch_.operands()) {
    c10::TensorImpl& target = *operand.tensor;
    if (!operand.written || !target.is_privateuseone()) continue;
    if (is_dense(target)) {
      write_back(target);
      continue;
    }
    for (const at::Tensor& member : members_.at(&target)) write_back(*member.unsafeGetTensorImpl());
    Parts parts(*tensors_.at(&target).unsafeGetTensorImpl());
    for (at::Tensor& member : parts.members) member = adopt(member);
    parts.assign_to(target);
  }
}

void HostCopies::write_back(c10::TensorImpl& target) {
  const at::Tensor& host = tensors_.at(&target);
  c10::StorageImpl* device_storage = target.storage().unsafeGetStorageImpl();
  const c10::Storage& storage = storages_.at(device_storage);
  if (host.storage().is_alias_of(storage)) {
    if (storage.nbytes() > device_storage->nbytes()) {
      resize_storage(*device_storage, storage.nbytes());
      launch_.wait();
    }
    upload(*host.unsafeGetTensorImpl(), *storage.unsafeGetStorageImpl(), *device_storage);
  } else {
    // The kernel pointed its output at other memory, as set_() does.
    target.set_storage_keep_dtype(upload_result(host, target.device()).storage());
  }
  take_layout(target, *host.unsafeGetTensorImpl());
}

at::Tensor HostCopies::adopt(const at::Tensor& result) const {
  if (!result.defined() || !result.is_cpu()) return result;
  for (const auto& [source, host] : tensors_) {
    if (host.is_same(result)) {
      return at::Tensor(
          c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>::reclaim_copy(source));
    }
  }
  if (!is_dense(*result.unsafeGetTensorImpl())) {
    Parts parts(*result.unsafeGetTensorImpl());
    for (at::Tensor& member : parts.members) member = adopt(member);
    return parts.assemble();
  }
  for (const auto& [source, host] : tensors_) {
    if (is_dense(*source) && host.is_alias_of(result))
      return alias_on(*result.unsafeGetTensorImpl(), source->storage());
  }
  return upload_result(result, launch_.device());
}

}  // namespace openreg
