#include "kernel_call.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/OpMathType.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/jit/python/pybind_utils.h>

#include "../aten/transfer.h"
#include "../runtime/generator.h"
#include "callbacks.h"

namespace openreg {
namespace {

using Access = ArrayViews::Access;
using at::Tensor;

bool is_written(const c10::Argument& argument) {
  return argument.alias_info() && argument.alias_info()->isWrite();
}

bool has_strides_of(const Tensor& tensor, const Tensor& predicted) {
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    if (tensor.size(dim) > 1 && tensor.stride(dim) != predicted.stride(dim)) return false;
  }
  return true;
}

// NumPy keeps its floating-point warnings in a context variable. np.errstate costs more than an op.
py::object enter_quiet_numpy() {
  static py::handle quiet;
  if (!quiet) quiet = callback("quiet_numpy_context")().release();
  auto context = py::reinterpret_steal<py::object>(PyContext_Copy(quiet.ptr()));
  if (!context || PyContext_Enter(context.ptr()) != 0) throw py::error_already_set();
  return context;
}

}  // namespace

Tensor allocate_like(const Tensor& predicted, at::Device device) {
  return at::empty_strided(predicted.sizes(), predicted.strides(),
                           at::dtype(predicted.dtype()).device(device));
}

KernelCall::KernelCall(const PythonKernel& kernel, const Launch& launch,
                       const Prediction& prediction)
    : kernel_(kernel),
      launch_(launch),
      prediction_(prediction),
      arrays_(kernel.has_dim && (prediction.outputs || prediction.outputs_are_sized)) {
  if (!kernel.takes_tensors) prepare_operands(launch);
}

c10::Stack KernelCall::run(c10::ArrayRef<c10::IValue> inputs, at::TensorList outputs) {
  // Autocast has had its say about this op, and has none about the ops that make it up.
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
  const py::object context = kernel_.takes_tensors ? py::object() : enter_quiet_numpy();
  const auto leave = c10::make_scope_exit([&] {
    if (context) PyContext_Exit(context.ptr());
  });
  outputs_ = outputs;
  const py::object returned = call(inputs);

  c10::Stack stack;
  const auto& returns = kernel_.declared.schema().returns();
  if (kernel_.fills_outputs) {
    if (!prediction_.outputs_are_sized) stack.assign(outputs.begin(), outputs.end());
  } else if (returns.size() == 1 && is_written(returns[0])) {
    stack.push_back(inputs[0]);
  } else if (!returns.empty()) {
    stack = results(returned);
  }
  arrays_.write_back();
  return stack;
}

py::object KernelCall::call(c10::ArrayRef<c10::IValue> inputs) {
  const auto& declared = kernel_.declared.schema().arguments();
  c10::SmallVector<py::object, 12> values;
  for (size_t i = 0; i < inputs.size(); ++i) values.push_back(argument(declared[i], inputs[i]));
  if (kernel_.fills_outputs) {
    for (const Tensor& tensor : outputs_) values.push_back(output(tensor));
    TORCH_CHECK_NOT_IMPLEMENTED(
        values.size() == declared.size(), "The outputs of ", launch_.op().name(),
        " cannot be sized ahead. Declare its kernel for the functional form, and return them.");
  }
  c10::SmallVector<PyObject*, 12> pointers;
  for (const py::object& value : values) pointers.push_back(value.ptr());
  const size_t keyword_count = kernel_.keywords.size();
  PyObject* returned =
      PyObject_Vectorcall(kernel_.function.ptr(), pointers.data(), values.size() - keyword_count,
                          keyword_count ? kernel_.keywords.ptr() : nullptr);
  if (!returned) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(returned);
}

at::ScalarType KernelCall::shown_as(at::ScalarType dtype) const {
  const bool is_narrow = at::isReducedFloatingType(dtype) && kernel_.widens;
  return is_narrow || dtype == at::kComplexHalf ? at::toOpMathType(dtype) : dtype;
}

py::object KernelCall::argument(const c10::Argument& declared, const c10::IValue& value) {
  if (value.isTensor()) return input(declared, value.toTensor());
  if (value.isList() && !value.isIntList()) {
    py::list items;
    for (const c10::IValue& item : value.toListRef()) items.append(argument(declared, item));
    return std::move(items);
  }
  if (kernel_.takes_tensors) return to_python(declared, value);
  const c10::TypeKind kind = kind_of(declared);
  if (kind == c10::TypeKind::GeneratorType) {
    const auto [seed, offset] = advance(value.toOptional<at::Generator>(), launch_.device());
    return callback("numpy_generator")(seed, offset);
  }
  if (kind == c10::TypeKind::ScalarTypeType && !value.isNone()) {
    return py::reinterpret_borrow<py::object>(numpy_dtype(shown_as(value.toScalarType())));
  }
  return to_python(declared, value);
}

py::object KernelCall::input(const c10::Argument& declared, const Tensor& tensor) {
  if (!tensor.defined()) return py::none();
  const size_t position = &declared - kernel_.declared.schema().arguments().data();
  const bool written = is_written(declared) || launch_.op().updates_silently(position);
  if (kernel_.takes_tensors) {
    return to_python(declared, written ? tensor : tensor.resolve_conj().resolve_neg());
  }
  const bool selects = tensor.scalar_type() == at::kBool &&
                       (declared.name() == "condition" || declared.name() == "mask");
  const bool is_promoted = prediction_.promoted && !selects && !written &&
                           declared.type()->kind() != c10::TypeKind::ListType;
  const at::ScalarType dtype = is_promoted ? *prediction_.promoted : tensor.scalar_type();
  const at::ScalarType shown = shown_as(dtype);
  if (shown != dtype) narrow_dtype_ = dtype;
  // As on CUDA, tensors are rounded to a narrow dtype first, and numbers are not.
  const bool rounds = shown != dtype && tensor.scalar_type() != dtype && !tensor.is_cpu();
  if (rounds) return arrays_.view(tensor.to(dtype), shown, Access::Read);
  return arrays_.view(tensor, shown, written ? Access::Update : Access::Read);
}

py::object KernelCall::output(const Tensor& tensor) {
  if (kernel_.takes_tensors) return py::cast(tensor);
  const at::ScalarType own = tensor.scalar_type();
  const bool is_cast = prediction_.promoted && c10::canCast(*prediction_.promoted, own);
  return arrays_.view(tensor, shown_as(is_cast ? *prediction_.promoted : own), Access::Write);
}

c10::Stack KernelCall::results(const py::object& returned) {
  const auto& declared = kernel_.declared.schema().returns();
  if (declared.size() == 1) return {result(declared[0], returned)};
  const bool is_sequence = PyTuple_Check(returned.ptr()) || PyList_Check(returned.ptr());
  if (!is_sequence || py::len(returned) != declared.size()) refuse_type(returned);
  c10::Stack stack;
  for (const py::handle item : returned) stack.push_back(result(declared[stack.size()], item));
  return stack;
}

c10::IValue KernelCall::result(const c10::Argument& declared, py::handle value) {
  // A view is passed on as it is.
  if (!declared.alias_info()) {
    if (declared.type()->kind() == c10::TypeKind::TensorType) return store(value);
    if (*declared.type() == *c10::ListType::ofTensors()) {
      if (!PyTuple_Check(value.ptr()) && !PyList_Check(value.ptr())) refuse_type(value);
      c10::List<Tensor> tensors;
      for (const py::handle item : value) tensors.push_back(store(item));
      return tensors;
    }
  }
  try {
    return torch::jit::toIValue(value, declared.real_type());
  } catch (const py::cast_error&) {
    refuse_type(value);
  }
}

Tensor KernelCall::store(py::handle value) {
  const size_t index = stored_++;
  const Tensor output = index < outputs_.size() ? outputs_[index] : Tensor();
  Tensor predicted = prediction_.outputs_are_sized ? output : Tensor();
  if (prediction_.outputs) {
    if (index >= prediction_.outputs->size()) refuse("a list of length", stored_, index);
    predicted = (*prediction_.outputs)[index];
    if (!predicted.defined()) return {};
  }
  // Of several results, those that nobody asked for may be left out. The first of a forward op is
  // always wanted.
  if (value.is_none() && kernel_.declared.schema().returns().size() > 1 &&
      (index > 0 || launch_.op().name().find("backward") != std::string::npos)) {
    return {};
  }
  return kernel_.takes_tensors ? store_tensor(value, predicted, output)
                               : store_array(value, predicted, output);
}

Tensor KernelCall::store_array(py::handle value, const Tensor& predicted, Tensor output) {
  const bool is_numeric = py::isinstance<py::array>(value) || PyNumber_Check(value.ptr());
  if (!is_numeric || THPVariable_Check(value.ptr())) refuse_type(value);
  const py::array array = py::array::ensure(value);
  if (!array) refuse_type(value);
  const at::IntArrayRef shape(array.shape(), array.ndim());
  const auto has_dtype = [&](at::ScalarType dtype) {
    const py::handle wanted = numpy_dtype(dtype);
    return array.dtype().is(wanted) || array.dtype().equal(wanted);
  };

  if (predicted.defined()) {
    const bool is_scalar_as_vector = kernel_.has_dim && predicted.dim() == 0 && array.size() == 1;
    if (shape != predicted.sizes() && !is_scalar_as_vector)
      refuse("shape", shape, predicted.sizes());
    const at::ScalarType wanted = predicted.scalar_type();
    if (!has_dtype(shown_as(wanted)) &&
        !has_dtype(shown_as(prediction_.promoted.value_or(wanted))) &&
        torch_dtype(array) != wanted) {
      refuse("dtype", std::string(py::str(array.dtype())),
             std::string(py::str(numpy_dtype(shown_as(wanted)))));
    }
    if (!output.defined()) output = allocate_like(predicted, launch_.device());
  } else {
    const bool was_widened = narrow_dtype_ && has_dtype(shown_as(*narrow_dtype_));
    const at::ScalarType dtype = was_widened ? *narrow_dtype_ : torch_dtype(array);
    if (!output.defined()) output = at::empty(shape, at::dtype(dtype).device(launch_.device()));
    TORCH_CHECK(output.scalar_type() == dtype, "Expected out tensor to have dtype ", dtype,
                ", but got ", output.scalar_type(), " instead");
    at::native::resize_output(output, shape);
    at::assert_no_internal_overlap(output);
  }
  const py::object target = arrays_.view(output, shown_as(output.scalar_type()), Access::Write);
  if (py::detail::npy_api::get().PyArray_CopyInto_(target.ptr(), array.ptr()) != 0) {
    throw py::error_already_set();
  }
  return output;
}

Tensor KernelCall::store_tensor(py::handle value, const Tensor& predicted, Tensor output) {
  if (!THPVariable_Check(value.ptr())) refuse_type(value);
  const Tensor& tensor = THPVariable_Unpack(value.ptr());
  if (tensor.device() != launch_.device()) refuse("device", tensor.device(), launch_.device());
  if (predicted.defined()) {
    if (tensor.sizes() != predicted.sizes()) refuse("shape", tensor.sizes(), predicted.sizes());
    const bool is_promoted = tensor.scalar_type() == prediction_.promoted;
    if (tensor.dtype() != predicted.dtype() && !(is_promoted && output.defined())) {
      refuse("dtype", tensor.dtype(), predicted.dtype());
    }
  } else if (output.defined()) {
    at::native::resize_output(output, tensor.sizes());
  }
  if (output.defined()) return output.copy_(tensor);
  if (tensor.layout() != at::kStrided || tensor.is_nested()) return tensor;

  // A result must be new, and laid out as compiled code expects.
  const bool is_alias = std::ranges::any_of(launch_.operands(), [&](const Operand& operand) {
    return operand.tensor->unsafe_storage().is_alias_of(tensor.storage());
  });
  if (!predicted.defined()) return is_alias ? tensor.clone() : tensor;
  if (!is_alias && has_strides_of(tensor, predicted) && tensor.storage_offset() == 0) return tensor;
  return allocate_like(predicted, launch_.device()).copy_(tensor);
}

void KernelCall::refuse_type(py::handle value) const {
  TORCH_CHECK_TYPE(false, "The Python kernel for ", launch_.op().name(), " returned ",
                   Py_TYPE(value.ptr())->tp_name, ". It should return ",
                   kernel_.takes_tensors ? "tensors" : "arrays",
                   " as its schema says: ", kernel_.declared.schema());
}

void KernelCall::refuse(const char* what, const auto& actual, const auto& expected) const {
  TORCH_CHECK(false, "The Python kernel for ", launch_.op().name(), " returned ", what, " ", actual,
              ", but should return ", what, " ", expected, " for these arguments.");
}

}  // namespace openreg
