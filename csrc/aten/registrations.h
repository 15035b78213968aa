// What every backend registers with PyTorch, whatever its YAML lists.
#pragma once

#include <string>

namespace openreg {

// Hands PyTorch the device guard, the hooks and the allocators. This cannot be undone.
void register_interfaces();

// These come after the backend's own kernels, and only fill in what those leave open.
void register_fallback();
void register_stubs();
void register_autocast();

// Counts a fallback and applies the user's policy, which may throw. Defined with the bindings.
void report_fallback(const std::string& op);

}  // namespace openreg
