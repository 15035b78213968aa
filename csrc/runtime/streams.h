// Streams and events. As on CUDA, each device has a default stream and two fixed pools that are
// handed out in turn, so a stream is only an id and is never destroyed.
#pragma once

#include <openreg/device.h>

#include <functional>

namespace openreg {

constexpr int kStreamsPerPool = 32;
constexpr int kStreamsPerDevice = 1 + 2 * kStreamsPerPool;

c10::Stream make_stream(c10::DeviceIndex index, c10::StreamId id);
c10::Stream stream_from_pool(c10::DeviceIndex index, bool high_priority);
bool is_high_priority(c10::Stream stream);
void set_current_stream(c10::Stream stream);

// Throws for a stream of another device type, or one that was made up from an id.
void check_stream(c10::Stream stream);

bool is_idle(c10::Stream stream);
bool is_device_idle(c10::DeviceIndex index);

// Runs `task` on the host, in stream order. If it throws, so does the next wait for the stream.
void enqueue(c10::Stream stream, std::function<void()> task);
void raise_failure(c10::Stream stream);

class Event {
 public:
  explicit Event(c10::DeviceIndex device);
  Event(const Event&) = delete;
  ~Event();

  void record(c10::Stream stream);
  void block(c10::Stream stream) const;
  bool query() const;
  void synchronize() const;
  double milliseconds_until(const Event& end) const;

 private:
  OpenregEvent handle_ = nullptr;
};

}  // namespace openreg
