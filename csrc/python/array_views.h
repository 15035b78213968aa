// Shows tensors to a Python kernel as NumPy arrays. All of it needs the GIL.
#pragma once

#include <ATen/core/Tensor.h>
#include <pybind11/numpy.h>
#include <torch/csrc/utils/pybind.h>

namespace openreg {

py::handle numpy_dtype(at::ScalarType dtype);

// Throws for a dtype that torch lacks.
at::ScalarType torch_dtype(const py::array& array);

// An array is a view of the tensor's own memory where it can be. Another dtype, a conjugate or
// negative bit, or a driver without host mapping makes it a view of a copy.
class ArrayViews {
 public:
  // Ops with a `dim` argument count a zero-dimensional tensor as a vector of one element.
  explicit ArrayViews(bool has_dim) : has_dim_(has_dim) {}
  ArrayViews(const ArrayViews&) = delete;
  ~ArrayViews();

  enum class Access { Read, Write, Update };
  py::object view(const at::Tensor& tensor, at::ScalarType dtype, Access access);

  // Carries what was written to copies back to their tensors.
  void write_back();

 private:
  struct Shown {
    at::Tensor tensor;
    py::object array;
  };

  const bool has_dim_;
  c10::SmallVector<Shown, 4> shown_;
  std::vector<std::pair<at::Tensor, at::Tensor>> written_copies_;
};

}  // namespace openreg
