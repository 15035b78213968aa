// A custom op for the openreg device, written on its C++ entry points.
#include <ATen/ops/add_openreg_dispatch.h>
#include <ATen/ops/empty_openreg_dispatch.h>
#include <ATen/ops/linear_openreg_dispatch.h>
#include <ATen/ops/relu_openreg_dispatch.h>
#include <openreg/device.h>
#include <torch/library.h>

namespace {

at::Tensor residual(const at::Tensor& x, const at::Tensor& weight) {
  TORCH_CHECK(x.get_device() < openreg::device_count());
  at::Tensor result = at::openreg::empty_symint(x.sym_sizes(), x.options());
  at::openreg::add_out(result, x, at::openreg::linear(x, weight));
  return at::openreg::relu_(result);
}

}  // namespace

TORCH_LIBRARY(example, library) {
  library.def("residual(Tensor x, Tensor weight) -> Tensor");
  library.impl("residual", c10::DispatchKey::PrivateUse1, residual);
}
