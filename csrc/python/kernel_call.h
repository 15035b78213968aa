// One call of a Python kernel: converts its arguments, and checks and stores its results.
#pragma once

#include "array_views.h"
#include "python_kernel.h"

namespace openreg {

using Outputs = c10::SmallVector<at::Tensor, 3>;

at::Tensor allocate_like(const at::Tensor& predicted, at::Device device);

// Needs the GIL.
class KernelCall {
 public:
  KernelCall(const PythonKernel& kernel, const Launch& launch, const Prediction& prediction);

  // Results go into `outputs`, or into new tensors if there are none.
  c10::Stack run(c10::ArrayRef<c10::IValue> inputs, at::TensorList outputs);

 private:
  py::object call(c10::ArrayRef<c10::IValue> inputs);
  py::object argument(const c10::Argument& declared, const c10::IValue& value);
  py::object input(const c10::Argument& declared, const at::Tensor& tensor);
  py::object output(const at::Tensor& tensor);
  at::ScalarType shown_as(at::ScalarType dtype) const;

  c10::Stack results(const py::object& returned);
  c10::IValue result(const c10::Argument& declared, py::handle value);
  at::Tensor store(py::handle value);
  at::Tensor store_array(py::handle value, const at::Tensor& predicted, at::Tensor output);
  at::Tensor store_tensor(py::handle value, const at::Tensor& predicted, at::Tensor output);
  [[noreturn]] void refuse_type(py::handle value) const;
  [[noreturn]] void refuse(const char* what, const auto& actual, const auto& expected) const;

  const PythonKernel& kernel_;
  const Launch& launch_;
  const Prediction& prediction_;
  ArrayViews arrays_;
  at::TensorList outputs_;
  size_t stored_ = 0;
  // The 16-bit dtype of an input that the kernel saw in 32 bits.
  std::optional<at::ScalarType> narrow_dtype_;
};

}  // namespace openreg
