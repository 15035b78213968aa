// Tools that watch launches, memory and waits. With none, each of those pays one branch.
#pragma once

#include <openreg/launch.h>

#include <atomic>

#include "block_cache.h"
#include "ordering.h"

namespace openreg {

// What the program waits for.
enum class Wait : uint8_t { Stream, Event, Device, Query };

// A hook may throw, to refuse what is about to happen, unless it is noexcept.
class Observer {
 public:
  virtual ~Observer() = default;

  // Asked before any begin(). If one says yes, the launch is Kind::Captured and none is told of it.
  virtual bool captures(const Launch&) { return false; }
  virtual void begin(const Launch&) {}
  // Follows every begin() that returned, also when the kernel has thrown.
  virtual void end(const Launch&) noexcept {}
  // Throws what was found where nothing could be thrown. Follows each launch and each wait.
  virtual void raise_findings() {}

  // Device memory only.
  virtual void allocating(c10::DeviceIndex, size_t /*bytes*/) {}
  virtual void allocated(c10::Stream, void* /*block*/, size_t /*bytes*/, size_t /*spare*/) {}
  virtual void freeing() noexcept {}
  // Device and pinned memory. Runs under the cache's lock, so it must not take the GIL.
  virtual void cache_changed(const CacheEvent&) noexcept {}

  // `work` is all that the stream or the host waits for.
  virtual void stream_waited(c10::Stream, const Clock& /*work*/) {}
  virtual void host_waiting(Wait, const Clock& /*work*/) {}
  virtual void host_waited() {}
};

// An observer must outlive the process's last launch, also after it is removed.
void add_observer(Observer& observer);
void remove_observer(Observer& observer);

// Null if there are none. A list never changes and is never freed, so a launch needs no lock.
extern std::atomic<const std::vector<Observer*>*> observers;

inline bool is_observed() {
  return C10_UNLIKELY(observers.load(std::memory_order_relaxed));
}

template <class Hook, class... Args>
void notify(Hook hook, const Args&... args) {
  const std::vector<Observer*>* all = observers.load(std::memory_order_acquire);
  if (C10_LIKELY(!all)) return;
  for (Observer* observer : *all) (observer->*hook)(args...);
}

// While the sanitizer is on, blocks are followed by this many spare bytes, and every copy is
// complete when its launch ends, so that pinned memory can be locked against the host.
constexpr size_t kGuardBytes = 64;
inline std::atomic<bool> is_sanitizing = false;

}  // namespace openreg
