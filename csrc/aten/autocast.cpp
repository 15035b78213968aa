// Autocast with CUDA's op lists.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include "registrations.h"

namespace openreg {
namespace {

at::Tensor refuse_binary_cross_entropy(const at::Tensor&, const at::Tensor&,
                                       const std::optional<at::Tensor>&, int64_t) {
  TORCH_CHECK(false,
              "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to "
              "autocast. Drop the sigmoid before them and use binary_cross_entropy_with_logits "
              "or BCEWithLogitsLoss.");
}

}  // namespace

void register_autocast() {
  auto* all = new auto(MAKE_TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1));
  all->fallback(torch::CppFunction::makeFallthrough());

  // PyTorch's macros expect a library named m, and ATen's names in scope.
  auto& m = *new auto(MAKE_TORCH_LIBRARY_IMPL(aten, AutocastPrivateUse1));
  using namespace at;
#define LOWER_PRECISION(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, lower_precision_fp)
#define FP32(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32)
#define FP32_UNLESS_GIVEN(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, fp32_set_opt_dtype)
#define WIDEST(...) KERNEL_PRIVATEUSEONE(__VA_ARGS__, promote)
  AT_FORALL_LOWER_PRECISION_FP(LOWER_PRECISION)
  AT_FORALL_FP32(FP32)
  AT_FORALL_FP32_SET_OPT_DTYPE(FP32_UNLESS_GIVEN)
  AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(KERNEL_DIFFERENT_REDISPATCH_SIGNATURE_PRIVATEUSEONE)
  AT_FORALL_PROMOTE(WIDEST)
#if __has_include(<ATen/ops/linalg_matrix_sqrth.h>)  // on CUDA's list, but not in its macro
  FP32(linalg_matrix_sqrth)
#endif
  m.impl("binary_cross_entropy", refuse_binary_cross_entropy);
}

}  // namespace openreg
