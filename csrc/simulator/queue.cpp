#include "queue.h"

#include <thread>
#include <utility>

namespace simulator {

bool reached(const Marker& marker) {
  return marker.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

void Queue::push(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (!started_) std::thread(&Queue::work, this).detach();
  started_ = true;
  tasks_.push_back({std::move(task), {}});
  ++pending_;
  has_tasks_.notify_one();
}

Marker Queue::mark() {
  const std::lock_guard lock(mutex_);
  Promise promise;
  Marker marker = promise.get_future().share();
  if (tasks_.empty()) {
    promise.set_value(std::chrono::steady_clock::now());
  } else {
    tasks_.back().markers.push_back(std::move(promise));
  }
  return marker;
}

bool Queue::has_just_finished() {
  const std::lock_guard lock(mutex_);
  return tasks_.empty();
}

void Queue::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    has_tasks_.wait(lock, [&] { return !tasks_.empty(); });
    Task& task = tasks_.front();
    lock.unlock();
    task.run();
    lock.lock();
    for (Promise& marker : task.markers) marker.set_value(std::chrono::steady_clock::now());
    tasks_.pop_front();
    --pending_;
  }
}

}  // namespace simulator
