#include "transfer.h"

#include <ATen/EmptyTensor.h>
#include <openreg/device.h>

#include "../runtime/allocator.h"

namespace openreg {
namespace {

size_t first_byte(const c10::TensorImpl& layout) {
  return layout.storage_offset() * layout.itemsize();
}

size_t spanned_bytes(const c10::TensorImpl& layout) {
  return at::detail::computeStorageNbytes(layout.sizes(), layout.strides(), layout.itemsize());
}

void move_span(const c10::TensorImpl& layout, const c10::StorageImpl& from, c10::StorageImpl& to,
               c10::Device device, OpenregCopyKind kind) {
  if (layout.numel() == 0) return;
  const size_t start = first_byte(layout);
  const size_t bytes = spanned_bytes(layout);
  check(driver().copy(device.index(), static_cast<char*>(to.mutable_data()) + start,
                      static_cast<const char*>(from.data()) + start, bytes, kind, nullptr));
}

struct Dimension {
  size_t stride;  // in bytes
  size_t size;
};

void for_each_offset(c10::ArrayRef<Dimension> dimensions, size_t start,
                     c10::function_ref<void(size_t)> visit) {
  if (dimensions.empty()) return visit(start);
  for (size_t i = 0; i < dimensions.back().size; ++i) {
    const size_t offset = start + i * dimensions.back().stride;
    for_each_offset(dimensions.slice(0, dimensions.size() - 1), offset, visit);
  }
}

}  // namespace

void upload(const c10::TensorImpl& layout, const c10::StorageImpl& host, c10::StorageImpl& device) {
  move_span(layout, host, device, device.device(), OPENREG_HOST_TO_DEVICE);
}

void download(const c10::TensorImpl& layout, const c10::StorageImpl& device,
              c10::StorageImpl& host) {
  move_span(layout, device, host, device.device(), OPENREG_DEVICE_TO_HOST);
}

void upload_elements(const c10::TensorImpl& host, c10::Device device, void* first) {
  if (host.numel() == 0) return;
  std::vector<Dimension> dimensions;
  for (int64_t dim = 0; dim < host.dim(); ++dim) {
    dimensions.push_back({host.stride(dim) * host.itemsize(), static_cast<size_t>(host.size(dim))});
  }
  std::ranges::sort(dimensions, {}, &Dimension::stride);
  size_t run = host.itemsize();
  c10::ArrayRef<Dimension> outer = dimensions;
  for (; !outer.empty() && outer[0].stride <= run; outer = outer.slice(1)) {
    run += (outer[0].size - 1) * outer[0].stride;
  }
  for_each_offset(outer, 0, [&](size_t offset) {
    check(driver().copy(device.index(), static_cast<char*>(first) + offset,
                        static_cast<const char*>(host.data()) + offset, run, OPENREG_HOST_TO_DEVICE,
                        nullptr));
  });
}

void upload_elements(const c10::TensorImpl& host, c10::StorageImpl& device) {
  if (host.numel() == 0) return;
  char* memory = static_cast<char*>(device.mutable_data());
  upload_elements(host, device.device(), memory + first_byte(host));
}

at::Tensor alias_on(const c10::TensorImpl& layout, c10::Storage storage) {
  const bool on_host = storage.device_type() == c10::kCPU;
  const c10::DispatchKeySet keys(on_host ? c10::DispatchKey::CPU : c10::DispatchKey::PrivateUse1);
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(std::move(storage), keys, layout.dtype());
  take_layout(*tensor.unsafeGetTensorImpl(), layout);
  return tensor;
}

at::Tensor host_alias(const at::Tensor& tensor) {
  const auto* data = static_cast<const char*>(tensor.storage().data());
  const size_t bytes = tensor.storage().nbytes();
  at::Tensor host = alias_on(*tensor.unsafeGetTensorImpl(),
                             storage_at(data ? data + *host_offset() : nullptr, bytes, c10::kCPU));
  mirror_requires_grad(*host.unsafeGetTensorImpl(), *tensor.unsafeGetTensorImpl());
  return host;
}

at::Tensor upload_result(const c10::TensorImpl& host, c10::Device device) {
  const size_t bytes = host.numel() ? first_byte(host) + spanned_bytes(host) : 0;
  c10::Storage storage = new_storage(device.index(), bytes);
  upload(host, *host.storage().unsafeGetStorageImpl(), *storage.unsafeGetStorageImpl());
  return alias_on(host, std::move(storage));
}

void take_layout(c10::TensorImpl& tensor, const c10::TensorImpl& host) {
  tensor.set_sizes_and_strides(host.sizes(), host.strides(), host.storage_offset());
  tensor._set_conj(host.is_conj());
  tensor._set_neg(host.is_neg());
}

}  // namespace openreg
