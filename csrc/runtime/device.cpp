#include <c10/util/Exception.h>
#include <dlfcn.h>
#include <openreg/device.h>
#include <pthread.h>

#include <atomic>

#include "driver_defaults.h"
#include "thread_state.h"

namespace openreg {
namespace {

enum class Phase : uint8_t { Unused, InUse, ForkedInUse };

std::atomic<Phase> phase = Phase::Unused;
OpenregDriver loaded_driver{};
c10::DeviceIndex loaded_device_count = 0;
std::optional<ptrdiff_t> loaded_host_offset;

[[gnu::cold]] void first_use() {
  const std::string name = c10::get_privateuse1_backend();
  TORCH_CHECK(!is_in_bad_fork(), "Cannot re-initialize ", name, " in forked subprocess. To use ",
              name, " with multiprocessing, you must use the 'spawn' start method");
  phase = Phase::InUse;
}

[[noreturn, gnu::cold]] void refuse_device(int64_t index) {
  const std::string name = c10::get_privateuse1_backend();
  const int count = loaded_device_count;
  TORCH_CHECK(false, "Invalid device ordinal: ", name, ":", index, " does not exist. The ", name,
              " device count is ", count, ", so use an index below ", count, ".");
}

}  // namespace

constinit thread_local ThreadState thread_state;

void load_driver(const std::string& path) {
  void* library = dlopen(path.c_str(), RTLD_NOW);
  TORCH_CHECK(library, "Cannot load the driver: ", dlerror());
  const auto entry = reinterpret_cast<decltype(&openreg_driver)>(dlsym(library, "openreg_driver"));
  TORCH_CHECK(entry, path, " is not a driver: it must export openreg_driver().");
  const OpenregDriver* table = entry();
  TORCH_CHECK(table, "openreg_driver() in ", path, " returned no table.");
  loaded_driver = complete_driver(*table);

  int count = 0;
  check(loaded_driver.device_count(&count));
  TORCH_CHECK(count <= kMaxDevices, "The driver has ", count, " devices; the limit is ",
              kMaxDevices, ".");
  loaded_device_count = static_cast<c10::DeviceIndex>(count);
  if (loaded_driver.host_offset) check(loaded_driver.host_offset(&loaded_host_offset.emplace()));

  pthread_atfork(nullptr, nullptr, [] {
    if (phase == Phase::InUse) phase = Phase::ForkedInUse;
  });
}

const OpenregDriver& driver() {
  return loaded_driver;
}

void check(OpenregStatus status) {
  TORCH_CHECK(status == OPENREG_SUCCESS, c10::get_privateuse1_backend(), " driver error: ",
              status == OPENREG_OUT_OF_MEMORY ? "out of memory" : loaded_driver.last_error());
}

std::optional<ptrdiff_t> host_offset() {
  return loaded_host_offset;
}

void initialize() {
  if (C10_UNLIKELY(!is_initialized())) first_use();
}

bool is_initialized() {
  return phase.load(std::memory_order_relaxed) == Phase::InUse;
}

bool is_in_bad_fork() {
  return phase.load(std::memory_order_relaxed) == Phase::ForkedInUse;
}

c10::DeviceIndex device_count() {
  return loaded_device_count;
}

c10::DeviceIndex current_device() {
  return thread_state.device;
}

c10::DeviceIndex checked_device(int64_t index) {
  if (index == -1) index = current_device();
  if (C10_UNLIKELY(index < 0 || index >= loaded_device_count)) refuse_device(index);
  return static_cast<c10::DeviceIndex>(index);
}

OpenregDeviceInfo device_info(c10::DeviceIndex index) {
  initialize();
  OpenregDeviceInfo info{};
  check(loaded_driver.device_info(checked_device(index), &info));
  return info;
}

}  // namespace openreg
