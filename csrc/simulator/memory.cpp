#include "memory.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstdint>
#include <system_error>

namespace simulator {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;
constexpr int kReserveOnly = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

size_t whole_pages(size_t bytes) {
  return (bytes + kHugePage - 1) / kHugePage * kHugePage;
}

}  // namespace

// The ranges are wider than the devices, so that gaps between allocations cost no capacity.
Memory::Memory(int device_count, size_t capacity)
    : capacity_(capacity),
      span_(whole_pages(capacity) * device_count * 3 + 64 * kHugePage),
      used_(device_count) {
  void* reserved = mmap(nullptr, 2 * span_ + kHugePage, PROT_NONE, kReserveOnly, -1, 0);
  if (reserved == MAP_FAILED) throw std::system_error(errno, std::generic_category());
  base_ = search_from_ =
      reinterpret_cast<char*>(whole_pages(reinterpret_cast<uintptr_t>(reserved)));
}

void* Memory::allocate(int device, size_t bytes) {
  const std::lock_guard lock(mutex_);
  if (bytes > capacity_ - used_[device]) return nullptr;
  const size_t length = whole_pages(bytes);

  char* start = search_from_;
  bool packed = true;
  for (auto next = allocations_.lower_bound(start); next != allocations_.end(); ++next) {
    if (start + length <= next->first) break;
    packed = packed && start == next->first;
    start = next->first + whole_pages(next->second);
  }
  if (start + length > base_ + span_) return nullptr;

  char* backing = start + span_;
  // Only `bytes`, so that a small allocation cannot take a whole huge page of the host's memory.
  if (mprotect(backing, bytes, PROT_READ | PROT_WRITE) != 0) return nullptr;
  madvise(backing, length, MADV_HUGEPAGE);
  // As with a GPU, a forked child (a DataLoader's worker) neither sees nor pays for this memory.
  madvise(backing, length, MADV_DONTFORK);

  if (packed) search_from_ = start + length;
  allocations_.emplace(start, bytes);
  used_[device] += bytes;
  return start;
}

void Memory::free(int device, void* pointer) {
  const std::lock_guard lock(mutex_);
  const auto allocation = allocations_.extract(static_cast<char*>(pointer));
  // Mapping over the range returns its pages to the host.
  mmap(allocation.key() + span_, whole_pages(allocation.mapped()), PROT_NONE,
       kReserveOnly | MAP_FIXED, -1, 0);
  used_[device] -= allocation.mapped();
  search_from_ = std::min(search_from_, allocation.key());
}

size_t Memory::used(int device) const {
  const std::lock_guard lock(mutex_);
  return used_[device];
}

}  // namespace simulator
