#include "process_group.h"

#include <pybind11/chrono.h>

#include "../distributed/backend.h"
#include "callbacks.h"

namespace openreg {
namespace {

using distributed::Backend;
using distributed::Timeout;

c10::intrusive_ptr<c10d::Backend> connect_gloo(const c10::intrusive_ptr<c10d::Store>& store,
                                               int rank, int size, Timeout timeout) {
  c10::intrusive_ptr<c10d::Backend> gloo;
  in_python([&] {
    gloo = callback("connect_gloo")(store, rank, size, timeout)
               .cast<c10::intrusive_ptr<c10d::Backend>>();
  });
  return gloo;
}

}  // namespace

void bind_process_group(py::module_& module) {
  // torch.distributed looks for both of these on any backend that can be split.
  py::class_<Backend, c10d::Backend, c10::intrusive_ptr<Backend>>(module, "CollectiveBackend")
      .def_property_readonly("options", [](const Backend&) { return py::none(); })
      // A rank that is left out of a new group has nothing to tell Gloo.
      .def("perform_nocolor_split", [](const Backend&, const py::handle&) {});

  module.def("new_process_group",
             [](const c10::intrusive_ptr<c10d::Store>& store, int rank, int size, Timeout timeout) {
               return Backend::new_group(connect_gloo, store, rank, size, timeout);
             });
  module.def("abort_communication", distributed::Communicator::abort_all);
}

}  // namespace openreg
