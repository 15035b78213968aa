// Simulated streams: in-order queues, each with a worker thread once it has had work.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

namespace simulator {

// A point in a queue. It becomes ready, with the time, when the work before it is done.
using Marker = std::shared_future<std::chrono::steady_clock::time_point>;

bool reached(const Marker& marker);

// Never destroyed, so that a process can exit with work in flight.
class Queue {
 public:
  void push(std::function<void()> task);
  Marker mark();
  // Agrees with the markers: true once the last is ready, and not before.
  bool idle() { return pending_.load(std::memory_order_acquire) == 0 || has_just_finished(); }

 private:
  using Promise = std::promise<std::chrono::steady_clock::time_point>;
  struct Task {
    std::function<void()> run;
    std::vector<Promise> markers;
  };

  bool has_just_finished();
  [[noreturn]] void work();

  std::mutex mutex_;
  std::condition_variable has_tasks_;
  std::deque<Task> tasks_;
  std::atomic<size_t> pending_ = 0;
  bool started_ = false;
};

}  // namespace simulator
