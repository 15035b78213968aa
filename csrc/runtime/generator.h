#pragma once

#include <ATen/core/Generator.h>

namespace openreg {

// Neither initialises the device, so seeding is safe before a fork.
const at::Generator& default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);

struct GeneratorState {
  uint64_t seed;
  uint64_t offset;
};

// Returns the state for one random op, and moves on. Without `generator`, it is the device's own.
GeneratorState advance(const std::optional<at::Generator>& generator, c10::Device device);

}  // namespace openreg
