// Which kinds of kernel may run: a default for the process, and overrides for a block of code.
#pragma once

#include <openreg/op.h>

namespace openreg {

void set_default_kernel_mode(KernelMode mode);

// Overrides travel in at::ThreadLocalState, so they reach a backward pass started under them.
void push_kernel_mode(KernelMode mode);
void pop_kernel_mode();

}  // namespace openreg
