// The reads and writes of one block that later work may still race with.
#pragma once

#include "../python/user_frames.h"
#include "../runtime/ordering.h"
#include "footprint.h"

namespace openreg {

// An op of the user's program.
struct Site {
  const std::string* op = nullptr;
  UserLine line;

  bool operator==(const Site&) const = default;
};

struct Use {
  Site site;
  Moment moment;
  bool written;
};

struct Access : Use {
  Footprint bytes;
};

class Accesses {
 public:
  // The latest access that `access` races with.
  const Access* find_race(const Access& access, const Ordering& ordering) const;
  // The same for the host.
  const Access* find_race(const Footprint& bytes, bool written, const Ordering& ordering) const;

  // Drops whatever `access` can stand for in any later race, so that a loop adds nothing.
  void add(const Access& access, const Ordering& ordering);
  void add_those_in(const Accesses& other, Range range);
  void drop_finished(const Ordering& ordering);

  const std::vector<Access>& all() const { return all_; }
  void clear() { all_.clear(); }

 private:
  std::vector<Access> all_;
};

}  // namespace openreg
