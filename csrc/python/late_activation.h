#pragma once

namespace openreg {

// Autograd starts one thread per device in the process's first backward pass, and never again.
// If that pass came before activation, this starts them now, or throws if it is too late for that.
void start_missed_autograd_threads();

}  // namespace openreg
