// On CUDA, saved statistics are float32 for 16-bit inputs, and batch norm also returns them in
// eval mode. FakeTensor predicts that for every device but the CPU.
#include <ATen/core/Tensor.h>
#include <ATen/ops/_batch_norm_with_update_cpu_dispatch.h>
#include <ATen/ops/native_batch_norm_backward_cpu_dispatch.h>
#include <ATen/ops/native_batch_norm_cpu_dispatch.h>
#include <ATen/ops/native_layer_norm_backward_cpu_dispatch.h>
#include <ATen/ops/native_layer_norm_cpu_dispatch.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {
namespace {

using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

bool is_given(const MaybeTensor& tensor) {
  return tensor && tensor->defined();
}

Tensor widened(Tensor statistic) {
  if (!at::isReducedFloatingType(statistic.scalar_type())) return statistic;
  return statistic.to(at::kFloat);
}

Triple with_wide_statistics(Triple results) {
  auto& [output, mean, inverse_std] = results;
  return {std::move(output), widened(std::move(mean)), widened(std::move(inverse_std))};
}

// The CPU's backward wants statistics in the parameters' dtype, or the input's if there are none.
template <class... Parameters>
Tensor narrowed(const Tensor& statistic, const Tensor& input, const Parameters&... parameters) {
  if (!statistic.defined() || statistic.dtype() == input.dtype()) return statistic;
  const bool is_mixed = ((is_given(parameters) && parameters->dtype() != input.dtype()) || ...);
  return is_mixed ? statistic : statistic.to(input.dtype());
}

}  // namespace

Triple Kernels::native_layer_norm(const Tensor& input, at::IntArrayRef shape,
                                  const MaybeTensor& weight, const MaybeTensor& bias, double eps) {
  return with_wide_statistics(at::cpu::native_layer_norm(input, shape, weight, bias, eps));
}

Triple Kernels::native_layer_norm_backward(const Tensor& grad, const Tensor& input,
                                           at::IntArrayRef shape, const Tensor& mean,
                                           const Tensor& rstd, const MaybeTensor& weight,
                                           const MaybeTensor& bias, std::array<bool, 3> mask) {
  return at::cpu::native_layer_norm_backward(
      grad, input, shape, narrowed(mean, input, weight, bias), narrowed(rstd, input, weight, bias),
      weight, bias, mask);
}

Triple Kernels::native_batch_norm(const Tensor& input, const MaybeTensor& weight,
                                  const MaybeTensor& bias, const MaybeTensor& running_mean,
                                  const MaybeTensor& running_var, bool training, double momentum,
                                  double eps) {
  TORCH_CHECK_VALUE(training || (is_given(running_mean) && is_given(running_var)),
                    "running_mean and running_var must be defined in evaluation mode");
  Triple results = at::cpu::native_batch_norm(input, weight, bias, running_mean, running_var,
                                              training, momentum, eps);
  if (training) return with_wide_statistics(std::move(results));
  return {std::move(std::get<0>(results)), widened(running_mean->clone()),
          widened(*running_var).add(eps).rsqrt_()};
}

Triple Kernels::_native_batch_norm_legit(const Tensor& input, const MaybeTensor& weight,
                                         const MaybeTensor& bias, Tensor& running_mean,
                                         Tensor& running_var, bool training, double momentum,
                                         double eps) {
  return native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps);
}

Triple Kernels::_native_batch_norm_legit(const Tensor& input, const MaybeTensor& weight,
                                         const MaybeTensor& bias, bool training, double momentum,
                                         double eps) {
  return native_batch_norm(input, weight, bias, {}, {}, training, momentum, eps);
}

std::tuple<Tensor, Tensor, Tensor, Tensor> Kernels::_batch_norm_with_update(
    const Tensor& input, const MaybeTensor& weight, const MaybeTensor& bias, Tensor& running_mean,
    Tensor& running_var, double momentum, double eps) {
  auto [output, mean, inverse_std, reserve] = at::cpu::_batch_norm_with_update(
      input, weight, bias, running_mean, running_var, momentum, eps);
  return {output, widened(mean), widened(inverse_std), reserve};
}

Triple Kernels::native_batch_norm_backward(const Tensor& grad, const Tensor& input,
                                           const MaybeTensor& weight,
                                           const MaybeTensor& running_mean,
                                           const MaybeTensor& running_var, const MaybeTensor& mean,
                                           const MaybeTensor& inverse_std, bool training,
                                           double eps, std::array<bool, 3> mask) {
  const auto saved = [&](const MaybeTensor& statistic) {
    return narrowed(statistic.value_or(Tensor()), input, weight, running_mean, running_var);
  };
  return at::cpu::native_batch_norm_backward(grad, input, weight, running_mean, running_var,
                                             saved(mean), saved(inverse_std), training, eps, mask);
}

Triple Kernels::batch_norm_backward(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                    const MaybeTensor& running_mean, const MaybeTensor& running_var,
                                    const MaybeTensor& mean, const MaybeTensor& inverse_std,
                                    bool update, double eps, std::array<bool, 3> mask,
                                    const Tensor&) {
  return native_batch_norm_backward(grad, input, weight, running_mean, running_var, mean,
                                    inverse_std, update, eps, mask);
}

}  // namespace openreg::backend
