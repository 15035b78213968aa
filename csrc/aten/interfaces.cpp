// PyTorch's two tables of device functions. Both only forward to the runtime.
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "../distributed/work.h"
#include "../graphs/capture.h"
#include "../runtime/allocator.h"
#include "../runtime/dtypes.h"
#include "../runtime/generator.h"
#include "../runtime/lending_allocator.h"
#include "../runtime/thread_state.h"
#include "../runtime/waits.h"
#include "registrations.h"

namespace openreg {
namespace {

c10::DeviceIndex exchange_device(c10::DeviceIndex index) {
  return std::exchange(thread_state.device, checked_device(index));
}

program::Event& as_event(void* event) {
  return *static_cast<program::Event*>(event);
}

struct Guard final : c10::impl::DeviceGuardImplInterface {
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override { return device_count(); }
  c10::DeviceCapability getDeviceCapability(c10::Device) const override {
    c10::DeviceCapability capability;
    capability.capability_data.capability_bits &= ~disabled_dtypes;
    return capability;
  }

  c10::Device getDevice() const override { return {kDeviceType, current_device()}; }
  void setDevice(c10::Device device) const override { exchange_device(device.index()); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {kDeviceType, exchange_device(device.index())};
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    thread_state.device = device.index();
  }
  void synchronizeDevice(c10::DeviceIndex index) const override {
    initialize();  // refuses a forked child, which has none of the threads
    distributed::Work::wait_for_device(checked_device(index));
    program::synchronize_device(index);
  }

  c10::Stream getStream(c10::Device device) const override {
    return current_stream(device.index());
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, {kDeviceType, checked_device(device.index())});
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool high_priority) const override {
    return stream_from_pool(device.index(), high_priority);
  }
  c10::Stream getNewStream(c10::Device device, int priority) const override {
    return stream_from_pool(device.index(), priority < 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream previous = current_stream(stream.device_index());
    set_current_stream(stream);
    return previous;
  }
  void* getStreamNativeHandle(c10::Stream stream) const override { return native_stream(stream); }
  bool queryStream(const c10::Stream& stream) const override { return program::query(stream); }
  void synchronizeStream(const c10::Stream& stream) const override { program::synchronize(stream); }
  bool isStreamCapturing(const c10::Stream& stream) const override {
    check_stream(stream);
    return is_capturing(stream);
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    device_allocator()->recordStream(data, stream);
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex index,
              c10::EventFlag) const override {
    TORCH_CHECK(index == -1 || index == stream.device_index(), "Event device index ", +index,
                " does not match recording stream's device index ", +stream.device_index(), ".");
    check_stream(stream);
    if (!*event) *event = new program::Event(stream);
    as_event(*event).record(stream);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event) as_event(event).block(stream);
  }
  bool queryEvent(void* event) const override { return !event || as_event(event).query(); }
  void synchronizeEvent(void* event) const override {
    if (event) as_event(event).synchronize();
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex) const override {
    TORCH_CHECK(start && end, "Both events must be recorded before calculating elapsed time.");
    return as_event(start).milliseconds_until(as_event(end));
  }
  void destroyEvent(void* event, c10::DeviceIndex) const noexcept override {
    delete static_cast<program::Event*>(event);
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count() > 0; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return is_initialized(); }
  void init() const override { initialize(); }

  c10::DeviceIndex deviceCount() const override { return device_count(); }
  c10::DeviceIndex getCurrentDevice() const override { return current_device(); }
  void setCurrentDevice(c10::DeviceIndex index) const override { exchange_device(index); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return exchange_device(index);
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchange_device(index);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return default_generator(index);
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(index);
  }

  c10::Device getDeviceFromPtr(void* pointer) const override {
    initialize();
    const auto index = device_cache().device_of(pointer);
    TORCH_CHECK(index, pointer, " does not point into ", c10::get_privateuse1_backend(), " memory");
    return {kDeviceType, *index};
  }
  bool isPinnedPtr(const void* pointer) const override { return is_pinned(pointer); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return pinned_allocator(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    resize_storage(*storage.unsafeGetStorageImpl(), bytes);
  }
};

}  // namespace

void register_interfaces() {
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  c10::impl::registerDeviceGuard(kDeviceType, new Guard);
  c10::SetAllocator(kDeviceType, device_allocator());
  at::setHostAllocator(kDeviceType, pinned_allocator());
  if (host_offset()) install_lending_allocator();
}

}  // namespace openreg
