#pragma once

#include <openreg/device.h>

#include <array>

namespace openreg {

// One struct, so that a launch pays for one thread-local lookup.
struct ThreadState {
  c10::DeviceIndex device = 0;
  // A reference kernel is running, and CPU allocations come from the current device.
  bool lending = false;
  std::array<uint8_t, kMaxDevices> stream_ids{};
};

extern constinit thread_local ThreadState thread_state;

}  // namespace openreg
