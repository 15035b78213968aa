// Waiting without holding up Python. Defined with the bindings.
#pragma once

#include <c10/util/FunctionRef.h>

namespace openreg {

// Runs `wait` with the GIL released, if this thread holds it. The caller must hold no lock:
// another thread could take the GIL and then block on that lock.
void without_gil(c10::function_ref<void()> wait);

// Runs Python's signal handlers, and throws what they raise, such as KeyboardInterrupt.
void check_signals();

}  // namespace openreg
