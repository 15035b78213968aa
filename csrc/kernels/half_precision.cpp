// Layers that CUDA runs in 16 bits and ATen's CPU kernels do not. These compute in float32.
#include <ATen/OpMathType.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_upsample_bicubic2d_aa_backward_cpu_dispatch.h>
#include <ATen/ops/_upsample_bicubic2d_aa_cpu_dispatch.h>
#include <ATen/ops/_upsample_bilinear2d_aa_backward_cpu_dispatch.h>
#include <ATen/ops/_upsample_bilinear2d_aa_cpu_dispatch.h>
#include <ATen/ops/avg_pool3d_backward_cpu_dispatch.h>
#include <ATen/ops/avg_pool3d_cpu_dispatch.h>
#include <ATen/ops/rrelu_with_noise_cpu_dispatch.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {
namespace {

using at::IntArrayRef;
using at::Scalar;
using at::Tensor;
using Scale = std::optional<double>;

Tensor widened(const Tensor& tensor) {
  return at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

template <class... Parameters>
Tensor in_float(Tensor (*kernel)(const Tensor&, Parameters...), const Tensor& first,
                std::type_identity_t<Parameters>... rest) {
  return kernel(widened(first), rest...).to(first.scalar_type());
}

}  // namespace

Tensor Kernels::avg_pool3d(const Tensor& self, IntArrayRef kernel, IntArrayRef stride,
                           IntArrayRef padding, bool ceil_mode, bool counts_padding,
                           std::optional<int64_t> divisor) {
  return in_float(at::cpu::avg_pool3d, self, kernel, stride, padding, ceil_mode, counts_padding,
                  divisor);
}

Tensor Kernels::avg_pool3d_backward(const Tensor& grad, const Tensor& self, IntArrayRef kernel,
                                    IntArrayRef stride, IntArrayRef padding, bool ceil_mode,
                                    bool counts_padding, std::optional<int64_t> divisor) {
  return in_float(at::cpu::avg_pool3d_backward, grad, widened(self), kernel, stride, padding,
                  ceil_mode, counts_padding, divisor);
}

Tensor Kernels::_upsample_bilinear2d_aa(const Tensor& self, IntArrayRef size, bool aligns_corners,
                                        Scale height, Scale width) {
  return in_float(at::cpu::_upsample_bilinear2d_aa, self, size, aligns_corners, height, width);
}

Tensor Kernels::_upsample_bilinear2d_aa_backward(const Tensor& grad, IntArrayRef size,
                                                 IntArrayRef input_size, bool aligns_corners,
                                                 Scale height, Scale width) {
  return in_float(at::cpu::_upsample_bilinear2d_aa_backward, grad, size, input_size, aligns_corners,
                  height, width);
}

Tensor Kernels::_upsample_bicubic2d_aa(const Tensor& self, IntArrayRef size, bool aligns_corners,
                                       Scale height, Scale width) {
  return in_float(at::cpu::_upsample_bicubic2d_aa, self, size, aligns_corners, height, width);
}

Tensor Kernels::_upsample_bicubic2d_aa_backward(const Tensor& grad, IntArrayRef size,
                                                IntArrayRef input_size, bool aligns_corners,
                                                Scale height, Scale width) {
  return in_float(at::cpu::_upsample_bicubic2d_aa_backward, grad, size, input_size, aligns_corners,
                  height, width);
}

Tensor Kernels::rrelu_with_noise(const Tensor& self, Tensor& noise, const Scalar& lower,
                                 const Scalar& upper, bool training,
                                 std::optional<at::Generator> generator) {
  if (self.scalar_type() != at::kHalf) {
    return at::cpu::rrelu_with_noise(self, noise, lower, upper, training, generator);
  }
  Tensor slopes = widened(noise);
  const Tensor result =
      in_float(at::cpu::rrelu_with_noise, self, slopes, lower, upper, training, generator);
  noise.copy_(slopes);
  return result;
}

Tensor& Kernels::rrelu_with_noise_(Tensor& self, Tensor& noise, const Scalar& lower,
                                   const Scalar& upper, bool training,
                                   std::optional<at::Generator> generator) {
  if (self.scalar_type() != at::kHalf) {
    return at::cpu::rrelu_with_noise_(self, noise, lower, upper, training, generator);
  }
  return self.copy_(rrelu_with_noise(self, noise, lower, upper, training, generator));
}

}  // namespace openreg::backend
