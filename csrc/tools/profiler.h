#pragma once

namespace openreg {

// Gives torch.profiler the device's kernels, copies and memory, as a Kineto plugin.
void register_profiler();

}  // namespace openreg
