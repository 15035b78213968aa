// What is known about each range of device addresses, across frees and reuse.
#pragma once

#include <map>

#include "accesses.h"

namespace openreg {

struct Shadow {
  uintptr_t end;
  Accesses accesses;
  // Each stream's last use of these addresses, by tensors that have since been freed.
  c10::SmallVector<Use, 1> before_free;

  Use* find_reuse(Moment moment, const Ordering& ordering);
  void add_before_free(const Use& use);
};

class ShadowMemory {
 public:
  // A shadow that holds all of `block`.
  Shadow& around(Range block);
  // A shadow of just `block`, with what was known about its addresses.
  Shadow& claim(Range block);

  // The allocator will not reuse the block before `awaited` has finished.
  void free(Range block, const Clock& awaited, const Ordering& ordering);
  void forget(Range segment);
  void clear() { shadows_.clear(); }

 private:
  void split_at(uintptr_t address);

  std::map<uintptr_t, Shadow> shadows_;
};

}  // namespace openreg
