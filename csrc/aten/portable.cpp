// Ops whose ATen implementation never reads memory itself, and so serves any device as it is.
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_native.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/native_dropout_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <openreg/op.h>
#include <openreg/runtime_kernels.h>

#include "registrations.h"

namespace openreg {

using at::Tensor;

Tensor RuntimeKernels::as_strided(const Tensor& self, at::IntArrayRef size, at::IntArrayRef stride,
                                  std::optional<int64_t> offset) {
  return at::native::as_strided_tensorimpl(self, size, stride, offset);
}

Tensor RuntimeKernels::view(const Tensor& self, at::IntArrayRef size) {
  return at::native::view(self, size);
}

Tensor RuntimeKernels::_reshape_alias(const Tensor& self, at::IntArrayRef size,
                                      at::IntArrayRef stride) {
  return at::native::_reshape_alias(self, size, stride);
}

Tensor RuntimeKernels::unfold(const Tensor& self, int64_t dim, int64_t size, int64_t step) {
  return at::native::unfold(self, dim, size, step);
}

Tensor RuntimeKernels::view_as_real(const Tensor& self) {
  return at::native::view_as_real(self);
}

Tensor RuntimeKernels::view_as_complex(const Tensor& self) {
  return at::native::view_as_complex(self);
}

// The op has no generator argument. Built from device ops, it draws from the device's generator.
std::tuple<Tensor, Tensor> RuntimeKernels::native_dropout(const Tensor& input, double p,
                                                          std::optional<bool> train) {
  return at::native::native_dropout_cpu(input, p, train);
}

// Chooses as the CPU does: its flash kernel where that applies, and the math path otherwise.
int64_t RuntimeKernels::_fused_sdp_choice(const Tensor& query, const Tensor& key,
                                          const Tensor& value, const std::optional<Tensor>& mask,
                                          double dropout_p, bool is_causal,
                                          std::optional<double> scale, bool enable_gqa) {
  return at::native::_fused_sdp_choice_cpp(query, key, value, mask, dropout_p, is_causal, scale,
                                           enable_gqa);
}

// scaled_dot_product_attention asks a stub and never the op, so the stub is pointed at the op.
void register_attention_choice() {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::_fused_sdp_choice", "");
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::PrivateUse1)) return;
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(
      [](const Tensor& query, const Tensor& key, const Tensor& value,
         const std::optional<Tensor>& mask, double dropout_p, bool is_causal,
         std::optional<double> scale, bool enable_gqa) {
        return at::_ops::_fused_sdp_choice::redispatch(
            c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), query, key, value, mask, dropout_p,
            is_causal, scale, enable_gqa);
      });
}

}  // namespace openreg
