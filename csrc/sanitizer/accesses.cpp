#include "accesses.h"

#include <ranges>

namespace openreg {
namespace {

// Past this many separate regions of one block with no wait by the host, the oldest are forgotten.
constexpr size_t kMaxAccesses = 1024;

const Access* find_conflict(const std::vector<Access>& all, const Footprint& bytes, bool written,
                            auto is_ordered) {
  for (const Access& earlier : all | std::views::reverse) {
    if ((written || earlier.written) && !is_ordered(earlier) && bytes.overlaps(earlier.bytes)) {
      return &earlier;
    }
  }
  return nullptr;
}

}  // namespace

const Access* Accesses::find_race(const Access& access, const Ordering& ordering) const {
  return find_conflict(all_, access.bytes, access.written, [&](const Access& earlier) {
    return ordering.follows(access.moment, earlier.moment);
  });
}

const Access* Accesses::find_race(const Footprint& bytes, bool written,
                                  const Ordering& ordering) const {
  return find_conflict(all_, bytes, written, [&](const Access& earlier) {
    return ordering.host_follows(earlier.moment);
  });
}

void Accesses::add(const Access& access, const Ordering& ordering) {
  std::erase_if(all_, [&](const Access& earlier) {
    return ordering.host_follows(earlier.moment) ||
           ((access.written || !earlier.written) && access.bytes.covers(earlier.bytes) &&
            ordering.follows(access.moment, earlier.moment));
  });
  for (Access& earlier : all_ | std::views::reverse) {
    if (earlier.moment == access.moment && earlier.written == access.written &&
        earlier.site == access.site && earlier.bytes.try_extend(access.bytes)) {
      return;
    }
  }
  if (all_.size() >= kMaxAccesses) all_.erase(all_.begin(), all_.begin() + kMaxAccesses / 8);
  all_.push_back(access);
}

void Accesses::add_those_in(const Accesses& other, Range range) {
  for (const Access& access : other.all_) {
    if (access.bytes.span().overlaps(range)) all_.push_back(access);
  }
}

void Accesses::drop_finished(const Ordering& ordering) {
  std::erase_if(all_, [&](const Access& access) { return ordering.host_follows(access.moment); });
}

}  // namespace openreg
