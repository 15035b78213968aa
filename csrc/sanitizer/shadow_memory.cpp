#include "shadow_memory.h"

namespace openreg {

Use* Shadow::find_reuse(Moment moment, const Ordering& ordering) {
  for (Use& use : before_free) {
    if (!ordering.follows(moment, use.moment)) return &use;
  }
  return nullptr;
}

void Shadow::add_before_free(const Use& use) {
  for (Use& known : before_free) {
    if (known.moment.stream != use.moment.stream) continue;
    if (known.moment.epoch <= use.moment.epoch) known = use;
    return;
  }
  before_free.push_back(use);
}

Shadow& ShadowMemory::around(Range block) {
  const auto next = shadows_.upper_bound(block.start);
  if (next != shadows_.begin() && std::prev(next)->second.end >= block.end) {
    return std::prev(next)->second;
  }
  return claim(block);
}

Shadow& ShadowMemory::claim(Range block) {
  const auto same = shadows_.find(block.start);
  if (same != shadows_.end() && same->second.end == block.end) return same->second;

  split_at(block.start);
  split_at(block.end);
  Shadow merged{block.end};
  auto piece = shadows_.lower_bound(block.start);
  for (; piece != shadows_.end() && piece->first < block.end; piece = shadows_.erase(piece)) {
    merged.accesses.add_those_in(piece->second.accesses, block);
    for (const Use& use : piece->second.before_free) merged.add_before_free(use);
  }
  return shadows_.emplace_hint(piece, block.start, std::move(merged))->second;
}

void ShadowMemory::split_at(uintptr_t address) {
  const auto next = shadows_.lower_bound(address);
  if (next == shadows_.begin()) return;
  Shadow& first = std::prev(next)->second;
  if (first.end <= address) return;
  Shadow second{std::exchange(first.end, address), {}, first.before_free};
  second.accesses.add_those_in(first.accesses, {address, second.end});
  shadows_.emplace_hint(next, address, std::move(second));
}

void ShadowMemory::free(Range block, const Clock& awaited, const Ordering& ordering) {
  Shadow& shadow = claim(block);
  for (const Access& access : shadow.accesses.all()) shadow.add_before_free(access);
  shadow.accesses.clear();
  auto& uses = shadow.before_free;
  const auto finished = std::ranges::remove_if(uses, [&](const Use& use) {
    return ordering.host_follows(use.moment) || awaited.includes(use.moment);
  });
  uses.erase(finished.begin(), finished.end());
}

void ShadowMemory::forget(Range segment) {
  shadows_.erase(shadows_.lower_bound(segment.start), shadows_.lower_bound(segment.end));
}

}  // namespace openreg
