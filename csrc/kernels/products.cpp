// Float32 matrix products. ATen gives them to MKL, which uses AVX-512 only on Intel's processors.
// On AMD's, oneDNN is faster once a product is large enough to repay its set-up. Where there is no
// AVX-512, that holds only for a few rows on several threads, as in generating text.
#include <ATen/Context.h>
#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/addmm_cpu_dispatch.h>
#include <ATen/ops/bmm_cpu_dispatch.h>
#include <ATen/ops/mm_cpu_dispatch.h>

#include "PrivateUse1NativeFunctions.h"

namespace at::native {
// Exported, but its header is not installed. It sets `result` to beta * result + alpha * a @ b.
TORCH_API void mkldnn_matmul(const Tensor& a, const Tensor& b, const Tensor& result, float beta,
                             float alpha);
}  // namespace at::native

namespace openreg::backend {
namespace {

using at::Scalar;
using at::Tensor;

// Each new shape costs about a millisecond, and each call some 15 microseconds.
constexpr int64_t kFewestMultiplications = 1 << 24;
constexpr int64_t kNarrowest = 32;
constexpr int64_t kFewRows = 16;

#ifdef __x86_64__
bool is_amd() {
  return __builtin_cpu_is("amd");
}
bool has_avx512() {
  return __builtin_cpu_supports("avx512bw");
}
#else
bool is_amd() {
  return false;
}
bool has_avx512() {
  return false;
}
#endif

bool is_onednn_faster(const Tensor& a, const Tensor& b) {
  return is_amd() && at::Context::hasMKLDNN() && at::globalContext().userEnabledMkldnn() &&
         (has_avx512() || (a.size(-2) <= kFewRows && at::get_num_threads() > 1 &&
                           b.is_non_overlapping_and_dense()));
}

bool is_plain_float(const Tensor& tensor) {
  return tensor.scalar_type() == at::kFloat && !tensor.is_neg();
}

// Whatever is wrong with the operands is left for ATen to report.
bool suits_onednn(const Tensor& a, const Tensor& b, int64_t dims) {
  if (a.dim() != dims || b.dim() != dims) return false;
  const int64_t rows = a.size(-2);
  // With few rows, the time goes into reading `b`.
  return std::max(rows, kNarrowest) * b.numel() >= kFewestMultiplications &&
         std::min(b.size(-2), b.size(-1)) >= kNarrowest && a.size(-1) == b.size(-2) &&
         (dims == 2 ? rows > 0 : rows >= kNarrowest && a.size(0) == b.size(0)) &&
         is_plain_float(a) && is_plain_float(b) && is_onednn_faster(a, b);
}

at::DimVector product_sizes(const Tensor& a, const Tensor& b) {
  at::DimVector sizes(a.sizes());
  sizes.back() = b.size(-1);
  return sizes;
}

bool can_hold(const Tensor& out, const Tensor& a, const Tensor& b) {
  return out.sizes() == product_sizes(a, b) && out.is_contiguous() && is_plain_float(out) &&
         !out.is_alias_of(a) && !out.is_alias_of(b);
}

bool can_add(const Tensor& bias, const Tensor& a, const Tensor& b, const Scalar& beta,
             const Scalar& alpha) {
  return is_plain_float(bias) && at::is_expandable_to(bias.sizes(), product_sizes(a, b)) &&
         !beta.isComplex() && !alpha.isComplex() && beta.toDouble() == 1 && alpha.toDouble() == 1;
}

Tensor onednn_linear(const Tensor& input, const Tensor& weight) {
  static const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow("mkldnn::_linear_pointwise", "");
  std::vector<c10::IValue> stack{input,
                                 weight,
                                 /*bias=*/{},
                                 /*activation=*/"none",
                                 c10::List<std::optional<Scalar>>(),
                                 /*algorithm=*/{}};
  op.callBoxed(stack);
  return stack[0].toTensor();
}

// `beta` is 0 or 1.
const Tensor& multiply(const Tensor& a, const Tensor& b, const Tensor& out, float beta = 0) {
  // mkldnn_matmul insists on AVX-512, even for float32.
  if (!has_avx512()) {
    const Tensor product = onednn_linear(a, b.t());
    return beta == 0 ? out.copy_(product) : out.add_(product);
  }
  at::native::mkldnn_matmul(a, b, out, beta, /*alpha=*/1);
  return out;
}

}  // namespace

Tensor Kernels::mm(const Tensor& a, const Tensor& b) {
  if (!suits_onednn(a, b, 2)) return at::cpu::mm(a, b);
  return multiply(a, b, a.new_empty(product_sizes(a, b)));
}

Tensor& Kernels::mm_out(const Tensor& a, const Tensor& b, Tensor& out) {
  if (!suits_onednn(a, b, 2) || !can_hold(out, a, b)) return at::cpu::mm_outf(a, b, out);
  multiply(a, b, out);
  return out;
}

Tensor Kernels::bmm(const Tensor& a, const Tensor& b) {
  if (!suits_onednn(a, b, 3)) return at::cpu::bmm(a, b);
  return multiply(a, b, a.new_empty(product_sizes(a, b)));
}

Tensor& Kernels::bmm_out(const Tensor& a, const Tensor& b, Tensor& out) {
  if (!suits_onednn(a, b, 3) || !can_hold(out, a, b)) return at::cpu::bmm_outf(a, b, out);
  multiply(a, b, out);
  return out;
}

Tensor Kernels::addmm(const Tensor& bias, const Tensor& a, const Tensor& b, const Scalar& beta,
                      const Scalar& alpha) {
  if (!suits_onednn(a, b, 2) || !can_add(bias, a, b, beta, alpha)) {
    return at::cpu::addmm(bias, a, b, beta, alpha);
  }
  return multiply(a, b, a.new_empty(product_sizes(a, b)).copy_(bias), /*beta=*/1);
}

Tensor& Kernels::addmm_out(const Tensor& bias, const Tensor& a, const Tensor& b, const Scalar& beta,
                           const Scalar& alpha, Tensor& out) {
  if (!suits_onednn(a, b, 2) || !can_add(bias, a, b, beta, alpha) || !can_hold(out, a, b) ||
      out.is_alias_of(bias)) {
    return at::cpu::addmm_outf(bias, a, b, beta, alpha, out);
  }
  multiply(a, b, out.copy_(bias), /*beta=*/1);
  return out;
}

}  // namespace openreg::backend
