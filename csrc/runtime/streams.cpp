#include "streams.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <thread>

#include "gil.h"
#include "thread_state.h"

namespace openreg {
namespace {

struct DeviceStreams {
  // Created on first use. Until then a stream has had no work.
  std::array<std::atomic<OpenregStream>, kStreamsPerDevice> handles{};
  // The first error of each stream's tasks that nobody has been told of.
  std::array<std::atomic<std::string*>, kStreamsPerDevice> failures{};
  std::array<std::atomic<uint32_t>, 2> next_in_pool{};
};

std::array<DeviceStreams, kMaxDevices> devices;
std::mutex creation_mutex;

std::atomic<OpenregStream>& handle_of(c10::Stream stream) {
  return devices[stream.device_index()].handles[stream.id()];
}

bool is_ready(OpenregStatus status) {
  if (status == OPENREG_SUCCESS) return true;
  if (status != OPENREG_NOT_READY) check(status);
  return false;
}

std::atomic<std::string*>& failure_of(c10::Stream stream) {
  return devices[stream.device_index()].failures[stream.id()];
}

// A driver's wait cannot be interrupted, so the thread that gets Ctrl-C polls. Each pause is a
// small share of the time so far.
void poll(c10::function_ref<bool()> is_done) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  while (!is_done()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited < 1ms) {
      std::this_thread::yield();
      continue;
    }
    std::this_thread::sleep_for(std::min<std::chrono::nanoseconds>(waited / 64, 10ms));
    if (waited > 50ms) check_signals();
  }
}

[[gnu::cold]] void wait_for_work_so_far(c10::Stream stream) {
  Event end(stream.device_index());
  end.record(stream);
  end.synchronize();
}

}  // namespace

c10::Stream make_stream(c10::DeviceIndex index, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kDeviceType, index), id);
}

void check_stream(c10::Stream stream) {
  TORCH_CHECK(stream.device_type() == kDeviceType && stream.device_index() >= 0 &&
                  stream.device_index() < device_count() && stream.id() >= 0 &&
                  stream.id() < kStreamsPerDevice,
              "Expected a stream of ", c10::get_privateuse1_backend(), ", but got ", stream,
              ". Create one with torch.Stream(device).");
}

c10::Stream current_stream(c10::DeviceIndex index) {
  index = checked_device(index);
  return make_stream(index, thread_state.stream_ids[index]);
}

void set_current_stream(c10::Stream stream) {
  check_stream(stream);
  thread_state.stream_ids[stream.device_index()] = static_cast<uint8_t>(stream.id());
}

c10::Stream stream_from_pool(c10::DeviceIndex index, bool high_priority) {
  index = checked_device(index);
  const uint32_t turn = devices[index].next_in_pool[high_priority]++ % kStreamsPerPool;
  return make_stream(index, 1 + high_priority * kStreamsPerPool + turn);
}

bool is_high_priority(c10::Stream stream) {
  return stream.id() > kStreamsPerPool;
}

OpenregStream native_stream(c10::Stream stream) {
  initialize();
  check_stream(stream);
  auto& handle = handle_of(stream);
  if (!handle) {
    const std::lock_guard lock(creation_mutex);
    OpenregStream created = handle;
    if (!created) {
      check(driver().stream_create(stream.device_index(), is_high_priority(stream), &created));
    }
    handle = created;
  }
  return handle;
}

bool is_idle(c10::Stream stream) {
  initialize();
  OpenregStream handle = handle_of(stream).load(std::memory_order_acquire);
  return !handle || is_ready(driver().stream_query(handle));
}

bool is_device_idle(c10::DeviceIndex index) {
  for (c10::StreamId id = 0; id < kStreamsPerDevice; ++id) {
    if (!is_idle(make_stream(index, id))) return false;
  }
  return true;
}

void synchronize(c10::Stream stream) {
  if (!is_idle(stream)) wait_for_work_so_far(stream);
  if (C10_UNLIKELY(failure_of(stream).load(std::memory_order_relaxed))) raise_failure(stream);
}

void synchronize_device(c10::DeviceIndex index) {
  initialize();
  index = checked_device(index);
  for (c10::StreamId id = 0; id < kStreamsPerDevice; ++id) synchronize(make_stream(index, id));
  without_gil([&] { check(driver().synchronize(index)); });
}

void enqueue(c10::Stream stream, std::function<void()> task) {
  using Job = std::pair<c10::Stream, std::function<void()>>;
  const auto run = [](void* argument) {
    const std::unique_ptr<Job> job(static_cast<Job*>(argument));
    try {
      job->second();
    } catch (const std::exception& error) {
      auto* message = new std::string(error.what());
      std::string* none = nullptr;
      if (!failure_of(job->first).compare_exchange_strong(none, message)) delete message;
    }
  };
  const OpenregStream handle = native_stream(stream);
  check(driver().stream_callback(handle, run, new Job(stream, std::move(task))));
}

void raise_failure(c10::Stream stream) {
  const std::unique_ptr<std::string> message(failure_of(stream).exchange(nullptr));
  TORCH_CHECK(!message, "Earlier work on stream ", stream.id(), " of ", stream.device(),
              " failed: ", *message);
}

Event::Event(c10::DeviceIndex device) {
  initialize();
  check(driver().event_create(device, &handle_));
}

Event::~Event() {
  if (!is_in_bad_fork()) driver().event_destroy(handle_);
}

void Event::record(c10::Stream stream) {
  check(driver().event_record(handle_, native_stream(stream)));
}

void Event::block(c10::Stream stream) const {
  check(driver().stream_wait_event(native_stream(stream), handle_));
}

bool Event::query() const {
  initialize();
  return is_ready(driver().event_query(handle_));
}

void Event::synchronize() const {
  if (query()) return;
  without_gil([&] {
    if (gettid() == getpid()) poll([&] { return query(); });
    check(driver().event_synchronize(handle_));
  });
}

double Event::milliseconds_until(const Event& end) const {
  TORCH_CHECK(query() && end.query(),
              "Both events must be completed before calculating elapsed time.");
  double milliseconds = 0;
  check(driver().event_elapsed(handle_, end.handle_, &milliseconds));
  return milliseconds;
}

}  // namespace openreg
