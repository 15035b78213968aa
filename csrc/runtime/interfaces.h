#pragma once

namespace openreg {

// Hands PyTorch the device guard, the hooks and the allocators. This cannot be undone.
void register_interfaces();

}  // namespace openreg
