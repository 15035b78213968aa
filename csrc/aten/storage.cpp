// Making, resizing and rebinding tensors. None of these touches a tensor's elements.
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <ATen/native/TensorFactories.h>
#include <openreg/runtime_kernels.h>

#include "../runtime/allocator.h"
#include "../runtime/dtypes.h"
#include "../runtime/thread_state.h"
#include "parts.h"

namespace openreg {
namespace {

using at::Tensor;

constexpr c10::DispatchKeySet kDeviceKeys(c10::DispatchKey::PrivateUse1);

bool fills_new_memory() {
  const at::Context& context = at::globalContext();
  return context.deterministicAlgorithms() && context.deterministicFillUninitializedMemory();
}

// c10::DeviceGuard without the virtual calls, since every op that allocates comes through here.
class OnDevice {
 public:
  explicit OnDevice(std::optional<at::Device> device)
      : current_(thread_state.device),
        previous_(std::exchange(current_, checked_device(device ? device->index() : -1))) {}
  ~OnDevice() { current_ = previous_; }

 private:
  c10::DeviceIndex& current_;
  const c10::DeviceIndex previous_;
};

template <class Make>
Tensor new_tensor(at::ScalarType dtype, std::optional<at::Device> device,
                  std::optional<bool> pin_memory, Make make) {
  check_dtype(dtype);
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  const OnDevice guard(device);
  Tensor tensor = make();
  if (C10_UNLIKELY(fills_new_memory())) at::native::fill_empty_deterministic_(tensor);
  return tensor;
}

// The storage grows first, so that running out of memory leaves the tensor as it was.
void reserve(const c10::Storage& storage, at::IntArrayRef size, size_t bytes) {
  if (bytes <= storage.nbytes() || c10::multiply_integers(size) == 0) return;
  resize_storage(*storage.unsafeGetStorageImpl(), bytes);
}

bool is_dense_on_host_or_device(const Tensor& tensor) {
  return is_dense(*tensor.unsafeGetTensorImpl()) && (tensor.is_cpu() || tensor.is_privateuseone());
}

}  // namespace

Tensor RuntimeKernels::empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                             std::optional<at::Layout>, std::optional<at::Device> device,
                             std::optional<bool> pin_memory,
                             std::optional<at::MemoryFormat> format) {
  const at::ScalarType type = c10::dtype_or_default(dtype);
  return new_tensor(type, device, pin_memory, [&] {
    return at::detail::empty_generic(size, device_allocator(), kDeviceKeys, type, format);
  });
}

Tensor RuntimeKernels::empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                                     std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                                     std::optional<at::Device> device,
                                     std::optional<bool> pin_memory) {
  const at::ScalarType type = c10::dtype_or_default(dtype);
  return new_tensor(type, device, pin_memory, [&] {
    return at::detail::empty_strided_generic(size, stride, device_allocator(), kDeviceKeys, type);
  });
}

Tensor RuntimeKernels::_efficientzerotensor(at::IntArrayRef size,
                                            std::optional<at::ScalarType> dtype,
                                            std::optional<at::Layout>,
                                            std::optional<at::Device> device, std::optional<bool>) {
  // Storages keep a pointer to their allocator, so there is a lasting one for each device.
  static auto* const allocators = [] {
    auto* all = new std::vector<at::native::ZeroTensorAllocator>;
    for (c10::DeviceIndex i = 0; i < device_count(); ++i)
      all->emplace_back(at::Device(kDeviceType, i));
    return all;
  }();
  return at::detail::empty_generic(
      size, &(*allocators)[checked_device(device ? device->index() : -1)],
      kDeviceKeys.add(c10::DispatchKey::ZeroTensor), c10::dtype_or_default(dtype), std::nullopt);
}

const Tensor& RuntimeKernels::resize_(const Tensor& self, at::IntArrayRef size,
                                      std::optional<at::MemoryFormat> format) {
  TORCH_CHECK(format != at::MemoryFormat::Preserve, "Unsupported memory format", *format);
  at::detail::check_size_nonnegative(size);
  c10::TensorImpl* impl = self.unsafeGetTensorImpl();
  const auto old_bytes = static_cast<int64_t>(self.storage().nbytes());
  if (self.sizes() != size) {
    reserve(
        self.storage(), size,
        at::detail::computeStorageNbytesContiguous(size, self.itemsize(), self.storage_offset()));
    impl->set_sizes_contiguous(size);
  }
  if (format) impl->empty_tensor_restride(*format);
  if (C10_UNLIKELY(fills_new_memory())) at::native::fill_resize_deterministic_(self, old_bytes);
  return self;
}

Tensor& RuntimeKernels::set_(Tensor& self, at::Storage source, int64_t offset, at::IntArrayRef size,
                             at::IntArrayRef stride) {
  at::native::checkSetStorage(self, std::move(source), offset, size, stride);
  at::detail::check_size_nonnegative(size);
  c10::TensorImpl* impl = self.unsafeGetTensorImpl();
  if (stride.empty()) {
    reserve(self.storage(), size,
            at::detail::computeStorageNbytesContiguous(size, self.itemsize(), offset));
    impl->set_sizes_contiguous(size);
  } else {
    reserve(self.storage(), size,
            at::detail::computeStorageNbytes(size, stride, self.itemsize(), offset));
    impl->set_sizes_and_strides(size, stride);
  }
  impl->set_storage_offset(offset);
  return self;
}

Tensor& RuntimeKernels::set_(Tensor& self) {
  return set_(self, new_storage(self.get_device(), 0), 0, {0}, {});
}

// PyTorch's own list omits PrivateUse1, so Module.to() would replace parameters and untie weights.
bool RuntimeKernels::_has_compatible_shallow_copy_type(const Tensor& self, const Tensor& from) {
  return (is_dense_on_host_or_device(self) && is_dense_on_host_or_device(from)) ||
         self.unsafeGetTensorImpl()->has_compatible_shallow_copy_type(from.key_set());
}

void RuntimeKernels::record_stream(Tensor& self, at::Stream stream) {
  device_allocator()->recordStream(self.storage().data_ptr(), stream);
}

}  // namespace openreg
