#pragma once

#include "../runtime/block_cache.h"

namespace openreg {

// Puts this runtime behind torch.accelerator.Graph. The device must have its name by then.
void register_graphs();

// An id for graphs to share a pool by.
PoolId new_pool_id();

// Tells Python's side when a capture begins and ends. Defined with the bindings.
void report_capture(bool has_begun);

}  // namespace openreg
