// The CPU allocator of a process with reference kernels. While one runs, it lends out device
// memory at its host address, so that the kernel's results need no copy. Otherwise it passes
// through to the allocator that it replaced.
#pragma once

#include <c10/core/StorageImpl.h>

namespace openreg {

void install_lending_allocator();

// Moves the memory of `host` into `device_storage`, which may be `host` itself. Returns false, and
// changes nothing, if that memory was not lent.
bool reclaim(c10::StorageImpl& host, c10::StorageImpl& device_storage, c10::DeviceIndex device);

}  // namespace openreg
