#include "streams.h"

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
  std::array<std::atomic<uint32_t>, 2> next_in_pool{};
};

std::array<DeviceStreams, kMaxDevices> devices;
std::mutex creation_mutex;

c10::Stream make_stream(c10::DeviceIndex index, c10::StreamId id) {
  return c10::Stream(c10::Stream::UNSAFE, c10::Device(kDeviceType, index), id);
}

std::atomic<OpenregStream>& handle_of(c10::Stream stream) {
  return devices[stream.device_index()].handles[stream.id()];
}

bool is_ready(OpenregStatus status) {
  if (status == OPENREG_SUCCESS) return true;
  if (status != OPENREG_NOT_READY) check(status);
  return false;
}

}  // namespace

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

void synchronize(c10::Stream stream) {
  if (is_idle(stream)) return;
  without_gil([&] { check(driver().stream_synchronize(handle_of(stream))); });
}

void synchronize_device(c10::DeviceIndex index) {
  initialize();
  index = checked_device(index);
  without_gil([&] { check(driver().synchronize(index)); });
}

void sleep_on(c10::Stream stream, int64_t nanoseconds) {
  const auto sleep = [](void* duration) {
    std::this_thread::sleep_for(std::chrono::nanoseconds(reinterpret_cast<intptr_t>(duration)));
  };
  check(
      driver().stream_callback(native_stream(stream), sleep, reinterpret_cast<void*>(nanoseconds)));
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
  if (!query()) without_gil([&] { check(driver().event_synchronize(handle_)); });
}

double Event::milliseconds_until(const Event& end) const {
  TORCH_CHECK(query() && end.query(),
              "Both events must be completed before calculating elapsed time.");
  double milliseconds = 0;
  check(driver().event_elapsed(handle_, end.handle_, &milliseconds));
  return milliseconds;
}

}  // namespace openreg
