#pragma once

#include <ATen/core/Generator.h>

namespace openreg {

// Neither initialises the device, so seeding is safe before a fork.
const at::Generator& default_generator(c10::DeviceIndex device);
at::Generator new_generator(c10::DeviceIndex device);

}  // namespace openreg
