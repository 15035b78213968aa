// Copies of a launch's device operands in host memory. This works with any driver.
#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>
#include <openreg/launch.h>

#include <unordered_map>

namespace openreg {

class HostCopies {
 public:
  explicit HostCopies(const Launch& launch);

  // A CPU copy, or `tensor` itself if it is not on the device. Copies keep their operands' identity
  // and share storages as those do.
  at::Tensor copy(const at::Tensor& tensor);

  // Uploads the operands that the op writes, resized if need be.
  void write_back();

  // The device counterpart of a CPU kernel's result.
  at::Tensor adopt(const at::Tensor& result);

 private:
  at::Tensor copy_dense(const c10::TensorImpl& source);
  at::Tensor copy_compound(const c10::TensorImpl& source);
  at::Tensor upload_written(const c10::TensorImpl& host) const;

  const Launch& launch_;
  c10::impl::ExcludeDispatchKeyGuard no_cpu_autocast_;
  // From the device to the host, and back.
  std::unordered_map<const c10::TensorImpl*, at::Tensor> tensors_, operands_;
  std::unordered_map<const c10::StorageImpl*, c10::Storage> storages_, origins_;
  std::unordered_map<const c10::StorageImpl*, c10::Storage> shared_results_;
};

}  // namespace openreg
