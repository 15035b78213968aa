#include "kernel_mode.h"

#include <c10/util/ThreadLocalDebugInfo.h>

#include <atomic>

namespace openreg {
namespace {

constexpr std::string_view kKeyName = "openreg kernel mode";
constexpr c10::DebugInfoKind kKey(&kKeyName);

KernelMode default_mode = KernelMode::All;

// Spares every launch the thread-local lookup while there is no override anywhere.
std::atomic<int> live_overrides = 0;

struct Override final : c10::DebugInfoBase {
  explicit Override(KernelMode mode) : mode(mode) { ++live_overrides; }
  ~Override() override { --live_overrides; }
  const KernelMode mode;
};

}  // namespace

KernelMode kernel_mode() {
  if (C10_LIKELY(live_overrides.load(std::memory_order_relaxed) == 0)) return default_mode;
  const auto* innermost = static_cast<Override*>(c10::ThreadLocalDebugInfo::get(kKey));
  return innermost ? innermost->mode : default_mode;
}

void set_default_kernel_mode(KernelMode mode) {
  default_mode = mode;
}

void push_kernel_mode(KernelMode mode) {
  c10::ThreadLocalDebugInfo::_push(kKey, std::make_shared<Override>(mode));
}

void pop_kernel_mode() {
  c10::ThreadLocalDebugInfo::_pop(kKey);
}

}  // namespace openreg
