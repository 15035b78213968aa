#include "dtypes.h"

#include <c10/core/DeviceType.h>

namespace openreg {

void refuse_dtype(c10::ScalarType dtype, const Op* op) {
  const char* instead = dtype == c10::kDouble          ? "float32"
                        : dtype == c10::kComplexDouble ? "complex64"
                                                       : "another dtype";
  const auto name = c10::getDtypeNames(dtype).first;
  const std::string message =
      c10::str("Cannot make or use a ", name, " tensor on ", c10::get_privateuse1_backend(),
               op ? " in " + op->name() : "", ", as the device doesn't support ", name,
               ". Please use ", instead, " instead, or keep the tensor on the CPU.");
  // MPS raises TypeError. Python's operators swallow that one, and == would then answer False.
  TORCH_CHECK(!op || !op->handle().hasTag(at::Tag::pointwise), message);
  TORCH_CHECK_TYPE(false, message);
}

}  // namespace openreg
