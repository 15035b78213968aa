// Every place where the runtime calls into Python.
#include "callbacks.h"

#include <openreg/boxed.h>
#include <torch/csrc/DynamicTypes.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "../aten/registrations.h"
#include "../runtime/gil.h"

namespace py = pybind11;

namespace openreg {
namespace {

// Never released: there is no interpreter left by the time statics are destroyed.
py::handle python_kernels;
py::handle fallback_callback;

thread_local StructuredPythonCall* structured_call = nullptr;

// python_error is the type that autograd carries across threads with its traceback.
template <class Function>
void in_python(Function function) {
  const py::gil_scoped_acquire gil;
  try {
    function();
  } catch (py::error_already_set& raised) {
    raised.restore();
    python_error error;
    error.persist();
    throw error;
  }
}

// An IValue holds these enums as integers. Only the schema knows what they are.
py::object to_python(const c10::Argument& argument, const c10::IValue& value) {
  if (value.isInt()) {
    const auto optional = argument.real_type()->cast<c10::OptionalType>();
    switch ((optional ? optional->getElementType() : argument.real_type())->kind()) {
      case c10::TypeKind::ScalarTypeType:
        return py::cast(value.toScalarType());
      case c10::TypeKind::MemoryFormatType:
        return py::cast(value.toMemoryFormat());
      case c10::TypeKind::LayoutType:
        return py::reinterpret_borrow<py::object>(
            reinterpret_cast<PyObject*>(torch::getTHPLayout(value.toLayout())));
      default:
        break;
    }
  }
  return torch::jit::toPyObject(value);
}

py::object call_kernel(const Op& op, c10::ArrayRef<c10::IValue> values) {
  const py::object kernel = python_kernels.attr("get")(op.name());
  TORCH_CHECK_NOT_IMPLEMENTED(!kernel.is_none(), op.name(), " is listed under 'python', but no ",
                              "function is declared for it. Import the module with its @kernel.");
  const auto& arguments = op.handle().schema().arguments();
  py::list args;
  py::dict kwargs;
  for (size_t i = 0; i < values.size(); ++i) {
    py::object value = to_python(arguments[i], values[i]);
    if (arguments[i].kwarg_only()) {
      kwargs[py::str(arguments[i].name())] = std::move(value);
    } else {
      args.append(std::move(value));
    }
  }
  // Autocast has had its say about this op, and has none about the ops that make it up.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  return kernel(*args, **kwargs);
}

c10::Stack to_results(const Op& op, const py::object& returned) {
  const auto& expected = op.handle().schema().returns();
  const bool is_sequence =
      py::isinstance<py::tuple>(returned) || py::isinstance<py::list>(returned);
  const py::tuple items =
      expected.size() > 1 && is_sequence ? py::tuple(returned) : py::make_tuple(returned);
  const auto refuse = [&] {
    TORCH_CHECK_TYPE(false, "The Python kernel for ", op.name(), " returned ",
                     Py_TYPE(returned.ptr())->tp_name,
                     ", which does not match its schema: ", op.handle().schema());
  };
  if (items.size() != expected.size()) refuse();
  c10::Stack results;
  try {
    for (size_t i = 0; i < expected.size(); ++i) {
      results.push_back(torch::jit::toIValue(items[i], expected[i].real_type()));
    }
  } catch (const py::cast_error&) {
    refuse();
  }
  return results;
}

// An in-place or out= op returns its own arguments, so its kernel need not.
bool has_fresh_results(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.returns(), [](const c10::Argument& result) {
    return !result.alias_info() || !result.alias_info()->isWrite();
  });
}

}  // namespace

void set_python_callbacks(py::dict kernels, py::object on_fallback) {
  python_kernels = kernels.release();
  fallback_callback = on_fallback.release();
}

void without_gil(c10::function_ref<void()> wait) {
  std::optional<py::gil_scoped_release> released;
  if (Py_IsInitialized() && PyGILState_Check()) released.emplace();
  wait();
}

void report_fallback(const std::string& op) {
  in_python([&] { fallback_callback(op); });
}

void run_python(const Launch& launch, c10::Stack& stack) {
  const Op& op = launch.op();
  const size_t argument_count = op.handle().schema().arguments().size();
  c10::Stack results;
  in_python([&] {
    const py::object returned = call_kernel(op, torch::jit::last(stack, argument_count));
    if (has_fresh_results(op.handle().schema())) results = to_results(op, returned);
  });
  torch::jit::drop(stack, argument_count);
  stack.insert(stack.end(), results.begin(), results.end());
}

void StructuredPythonCall::enter() {
  outer_ = std::exchange(structured_call, this);
}

StructuredPythonCall::~StructuredPythonCall() {
  structured_call = outer_;
}

void StructuredPythonCall::run(at::TensorList outputs) {
  StructuredPythonCall& call = *structured_call;
  call.stack_.insert(call.stack_.end(), outputs.begin(), outputs.end());
  in_python([&] { call_kernel(call.out_op_, call.stack_); });
}

}  // namespace openreg
