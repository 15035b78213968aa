#include "generated_kernels.h"

#include <openreg/host_views.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/library.h>

namespace openreg {
namespace {

// Only its schema is used: it gives the launch a name, and says what is written.
c10::OperatorHandle define_op() {
  auto* library = new torch::Library(torch::Library::FRAGMENT, "inductor", {}, __FILE__, __LINE__);
  library->def("generated_kernel(Tensor(a!)[] written, Tensor[] read) -> ()");
  return find_op("inductor::generated_kernel");
}

// Such a kernel reads only the address. A recycled view would not outlive its Python object.
at::Tensor host_address(const at::Tensor& tensor, bool written) {
  auto* data = static_cast<char*>(written ? tensor.mutable_data_ptr()
                                          : const_cast<void*>(tensor.const_data_ptr()));
  c10::Storage storage(c10::Storage::use_byte_size_t(), tensor.itemsize(),
                       c10::DataPtr(data ? data + *host_offset() : nullptr, c10::kCPU));
  at::Tensor host = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  host.unsafeGetTensorImpl()->set_sizes_contiguous({data ? 1 : 0});
  return host;
}

}  // namespace

void launch_generated(const py::handle& kernel, const std::string& access, const py::args& args) {
  static const Op op(define_op(), DeviceCheck::NoCheck, {Kind::Cpp}, c10::DispatchKey::CPU);
  c10::SmallVector<at::Tensor, 8> written, read;
  const py::tuple host_args(args.size());
  for (size_t i = 0; i < args.size(); ++i) {
    const bool on_device =
        THPVariable_Check(args[i].ptr()) && THPVariable_Unpack(args[i].ptr()).is_privateuseone();
    if (!on_device) {
      host_args[i] = args[i];
      continue;
    }
    const at::Tensor& tensor = THPVariable_Unpack(args[i].ptr());
    const bool is_written = access.at(i) == 'w';
    (is_written ? written : read).push_back(tensor);
    host_args[i] = py::cast(host_address(tensor, is_written));
  }
  const Launch launch(op, at::TensorList(written), at::TensorList(read));
  launch.wait();
  kernel(*host_args);
}

}  // namespace openreg
