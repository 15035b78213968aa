#pragma once

#include <torch/csrc/utils/pybind.h>
#include <torch/library.h>

namespace openreg {

// While it lives, a Python kernel serves one overload on the device, whatever served it before.
class Override {
 public:
  Override(const std::string& op, const py::handle& binding);

 private:
  torch::Library library_;
};

}  // namespace openreg
