#pragma once

#include <torch/csrc/utils/pybind.h>

namespace openreg {

// Calls host code that takes tensors and sizes, such as a kernel from Inductor, inside a launch.
// Device tensors reach it as CPU tensors over the same memory. `access` has a "w" for each
// argument that it writes.
void launch_generated(const py::handle& kernel, const std::string& access, const py::args& args);

}  // namespace openreg
