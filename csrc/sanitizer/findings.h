// What the sanitizer reports. openreg_sdk/sanitizer.py puts it into words.
#pragma once

#include "accesses.h"

namespace openreg {

struct Finding {
  enum class Kind { Race, Reuse, HostRace, Overrun };

  struct Side {
    Site site;
    std::optional<c10::Stream> stream;  // unset for the host
    bool written = false;
  };
  static Side side(const Use& use, const Ordering& ordering) {
    return {use.site, ordering.stream_of(use.moment), use.written};
  }

  Kind kind;
  Side earlier;
  Side later;
  size_t block_bytes = 0;
};

[[noreturn]] void raise(const Finding& finding);

// For where nothing can be thrown: the finding is raised by the next launch or wait. Until then it
// is the only one, though a later one can name a line that it lacks.
void defer(const Finding& finding);
void raise_deferred();

// Has Python's main thread raise it as soon as it can, if no launch or wait comes first.
void raise_deferred_soon();

}  // namespace openreg
