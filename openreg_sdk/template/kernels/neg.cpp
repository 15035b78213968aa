// A kernel for the YAML's `structured` list. PyTorch has checked the arguments and sized `out`, and
// the one function serves `neg`, `neg_` and `neg.out`.
#include <ATen/Dispatch.h>

// The build generates this header from the YAML.
#include "PrivateUse1NativeFunctions.h"

namespace my_device_kernels {

using at::kBFloat16, at::kComplexHalf, at::kHalf;

TORCH_IMPL_FUNC(neg_out)(const at::Tensor& self, const at::Tensor& out) {
  AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3(kHalf, kBFloat16, kComplexHalf, dtype(), "neg", [&] {
    // This loop stands in for a launch on the hardware. It can read device pointers only because
    // the driver hands out host memory. Operand 0 is the output, and strides are in bytes.
    for_each([](char** data, const int64_t* strides, int64_t columns, int64_t rows) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) {
          const auto element = [&](int operand) -> scalar_t& {
            char* address = data[operand] + column * strides[operand] + row * strides[2 + operand];
            return *reinterpret_cast<scalar_t*>(address);
          };
          element(0) = -element(1);
        }
      }
    });
  });
}

}  // namespace my_device_kernels
