#include "array_views.h"

#include <ATen/ops/empty_like.h>
#include <openreg/device.h>

#include "callbacks.h"

namespace openreg {
namespace {

using NumPy = py::detail::npy_api;

py::object keep_alive(const c10::Storage& storage) {
  const auto drop = [](PyObject* capsule) {
    c10::raw::intrusive_ptr::decref(
        static_cast<c10::StorageImpl*>(PyCapsule_GetPointer(capsule, nullptr)));
  };
  PyObject* capsule = PyCapsule_New(storage.unsafeGetStorageImpl(), nullptr, drop);
  if (!capsule) throw py::error_already_set();
  c10::raw::intrusive_ptr::incref(storage.unsafeGetStorageImpl());
  return py::reinterpret_steal<py::object>(capsule);
}

// py::array's own constructor allocates two vectors, which a tiny op would notice.
py::object wrap(const at::Tensor& tensor, bool writable, bool as_vector) {
  at::DimVector sizes(tensor.sizes()), strides(tensor.strides());
  if (as_vector && sizes.empty()) sizes = strides = {1};
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(tensor.itemsize());
  auto* data = static_cast<char*>(writable ? tensor.mutable_data_ptr()
                                           : const_cast<void*>(tensor.const_data_ptr()));
  if (data && !tensor.is_cpu()) data += *host_offset();

  const NumPy& numpy = NumPy::get();
  auto array = py::reinterpret_steal<py::object>(numpy.PyArray_NewFromDescr_(
      numpy.PyArray_Type_, numpy_dtype(tensor.scalar_type()).inc_ref().ptr(),
      static_cast<int>(sizes.size()), sizes.data(), data ? strides.data() : nullptr, data,
      data && writable ? NumPy::NPY_ARRAY_WRITEABLE_ : 0, nullptr));
  if (!array) throw py::error_already_set();
  if (data) numpy.PyArray_SetBaseObject_(array.ptr(), keep_alive(tensor.storage()).release().ptr());
  return array;
}

}  // namespace

py::handle numpy_dtype(at::ScalarType dtype) {
  static std::array<py::handle, c10::NumScalarTypes> known;
  py::handle& entry = known[static_cast<size_t>(dtype)];
  if (!entry) entry = callback("numpy_dtype")(dtype).release();
  return entry;
}

at::ScalarType torch_dtype(const py::array& array) {
  return callback("torch_dtype")(array.dtype()).cast<at::ScalarType>();
}

py::object ArrayViews::view(const at::Tensor& tensor, at::ScalarType dtype, Access access) {
  const bool writable = access != Access::Read;
  const bool is_mapped = tensor.is_cpu() || host_offset();
  if (is_mapped && tensor.scalar_type() == dtype && !tensor.is_conj() && !tensor.is_neg()) {
    return wrap(tensor, writable, has_dim_);
  }
  const at::Device place = is_mapped ? tensor.device() : at::kCPU;
  const at::Tensor copy = at::empty_like(tensor, tensor.options().dtype(dtype).device(place));
  if (access != Access::Write) copy.copy_(tensor);
  if (writable) written_copies_.emplace_back(tensor, copy);
  return wrap(copy, writable, has_dim_);
}

void ArrayViews::write_back() {
  for (const auto& [tensor, copy] : written_copies_) tensor.copy_(copy);
  written_copies_.clear();
}

}  // namespace openreg
