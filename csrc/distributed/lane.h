// A thread that runs tasks in order. It starts with the first, and outlives its Lane until the
// last.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

namespace openreg::distributed {

// A count of things under way.
class Pending {
 public:
  void add() { ++count_; }
  void remove();
  void wait_for_none() const;

 private:
  std::atomic<int> count_ = 0;
};

class Lane {
 public:
  Lane();
  Lane(const Lane&) = delete;
  ~Lane();

  // `task` must not throw.
  void push(std::function<void()> task);
  // Waits for the tasks so far, unless one of them is the caller.
  void drain();
  bool is_current() const;

  static bool is_any_current();
  // Returns once no lane has a task left, or anything that a task held.
  static void drain_all();

  struct State;

 private:
  const std::shared_ptr<State> state_;
};

}  // namespace openreg::distributed
