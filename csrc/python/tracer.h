#pragma once

#include <torch/csrc/utils/pybind.h>

namespace openreg {

// Calls tracer.begin(op, kind, cpu_key, dtypes) and tracer.end() around each launch. None stops it.
void set_tracer(py::object tracer);

}  // namespace openreg
