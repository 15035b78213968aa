#pragma once

#include <openreg/driver.h>

namespace openreg {

// Checks a driver's table, and returns a copy with stand-ins for the optional groups it lacks.
OpenregDriver complete_driver(const OpenregDriver& given);

}  // namespace openreg
