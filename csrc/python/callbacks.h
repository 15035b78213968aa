#pragma once

#include <pybind11/pybind11.h>

namespace openreg {

// `kernels` maps names such as "aten::add.Tensor" to functions, and may change later.
// `on_fallback` takes such a name.
void set_python_callbacks(pybind11::dict kernels, pybind11::object on_fallback);

}  // namespace openreg
