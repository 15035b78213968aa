// Dtypes that the device refuses, as hardware without them does.
#pragma once

#include <c10/core/ScalarType.h>
#include <openreg/op.h>

#include <atomic>

namespace openreg {

// One bit for each c10::ScalarType.
inline std::atomic<uint64_t> disabled_dtypes = 0;

[[noreturn]] void refuse_dtype(c10::ScalarType dtype, const Op* op);

// `op` is the one that takes or makes such a tensor, if it is not just being allocated.
inline void check_dtype(c10::ScalarType dtype, const Op* op = nullptr) {
  const uint64_t disabled = disabled_dtypes.load(std::memory_order_relaxed);
  if (C10_UNLIKELY(disabled >> static_cast<int>(dtype) & 1)) refuse_dtype(dtype, op);
}

}  // namespace openreg
