#include "../runtime/allocator.h"
#include "../runtime/observers.h"
#include "tools.h"

namespace openreg {
namespace {

struct InjectedOom final : Observer {
  void allocating(c10::DeviceIndex device, size_t bytes) override {
    if (bytes < min_bytes || to_skip-- != 0) return;
    device_cache().count_out_of_memory(current_stream(device), bytes);
    out_of_memory(device, bytes);
  }

  std::atomic<int64_t> to_skip = 0;
  std::atomic<size_t> min_bytes = 0;
};

}  // namespace

bool inject_out_of_memory(int64_t skipped, size_t min_bytes) {
  static InjectedOom& observer = *new InjectedOom;
  remove_observer(observer);
  observer.min_bytes = min_bytes;
  const bool has_happened = observer.to_skip.exchange(skipped) < 0;
  if (skipped >= 0) add_observer(observer);
  return has_happened;
}

}  // namespace openreg
