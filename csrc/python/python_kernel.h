// A Python function, bound to one overload by openreg_sdk/kernels/binding.py.
#pragma once

#include <openreg/launch.h>
#include <torch/csrc/utils/pybind.h>

#include <memory>
#include <unordered_map>

namespace openreg {

// What an op's shape function says about one call.
struct Prediction {
  // Meta tensors, undefined for a result that is None. Unset if shapes depend on values.
  std::optional<std::vector<at::Tensor>> outputs;
  // For an elementwise op: the dtype that its inputs are promoted to.
  std::optional<at::ScalarType> promoted;
  // A structured op's shape function has sized the outputs themselves.
  bool outputs_are_sized = false;
};

struct PythonKernel {
  explicit PythonKernel(const py::handle& binding);

  // Shape functions are slow, so their answers are kept.
  std::shared_ptr<const Prediction> predict(const c10::FunctionSchema& schema,
                                            c10::ArrayRef<c10::IValue> arguments);

  py::object function;
  // The form whose arguments the function takes. It may differ from the one that was called.
  c10::OperatorHandle declared;
  py::tuple keywords;
  py::object shape_function;
  bool takes_tensors;
  bool widens;
  bool has_dim;
  bool is_elementwise;
  // It takes `out` arguments and fills them, and does not return its results.
  bool fills_outputs;

 private:
  std::unordered_map<std::string, std::shared_ptr<const Prediction>> predictions_;
};

// Replaces the op's arguments on top of `stack` with its results. Needs the GIL.
void run_kernel(PythonKernel& kernel, const Launch& launch, c10::Stack& stack);

}  // namespace openreg
