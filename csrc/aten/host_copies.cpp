#include "host_copies.h"

#include <c10/core/CPUAllocator.h>

#include "../runtime/allocator.h"
#include "../runtime/dtypes.h"
#include "parts.h"
#include "transfer.h"

namespace openreg {

HostCopies::HostCopies(const Launch& launch)
    : launch_(launch), no_cpu_autocast_(c10::DispatchKey::AutocastCPU) {
  launch.wait();
}

at::Tensor HostCopies::copy(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_privateuseone()) return tensor;
  c10::TensorImpl* source = tensor.unsafeGetTensorImpl();
  at::Tensor& host = tensors_[source];
  if (host.defined()) return host;
  host = is_dense(*source) ? copy_dense(*source) : copy_compound(*source);
  mirror_requires_grad(*host.unsafeGetTensorImpl(), *source);
  operands_.emplace(host.unsafeGetTensorImpl(), tensor);
  return host;
}

at::Tensor HostCopies::copy_dense(const c10::TensorImpl& source) {
  // As large as the device's, so that offsets carry over. Pages outside the span stay untouched.
  c10::StorageImpl* device_storage = source.storage().unsafeGetStorageImpl();
  c10::Storage& storage = storages_[device_storage];
  if (!storage) {
    storage = c10::Storage(c10::Storage::use_byte_size_t(), device_storage->nbytes(),
                           c10::GetCPUAllocator(), device_storage->resizable());
    origins_.emplace(storage.unsafeGetStorageImpl(), source.storage());
  }
  download(source, *device_storage, *storage.unsafeGetStorageImpl());
  return alias_on(source, storage);
}

at::Tensor HostCopies::copy_compound(const c10::TensorImpl& source) {
  Parts parts(source);
  for (at::Tensor& member : parts.members) member = copy(member);
  return parts.assemble();
}

void HostCopies::write_back() {
  for (const Operand& operand : launch_.operands()) {
    c10::TensorImpl& target = *operand.tensor;
    if (!operand.written || !target.is_privateuseone()) continue;
    const c10::TensorImpl& host = *tensors_.at(&target).unsafeGetTensorImpl();
    if (is_dense(target)) {
      target.set_storage_keep_dtype(upload_written(host).storage());
      take_layout(target, host);
    } else {
      Parts parts(host);
      for (at::Tensor& member : parts.members)
        member = upload_written(*member.unsafeGetTensorImpl());
      parts.assign_to(target);
    }
  }
}

at::Tensor HostCopies::upload_written(const c10::TensorImpl& host) const {
  const c10::StorageImpl* storage = host.storage().unsafeGetStorageImpl();
  const auto origin = origins_.find(storage);
  // The kernel may have pointed its output at other memory, as set_() does.
  if (origin == origins_.end()) return upload_result(host, launch_.device());

  c10::StorageImpl& device_storage = *origin->second.unsafeGetStorageImpl();
  if (storage->nbytes() > device_storage.nbytes()) {
    resize_storage(device_storage, storage->nbytes());
    launch_.wait();
  }
  upload_elements(host, device_storage);
  return alias_on(host, origin->second);
}

at::Tensor HostCopies::adopt(const at::Tensor& result) {
  if (!result.defined() || !result.is_cpu()) return result;
  const c10::TensorImpl& host = *result.unsafeGetTensorImpl();
  if (const auto operand = operands_.find(&host); operand != operands_.end())
    return operand->second;
  check_dtype(result.scalar_type(), &launch_.op());
  if (!is_dense(host)) {
    Parts parts(host);
    for (at::Tensor& member : parts.members) member = adopt(member);
    return parts.assemble();
  }
  const c10::StorageImpl* storage = host.storage().unsafeGetStorageImpl();
  if (const auto origin = origins_.find(storage); origin != origins_.end()) {
    return alias_on(host, origin->second);
  }
  if (host.storage().use_count() == 1 && result.use_count() == 1) {
    return upload_result(host, launch_.device());
  }
  // Other results may share this memory, and then do so on the device too.
  c10::Storage& shared = shared_results_[storage];
  if (!shared) shared = new_storage(launch_.device().index(), storage->nbytes());
  upload(host, *storage, *shared.unsafeGetStorageImpl());
  return alias_on(host, shared);
}

}  // namespace openreg
