#pragma once

namespace openreg {

// Work from before a change counts as ordered before all that follows it.
void set_sanitizing(bool is_on);

}  // namespace openreg
