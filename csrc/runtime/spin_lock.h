#pragma once

#include <atomic>
#include <thread>

namespace openreg {

// For sections of a few dozen instructions that every op runs: one atomic operation, where
// std::mutex takes two.
class SpinLock {
 public:
  void lock() {
    while (held_.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace openreg
