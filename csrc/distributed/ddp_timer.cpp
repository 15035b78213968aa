// DDP warns on a device that has no timer for its statistics. This one reads the host's clock,
// since waiting for events would order the program's streams and hide races from the sanitizer.
#include <openreg/device.h>

#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

namespace c10d {
namespace {

struct HostTimer final : Timer {
  explicit HostTimer(c10::Device) {}

  std::optional<int64_t> measureDifference(Event start, Event end) override {
    const std::optional<int64_t> from = getTimestamp(start), to = getTimestamp(end);
    if (!from || !to || *to < *from) return std::nullopt;
    return *to - *from;
  }
};

C10_REGISTER_TYPED_CLASS(TimerRegistry, openreg::kDeviceType, HostTimer)

}  // namespace
}  // namespace c10d
