// A collective's operands as flat CPU tensors, which is what Gloo takes.
#pragma once

#include <ATen/core/Tensor.h>

namespace openreg::distributed {

// Contiguous memory that the host can address is used in place. Anything else is staged.
class HostBuffer {
 public:
  // Takes only the address and layout, so `tensor` may be given other data afterwards.
  HostBuffer(const at::Tensor& tensor, bool is_written);

  // The elements in their logical order. Staged ones are filled only if `is_read`.
  at::Tensor open(bool is_read);
  void write_back() const;

 private:
  at::Tensor strided(void* memory) const;
  at::Tensor download(bool is_read) const;

  c10::Device device_;
  at::ScalarType dtype_;
  at::DimVector sizes_, strides_;
  bool is_conj_, is_neg_, is_plain_;
  char* address_;
  size_t spanned_bytes_;
  bool is_reachable_;
  at::Tensor flat_;
};

}  // namespace openreg::distributed
