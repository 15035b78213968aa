// Kernels that are the same for every device, because they concern storage or copies.
// A backend takes them by listing their ops under `runtime` in its YAML.
#pragma once

#include <ATen/core/Tensor.h>
#include <openreg/driver.h>

#include <optional>

namespace openreg {

struct OPENREG_API RuntimeKernels {
  using Tensor = at::Tensor;

  static Tensor empty(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                      std::optional<at::Layout> layout, std::optional<at::Device> device,
                      std::optional<bool> pin_memory, std::optional<at::MemoryFormat> format);
  static Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride,
                              std::optional<at::ScalarType> dtype, std::optional<at::Layout> layout,
                              std::optional<at::Device> device, std::optional<bool> pin_memory);
  static Tensor _efficientzerotensor(at::IntArrayRef size, std::optional<at::ScalarType> dtype,
                                     std::optional<at::Layout> layout,
                                     std::optional<at::Device> device,
                                     std::optional<bool> pin_memory);
  static const Tensor& resize_(const Tensor& self, at::IntArrayRef size,
                               std::optional<at::MemoryFormat> format);
  static Tensor& set_(Tensor& self);
  static Tensor& set_(Tensor& self, at::Storage source, int64_t offset, at::IntArrayRef size,
                      at::IntArrayRef stride);
  static bool _has_compatible_shallow_copy_type(const Tensor& self, const Tensor& from);
  static void record_stream(Tensor& self, at::Stream stream);

  static Tensor& copy_(Tensor& self, const Tensor& src, bool non_blocking);
  // Whether a backend's own copy_ kernel gets this copy: one within a device that changes the dtype
  // or the strides.
  static bool is_conversion(const Tensor& self, const Tensor& src);
  static Tensor _copy_from(const Tensor& src, const Tensor& dst, bool non_blocking);
  static Tensor _copy_from_and_resize(const Tensor& src, const Tensor& dst);
  static at::Scalar _local_scalar_dense(const Tensor& self);
};

}  // namespace openreg
