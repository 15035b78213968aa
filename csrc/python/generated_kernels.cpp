#include "generated_kernels.h"

#include <torch/csrc/PyInterpreter.h>
#include <torch/csrc/autograd/python_variable.h>

#include "../aten/transfer.h"
#include "../graphs/capture.h"
#include "callbacks.h"

namespace openreg {
namespace {

const Op& generated_kernel() {
  static const Op op(
      define_op("inductor", "generated_kernel(Tensor(a!)[] written, Tensor[] read) -> ()"),
      DeviceCheck::NoCheck, {Kind::Cpp}, c10::DispatchKey::CPU);
  return op;
}

// The graph runs `call`, a kernel and its arguments, on every replay.
void capture_call(const Launch& launch, const py::tuple& call, at::TensorList written,
                  at::TensorList read) {
  const auto kept = std::make_shared<c10::SafePyObject>(call.inc_ref().ptr(), getPyInterpreter());
  c10::Stack stack{written, read};
  const py::gil_scoped_release no_gil;
  capture(launch, stack, [kept](c10::Stack& operands) {
    const c10::Stack arguments = std::exchange(operands, {});
    const Launch again(generated_kernel(), c10::ArrayRef(arguments));
    again.wait();
    in_python([&] {
      const auto parts = py::reinterpret_borrow<py::tuple>(kept->ptr(getPyInterpreter()));
      parts[0](*parts[1]);
    });
  });
}

}  // namespace

void launch_generated(const py::handle& kernel, const std::string& access, const py::args& args) {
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
    // A copy-on-write storage moves when it is first written.
    if (is_written) tensor.storage().mutable_data();
    (is_written ? written : read).push_back(tensor);
    host_args[i] = py::cast(host_alias(tensor));
  }
  const Launch launch(generated_kernel(), at::TensorList(written), at::TensorList(read));
  if (launch.kind() == Kind::Captured) {
    return capture_call(launch, py::make_tuple(kernel, host_args), written, read);
  }
  launch.wait();
  kernel(*host_args);
}

}  // namespace openreg
