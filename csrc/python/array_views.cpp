#include "array_views.h"

#include <ATen/ops/empty_like.h>
#include <c10/core/CPUAllocator.h>
#include <openreg/device.h>

#include "../aten/transfer.h"
#include "callbacks.h"

namespace openreg {
namespace {

using NumPy = py::detail::npy_api;

// Returns null, with Python's error set, if it cannot.
PyObject* new_owner(c10::Storage storage) {
  const auto drop = [](PyObject* capsule) {
    c10::raw::intrusive_ptr::decref(
        static_cast<c10::StorageImpl*>(PyCapsule_GetPointer(capsule, nullptr)));
  };
  return PyCapsule_New(storage.unsafeReleaseStorageImpl(), nullptr, drop);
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
  return array;
}

bool is_mapped(const at::Tensor& tensor) {
  return tensor.is_cpu() || host_offset();
}

// A CPU tensor with the same layout, and no values yet.
at::Tensor host_twin(const at::Tensor& tensor) {
  const c10::Storage host(c10::Storage::use_byte_size_t(), tensor.storage().nbytes(),
                          c10::GetCPUAllocator());
  return alias_on(*tensor.unsafeGetTensorImpl(), host);
}

// With the driver and not with copy_, which tools and graphs would take for the program's own.
at::Tensor downloaded(const at::Tensor& tensor) {
  const at::Tensor host = host_twin(tensor);
  synchronize(current_stream(tensor.get_device()));
  download(*tensor.unsafeGetTensorImpl(), *tensor.storage().unsafeGetStorageImpl(),
           *host.storage().unsafeGetStorageImpl());
  return host;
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
  if (is_mapped(tensor) && tensor.scalar_type() == dtype && !tensor.is_conj() && !tensor.is_neg()) {
    // An in-place op's input and output are one array, which spares NumPy its search for overlap.
    if (access == Access::Write && !shown_.empty() && shown_[0].tensor.is_same(tensor)) {
      py::detail::array_proxy(shown_[0].array.ptr())->flags |= NumPy::NPY_ARRAY_WRITEABLE_;
      return shown_[0].array;
    }
    return shown_.emplace_back(Shown{tensor, wrap(tensor, writable, has_dim_)}).array;
  }
  const at::Device place = is_mapped(tensor) ? tensor.device() : at::kCPU;
  const at::Tensor copy = at::empty_like(tensor, tensor.options().dtype(dtype).device(place));
  if (access != Access::Write) copy.copy_(is_mapped(tensor) ? tensor : downloaded(tensor));
  if (writable) written_copies_.emplace_back(tensor, copy);
  return shown_.emplace_back(Shown{copy, wrap(copy, writable, has_dim_)}).array;
}

// An array that the kernel has kept must keep its memory. Most are spared the cost.
ArrayViews::~ArrayViews() {
  for (const auto& [tensor, array] : shown_) {
    if (array.ref_count() > 1)
      py::detail::array_proxy(array.ptr())->base = new_owner(tensor.storage());
  }
}

void ArrayViews::write_back() {
  for (const auto& [tensor, copy] : written_copies_) {
    if (is_mapped(tensor)) {
      tensor.copy_(copy);
      continue;
    }
    const at::Tensor host = host_twin(tensor).copy_(copy);
    synchronize(current_stream(tensor.get_device()));
    upload_elements(*host.unsafeGetTensorImpl(), *tensor.storage().unsafeGetStorageImpl());
  }
  written_copies_.clear();
}

}  // namespace openreg
