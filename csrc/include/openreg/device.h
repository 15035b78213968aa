// The loaded driver, the runtime's life cycle, and each thread's current device and stream.
#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>
#include <openreg/driver.h>

#include <optional>
#include <string>

namespace openreg {

constexpr c10::DeviceType kDeviceType = c10::DeviceType::PrivateUse1;
constexpr int kMaxDevices = 32;

void load_driver(const std::string& path);

// Optional streams, events and pinned memory are filled in, so callers never test for them.
OPENREG_API const OpenregDriver& driver();

// Throws the driver's own description of any status but success.
OPENREG_API void check(OpenregStatus status);

// Set if the driver maps device memory into the host's address space.
OPENREG_API std::optional<ptrdiff_t> host_offset();

// Marks the first real use of the device. Throws in a process that was forked after it.
OPENREG_API void initialize();
bool is_initialized();
bool is_in_bad_fork();

OPENREG_API c10::DeviceIndex device_count();
OPENREG_API c10::DeviceIndex current_device();

// Resolves -1 to the current device, and throws for a device that does not exist.
OPENREG_API c10::DeviceIndex checked_device(int64_t index);

OpenregDeviceInfo device_info(c10::DeviceIndex index);

OPENREG_API c10::Stream current_stream(c10::DeviceIndex index = -1);

// The driver's handle, for queueing work. Null if the driver has no streams.
OPENREG_API OpenregStream native_stream(c10::Stream stream);

// Both release the GIL if they have to wait. They are for the runtime's and kernels' own needs, so
// the sanitizer does not count them as ordering.
OPENREG_API void synchronize(c10::Stream stream);
OPENREG_API void synchronize_device(c10::DeviceIndex index);

}  // namespace openreg
