#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>
#include <openreg/op.h>

#include "registrations.h"

namespace openreg {

using at::Tensor;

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
