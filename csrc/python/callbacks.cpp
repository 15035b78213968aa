#include "callbacks.h"

#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "../aten/registrations.h"
#include "../graphs/graph.h"
#include "../runtime/gil.h"

namespace openreg {
namespace {

// Never released: there is no interpreter left by the time statics are destroyed.
py::handle callbacks;

}  // namespace

void set_python_callbacks(py::object module) {
  callbacks = module.release();
}

py::object callback(const char* name) {
  return callbacks.attr(name);
}

py::object to_python(const c10::Argument& argument, const c10::IValue& value) {
  if (!value.isInt()) return torch::jit::toPyObject(value);
  // An IValue holds these enums as integers. Only the schema knows what they are.
  switch (kind_of(argument)) {
    case c10::TypeKind::ScalarTypeType:
      return py::cast(value.toScalarType());
    case c10::TypeKind::MemoryFormatType:
      return py::cast(value.toMemoryFormat());
    case c10::TypeKind::LayoutType:
      return py::reinterpret_borrow<py::object>(
          reinterpret_cast<PyObject*>(torch::getTHPLayout(value.toLayout())));
    default:
      return py::int_(value.toInt());
  }
}

void without_gil(c10::function_ref<void()> wait) {
  std::optional<py::gil_scoped_release> released;
  if (Py_IsInitialized() && PyGILState_Check()) released.emplace();
  wait();
}

void check_signals() {
  if (!Py_IsInitialized()) return;
  in_python([] {
    if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  });
}

void report_capture(bool has_begun) {
  if (Py_IsInitialized()) in_python([&] { callback("report_capture")(has_begun); });
}

void report_fallback(const std::string& op) {
  in_python([&] { callback("report_fallback")(op); });
}

}  // namespace openreg
