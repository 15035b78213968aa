#include <unistd.h>

#include "allocator.h"

namespace openreg {
namespace {

// The host is ordered on no stream, so one pool serves, and every copy records its stream.
constexpr c10::DeviceIndex kHost = 0;

// Blocks are whole pages, so that the sanitizer can lock each against the host.
BlockCache& pinned_cache() {
  static auto* cache = new BlockCache(
      {[](int, size_t bytes, void** pointer) { return driver().pinned_alloc(bytes, pointer); },
       [](int, void* pointer) { return driver().pinned_free(pointer); }},
      c10::kCPU, 1, getpagesize());
  return *cache;
}

void free_pinned(void* block) {
  if (block && !is_in_bad_fork()) pinned_cache().free(block);
}

class PinnedAllocator final : public at::HostAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    initialize();
    void* block = bytes ? pinned_cache().allocate(kHost, 0, bytes) : nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, block || !bytes, "Out of pinned memory. Tried to allocate ",
                     c10::CachingAllocator::format_size(bytes), ".");
    return {block, block, free_pinned, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_pinned; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool record_event(void*, void* block, c10::Stream stream) override {
    return pinned_cache().record_stream(block, stream);
  }

  void empty_cache() override {
    if (is_initialized()) pinned_cache().flush(kHost);
  }

  at::HostStats get_stats() override {
    const auto cache = pinned_cache().stats(kHost);
    at::HostStats stats;
    stats.active_requests = cache.active[0];
    stats.active_bytes = cache.active_bytes[0];
    stats.allocations = cache.segment[0];
    stats.allocated_bytes = cache.reserved_bytes[0];
    return stats;
  }

  void reset_accumulated_stats() override { pinned_cache().reset_accumulated_stats(kHost); }
  void reset_peak_stats() override { pinned_cache().reset_peak_stats(kHost); }
};

}  // namespace

at::HostAllocator* pinned_allocator() {
  static auto* allocator = new PinnedAllocator;
  return allocator;
}

bool owns_pinned_block(const c10::Storage& storage) {
  return storage && storage.data_ptr().get_deleter() == free_pinned;
}

bool is_pinned(const void* pointer) {
  return is_initialized() && pinned_cache().device_of(pointer).has_value();
}

}  // namespace openreg
