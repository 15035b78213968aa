// Composites that ask a DispatchStub for a device's kernel, and never the dispatcher.
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_ops.h>
#include <openreg/op.h>

#include "registrations.h"

// torch exports this stub, but does not ship its header.
namespace at::native {
using flatten_indices_fn = Tensor (*)(const Tensor& indices, IntArrayRef size);
DECLARE_DISPATCH(flatten_indices_fn, flatten_indices_stub)
}  // namespace at::native

namespace openreg {
namespace {

using at::Tensor;

// For checking that a sparse tensor is coalesced.
Tensor flatten_indices(const Tensor& indices, at::IntArrayRef size) {
  Tensor flat = indices.select(0, 0).clone();
  for (size_t dim = 1; dim < size.size(); ++dim) flat.mul_(size[dim]).add_(indices.select(0, dim));
  return flat;
}

void point_attention_choice_at_its_op() {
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

}  // namespace

void register_stubs() {
  at::native::flatten_indices_stub.set_privateuse1_dispatch_ptr(flatten_indices);
  point_attention_choice_at_its_op();
}

}  // namespace openreg
