#pragma once

#include <torch/csrc/utils/pybind.h>

namespace openreg {

void bind_process_group(py::module_& module);

}  // namespace openreg
