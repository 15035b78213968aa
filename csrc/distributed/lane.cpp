#include "lane.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "../runtime/gil.h"

namespace openreg::distributed {

struct Lane::State {
  std::mutex mutex;
  std::condition_variable has_news;
  std::deque<std::function<void()>> tasks;
  Pending unfinished;
  bool started = false;
  bool closed = false;
};

namespace {

thread_local const Lane::State* current_lane = nullptr;
Pending unfinished_anywhere;

void serve(const std::shared_ptr<Lane::State>& lane) {
  current_lane = lane.get();
  for (;;) {
    std::function<void()> task;
    {
      std::unique_lock lock(lane->mutex);
      lane->has_news.wait(lock, [&] { return lane->closed || !lane->tasks.empty(); });
      if (lane->tasks.empty()) return;
      task.swap(lane->tasks.front());
      lane->tasks.pop_front();
    }
    task();
    task = nullptr;  // dropping a tensor can take the GIL
    lane->unfinished.remove();
    unfinished_anywhere.remove();
  }
}

}  // namespace

void Pending::remove() {
  if (--count_ == 0) count_.notify_all();
}

void Pending::wait_for_none() const {
  if (count_ == 0) return;
  without_gil([&] {
    while (const int left = count_) count_.wait(left);
  });
}

Lane::Lane() : state_(std::make_shared<State>()) {}

Lane::~Lane() {
  const std::lock_guard lock(state_->mutex);
  state_->closed = true;
  state_->has_news.notify_one();
}

void Lane::push(std::function<void()> task) {
  {
    const std::lock_guard lock(state_->mutex);
    if (!state_->started) std::thread(serve, state_).detach();
    state_->started = true;
    state_->unfinished.add();
    unfinished_anywhere.add();
    state_->tasks.push_back(std::move(task));
  }
  state_->has_news.notify_one();
}

void Lane::drain() {
  if (!is_current()) state_->unfinished.wait_for_none();
}

bool Lane::is_current() const {
  return current_lane == state_.get();
}

bool Lane::is_any_current() {
  return current_lane;
}

void Lane::drain_all() {
  unfinished_anywhere.wait_for_none();
}

}  // namespace openreg::distributed
