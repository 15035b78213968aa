#include "driver_defaults.h"

#include <c10/util/Exception.h>
#include <openreg/device.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

namespace openreg {
namespace {

using HostTime = std::chrono::steady_clock;

template <class... Args>
OpenregStatus succeed(Args...) {
  return OPENREG_SUCCESS;
}

HostTime::time_point& time_of(OpenregEvent event) {
  return *reinterpret_cast<HostTime::time_point*>(event);
}

// Without streams, all work is complete when its call returns, and an event is just a time.
void add_synchronous_streams(OpenregDriver& table) {
  table.stream_create = [](int, int, OpenregStream* stream) {
    *stream = nullptr;
    return OPENREG_SUCCESS;
  };
  table.stream_query = succeed;
  table.stream_wait_event = succeed;
  table.stream_callback = [](OpenregStream, void (*callback)(void*), void* argument) {
    callback(argument);
    return OPENREG_SUCCESS;
  };
  table.event_create = [](int, OpenregEvent* event) {
    *event = reinterpret_cast<OpenregEvent>(new HostTime::time_point);
    return OPENREG_SUCCESS;
  };
  table.event_destroy = [](OpenregEvent event) {
    delete &time_of(event);
    return OPENREG_SUCCESS;
  };
  table.event_record = [](OpenregEvent event, OpenregStream) {
    time_of(event) = HostTime::now();
    return OPENREG_SUCCESS;
  };
  table.event_query = table.event_synchronize = succeed;
  table.event_elapsed = [](OpenregEvent start, OpenregEvent end, double* milliseconds) {
    *milliseconds =
        std::chrono::duration<double, std::milli>(time_of(end) - time_of(start)).count();
    return OPENREG_SUCCESS;
  };
}

void add_pageable_memory(OpenregDriver& table) {
  table.pinned_alloc = [](size_t bytes, void** pointer) {
    return posix_memalign(pointer, getpagesize(), bytes) == 0 ? OPENREG_SUCCESS
                                                              : OPENREG_OUT_OF_MEMORY;
  };
  table.pinned_free = [](void* pointer) {
    std::free(pointer);
    return OPENREG_SUCCESS;
  };
}

template <class... Functions>
bool has_group(const char* name, Functions... functions) {
  const bool all = (functions && ...);
  TORCH_CHECK(all || !(functions || ...), "The driver has only some of its ", name,
              " functions. See driver.h for the full group.");
  return all;
}

}  // namespace

OpenregDriver complete_driver(const OpenregDriver& given) {
  TORCH_CHECK(given.version == OPENREG_DRIVER_VERSION, "The driver was built for version ",
              given.version, " of driver.h, and the runtime for version ", OPENREG_DRIVER_VERSION,
              ". Rebuild the driver.");
  OpenregDriver t{};
  std::memcpy(&t, &given, std::min<size_t>(given.size, sizeof(t)));

  TORCH_CHECK(has_group("required", t.device_count, t.device_info, t.alloc, t.free, t.copy,
                        t.synchronize, t.last_error),
              "The driver's table is empty. Set its size and the required functions.");
  if (!has_group("stream and event", t.stream_create, t.stream_query, t.stream_wait_event,
                 t.stream_callback, t.event_create, t.event_destroy, t.event_record, t.event_query,
                 t.event_synchronize, t.event_elapsed)) {
    add_synchronous_streams(t);
  }
  if (!has_group("pinned memory", t.pinned_alloc, t.pinned_free)) add_pageable_memory(t);
  return t;
}

}  // namespace openreg
