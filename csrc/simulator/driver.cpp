// The simulator's driver table.
#include <openreg/driver.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <system_error>

#include "memory.h"
#include "queue.h"

struct OpenregStreamImpl {
  int device;
  simulator::Queue queue;
};

struct OpenregEventImpl {
  simulator::Marker latest() {
    const std::lock_guard lock(mutex);
    return marker;
  }

  std::mutex mutex;
  simulator::Marker marker;
};

namespace simulator {
namespace {

struct Machine {
  Machine(int device_count, size_t capacity)
      : device_count(device_count), memory(device_count, capacity) {}

  const int device_count;
  Memory memory;
  std::mutex streams_mutex;
  std::vector<OpenregStream> streams;
};

constexpr size_t kLargestDirectCopy = 1 << 20;

Machine* machine = nullptr;

OpenregStatus device_count(int* count) {
  *count = machine->device_count;
  return OPENREG_SUCCESS;
}

OpenregStatus device_info(int device, OpenregDeviceInfo* info) {
  std::snprintf(info->name, sizeof(info->name), "openreg simulator");
  info->total_memory = machine->memory.capacity();
  info->free_memory = info->total_memory - machine->memory.used(device);
  return OPENREG_SUCCESS;
}

OpenregStatus device_alloc(int device, size_t bytes, void** pointer) {
  *pointer = machine->memory.allocate(device, bytes);
  return *pointer ? OPENREG_SUCCESS : OPENREG_OUT_OF_MEMORY;
}

OpenregStatus device_free(int device, void* pointer) {
  machine->memory.free(device, pointer);
  return OPENREG_SUCCESS;
}

OpenregStatus copy(int, void* to, const void* from, size_t bytes, OpenregCopyKind kind,
                   OpenregStream stream) {
  const ptrdiff_t offset = machine->memory.host_offset();
  if (kind != OPENREG_DEVICE_TO_HOST) to = static_cast<char*>(to) + offset;
  if (kind != OPENREG_HOST_TO_DEVICE) from = static_cast<const char*>(from) + offset;
  const auto move = [=] { std::memmove(to, from, bytes); };
  // Waking the worker would take longer than a small copy does.
  const bool is_queued = stream && (bytes > kLargestDirectCopy || !stream->queue.idle());
  is_queued ? stream->queue.push(move) : move();
  return OPENREG_SUCCESS;
}

OpenregStatus synchronize(int device) {
  std::vector<Marker> markers;
  {
    const std::lock_guard lock(machine->streams_mutex);
    for (OpenregStream stream : machine->streams) {
      if (stream->device != device || stream->queue.idle()) continue;
      markers.push_back(stream->queue.mark());
    }
  }
  for (const Marker& marker : markers) marker.wait();
  return OPENREG_SUCCESS;
}

const char* last_error() {
  return "the simulator reports no errors";
}

OpenregStatus stream_create(int device, int, OpenregStream* stream) {
  const std::lock_guard lock(machine->streams_mutex);
  *stream = machine->streams.emplace_back(new OpenregStreamImpl{device, {}});
  return OPENREG_SUCCESS;
}

OpenregStatus stream_query(OpenregStream stream) {
  return stream->queue.idle() ? OPENREG_SUCCESS : OPENREG_NOT_READY;
}

OpenregStatus stream_wait_event(OpenregStream stream, OpenregEvent event) {
  const Marker marker = event->latest();
  if (!reached(marker)) stream->queue.push([marker] { marker.wait(); });
  return OPENREG_SUCCESS;
}

OpenregStatus stream_callback(OpenregStream stream, void (*callback)(void*), void* argument) {
  stream->queue.push([=] { callback(argument); });
  return OPENREG_SUCCESS;
}

OpenregStatus event_create(int, OpenregEvent* event) {
  *event = new OpenregEventImpl;
  return OPENREG_SUCCESS;
}

OpenregStatus event_destroy(OpenregEvent event) {
  delete event;
  return OPENREG_SUCCESS;
}

OpenregStatus event_record(OpenregEvent event, OpenregStream stream) {
  const std::lock_guard lock(event->mutex);
  event->marker = stream->queue.mark();
  return OPENREG_SUCCESS;
}

OpenregStatus event_query(OpenregEvent event) {
  return reached(event->latest()) ? OPENREG_SUCCESS : OPENREG_NOT_READY;
}

OpenregStatus event_synchronize(OpenregEvent event) {
  event->latest().wait();
  return OPENREG_SUCCESS;
}

OpenregStatus event_elapsed(OpenregEvent start, OpenregEvent end, double* milliseconds) {
  const auto elapsed = end->latest().get() - start->latest().get();
  *milliseconds = std::chrono::duration<double, std::milli>(elapsed).count();
  return OPENREG_SUCCESS;
}

OpenregStatus host_offset(ptrdiff_t* offset) {
  *offset = machine->memory.host_offset();
  return OPENREG_SUCCESS;
}

// Any host memory serves as pinned memory here, so that group is left to the runtime.
constexpr OpenregDriver kDriver = {
    .version = OPENREG_DRIVER_VERSION,
    .size = sizeof(OpenregDriver),
    .device_count = device_count,
    .device_info = device_info,
    .alloc = device_alloc,
    .free = device_free,
    .copy = copy,
    .synchronize = synchronize,
    .last_error = last_error,
    .stream_create = stream_create,
    .stream_query = stream_query,
    .stream_wait_event = stream_wait_event,
    .stream_callback = stream_callback,
    .event_create = event_create,
    .event_destroy = event_destroy,
    .event_record = event_record,
    .event_query = event_query,
    .event_synchronize = event_synchronize,
    .event_elapsed = event_elapsed,
    .pinned_alloc = nullptr,
    .pinned_free = nullptr,
    .host_offset = host_offset,
};

}  // namespace
}  // namespace simulator

// Sizes the machine. Call it at most once, before openreg_driver(). Returns 0 or an errno value.
extern "C" OPENREG_API int openreg_simulator_configure(int device_count, size_t capacity) {
  try {
    simulator::machine = new simulator::Machine(device_count, capacity);
    return 0;
  } catch (const std::system_error& error) {
    return error.code().value();
  }
}

const OpenregDriver* openreg_driver() {
  constexpr size_t kDefaultCapacity = size_t{256} << 20;
  if (!simulator::machine && openreg_simulator_configure(2, kDefaultCapacity) != 0) return nullptr;
  return &simulator::kDriver;
}
