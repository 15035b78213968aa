// Kernels that are the same for every device, because they concern storage, views or copies.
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
  static Tensor& set_(Tensor& self, at::Storage source);
  static Tensor& set_(Tensor& self, const Tensor& source);
  static Tensor& set_(Tensor& self, at::Storage source, int64_t offset, at::IntArrayRef size,
                      at::IntArrayRef stride);
  static bool is_set_to(const Tensor& self, const Tensor& other);
  static bool _has_compatible_shallow_copy_type(const Tensor& self, const Tensor& from);
  static void record_stream(Tensor& self, at::Stream stream);

  static Tensor as_strided(const Tensor& self, at::IntArrayRef size, at::IntArrayRef stride,
                           std::optional<int64_t> offset);
  static Tensor view(const Tensor& self, at::IntArrayRef size);
  static Tensor _reshape_alias(const Tensor& self, at::IntArrayRef size, at::IntArrayRef stride);
  static Tensor unfold(const Tensor& self, int64_t dim, int64_t size, int64_t step);
  static Tensor view_as_real(const Tensor& self);
  static Tensor view_as_complex(const Tensor& self);

  static Tensor& copy_(Tensor& self, const Tensor& src, bool non_blocking);
  static Tensor _copy_from(const Tensor& src, const Tensor& dst, bool non_blocking);
  static Tensor _copy_from_and_resize(const Tensor& src, const Tensor& dst);
  static at::Scalar _local_scalar_dense(const Tensor& self);

  static std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                                   std::optional<bool> train);
  static int64_t _fused_sdp_choice(const Tensor& query, const Tensor& key, const Tensor& value,
                                   const std::optional<Tensor>& mask, double dropout_p,
                                   bool is_causal, std::optional<double> scale, bool enable_gqa);
};

}  // namespace openreg
