// What the sanitizer writes into a new block: a pattern that shows, and guard bytes after it.
#pragma once

#include <c10/core/Stream.h>

namespace openreg {

// NaN in every floating-point dtype, and a huge number in the integer ones.
void fill_with_nan(c10::Stream stream, void* block, size_t bytes);

// Both need host mapping.
void write_guard(void* block, size_t bytes);
bool is_guard_intact(const void* block, size_t bytes);

}  // namespace openreg
