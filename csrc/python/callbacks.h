// Calls from the runtime into Python.
#pragma once

#include <torch/csrc/Exceptions.h>
#include <torch/csrc/utils/pybind.h>

#include "../aten/boxed_values.h"

namespace openreg {

// `module` is openreg_sdk.callbacks.
void set_python_callbacks(py::object module);
py::object callback(const char* name);

// Holds the GIL. python_error is the type that autograd carries across threads with its traceback.
template <class Function>
void in_python(Function function) {
  const py::gil_scoped_acquire gil;
  try {
    function();
  } catch (py::error_already_set& raised) {
    raised.restore();
    python_error error;
    error.persist();
    throw error;
  }
}

py::object to_python(const c10::Argument& argument, const c10::IValue& value);

}  // namespace openreg
