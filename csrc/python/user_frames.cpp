#include "user_frames.h"

#include <c10/util/flat_hash_map.h>
#include <pybind11/pybind11.h>
#include <torch/csrc/autograd/graph_task.h>

namespace openreg {
namespace {

namespace py = pybind11;

PyObject* library_packages = nullptr;

template <class T>
py::object steal(T* object) {
  return py::reinterpret_steal<py::object>(reinterpret_cast<PyObject*>(object));
}

PyFrameObject* as_frame(py::handle object) {
  return reinterpret_cast<PyFrameObject*>(object.ptr());
}

bool is_users(PyFrameObject* frame) {
  // Holds each code object for good, so that a UserLine needs no reference of its own.
  static auto& known = *new ska::flat_hash_map<PyObject*, bool>;
  py::object code = steal(PyFrame_GetCode(frame));
  if (const auto found = known.find(code.ptr()); found != known.end()) return found->second;
  const py::str module = steal(PyFrame_GetGlobals(frame)).attr("get")("__name__", "");
  const py::object package = module.attr("partition")(".")[py::int_(0)];
  const bool is_library = py::handle(library_packages).contains(package);
  return known[code.release().ptr()] = !is_library;
}

py::object innermost_users(py::handle start) {
  auto frame = py::reinterpret_borrow<py::object>(start);
  while (frame && !is_users(as_frame(frame))) frame = steal(PyFrame_GetBack(as_frame(frame)));
  return frame;
}

py::object own_frame() {
  return innermost_users(reinterpret_cast<PyObject*>(PyEval_GetFrame()));
}

py::object caller_of_backward() {
  const py::dict frames = py::handle(PySys_GetObject("_current_frames"))();
  for (const auto& [thread, frame] : frames) {
    const py::object function = frame.attr("f_code").attr("co_name");
    if (!function.equal(py::str("_engine_run_backward"))) continue;
    if (py::object found = innermost_users(frame)) return found;
  }
  return {};
}

UserLine line_of(const py::object& frame) {
  if (!frame) return {};
  const py::object code = steal(PyFrame_GetCode(as_frame(frame)));
  return {reinterpret_cast<PyCodeObject*>(code.ptr()), PyFrame_GetLasti(as_frame(frame))};
}

// Making frame objects could otherwise start a collection, and so run any code.
struct NoCollection {
  const bool was_enabled = PyGC_Disable();
  ~NoCollection() {
    if (was_enabled) PyGC_Enable();
  }
};

}  // namespace

void set_library_packages(PyObject* names) {
  library_packages = Py_NewRef(names);
}

PyFrameObject* user_frame() {
  py::object frame = own_frame();
  if (!frame && torch::autograd::get_current_graph_task_id() != -1) frame = caller_of_backward();
  return as_frame(frame.release());
}

UserLine user_line() {
  if (!Py_IsInitialized()) return {};
  const py::gil_scoped_acquire gil;
  const py::error_scope keep_pending_error;
  const NoCollection no_collection;
  if (const py::object frame = own_frame()) return line_of(frame);

  // Searching the other threads is slow, so it is done once for each backward pass.
  thread_local std::pair<int, UserLine> backward{-1, {}};
  const int pass = torch::autograd::get_current_graph_task_id();
  if (pass != backward.first) backward = {pass, line_of(steal(user_frame()))};
  return backward.second;
}

}  // namespace openreg
