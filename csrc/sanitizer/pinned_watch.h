// Keeps the host away from pinned memory that a GPU would still be copying.
//
// CPU ops are checked as they start, by their exact bytes. Any other code, such as NumPy's, faults
// on the pages that a copy covers, which stay locked until the host has waited for it.
#pragma once

#include "findings.h"

// All need the ordering's lock, which is why they take it.
namespace openreg::pinned_watch {

// The copies that hold `bytes`, if there are any.
const Accesses* copies_around(const Footprint& bytes, const LockedOrdering&);

// `block` is the range of a pinned storage.
void add_copy(Range block, const Access& copy, const LockedOrdering&);

// A launch opens the block at `address` for as long as it runs.
void open(uintptr_t address, const LockedOrdering&);
void close(uintptr_t address, const LockedOrdering&);

void drop_finished(const LockedOrdering&);
void forget(Range range, const LockedOrdering&);

// CPU ops inside a launch are the device's.
inline thread_local int launch_depth = 0;

}  // namespace openreg::pinned_watch
