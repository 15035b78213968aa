// Copies of a launch's device operands in host memory. This works with any driver.
#pragma once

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
  at::Tensor adopt(const at::Tensor& result) const;

 private:
  const Launch& launch_;
  std::unordered_map<c10::TensorImpl*, at::Tensor> tensors_;
  std::unordered_map<c10::StorageImpl*, c10::Storage> storages_;
};

}  // namespace openreg
