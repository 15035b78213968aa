// For ops without a kernel: copy the operands to the host, run the CPU kernel, copy back.
#include <openreg/boxed.h>
#include <openreg/host_views.h>
#include <torch/library.h>

#include "boxed_values.h"
#include "host_copies.h"
#include "parts.h"
#include "registrations.h"

namespace openreg {
namespace {

template <c10::DispatchKey kCpuKey = c10::DispatchKey::CPU>
void fall_back(const c10::OperatorHandle& handle, c10::Stack* stack) {
  const Op op(handle, DeviceCheck::NoCheck, {}, kCpuKey);
  const auto arguments = kept_arguments(op, *stack);
  const Launch launch(op, c10::ArrayRef<c10::IValue>(arguments));
  run_boxed(launch, *stack);
}

// PyTorch sends convolutions to two stubs that only throw, which hides them from a fallback.
void convolution_fallback(const c10::OperatorHandle&, c10::Stack* stack) {
  fall_back(c10::Dispatcher::singleton().findSchemaOrThrow("aten::convolution", ""), stack);
}

void convolution_backward_fallback(const c10::OperatorHandle& stub, c10::Stack* stack) {
  // The public op has one more argument, bias_sizes, after the three tensors.
  const auto first = stack->end() - stub.schema().arguments().size();
  const int64_t channels = first->toTensor().size(1);
  stack->insert(first + 3, std::vector<int64_t>{channels});
  fall_back(c10::Dispatcher::singleton().findSchemaOrThrow("aten::convolution_backward", ""),
            stack);
}

// These make quantized tensors from dense ones, so the fallback would get them.
constexpr const char* kQuantizers[] = {
    "aten::quantize_per_tensor",
    "aten::quantize_per_tensor.tensor_qparams",
    "aten::quantize_per_tensor.tensors",
    "aten::quantize_per_tensor_dynamic",
    "aten::quantize_per_channel",
    "aten::_make_per_tensor_quantized_tensor",
    "aten::_make_per_channel_quantized_tensor",
};

void refuse(const c10::OperatorHandle&, c10::Stack*) {
  refuse_quantized();
}

template <c10::BoxedKernel::BoxedKernelFunction* kKernel>
void set_fallback(c10::DispatchKey key) {
  auto* library = new torch::Library(torch::Library::IMPL, "_", key, __FILE__, __LINE__);
  library->fallback(torch::CppFunction::makeFromBoxedFunction<kKernel>());
}

}  // namespace

void run_fallback(const Launch& launch, c10::Stack& stack) {
  const c10::OperatorHandle& op = launch.op().handle();
  const c10::DispatchKey cpu_key = launch.op().cpu_keys().highestPriorityTypeId();
  TORCH_CHECK_NOT_IMPLEMENTED(op.hasComputedKernelForDispatchKey(cpu_key), "Could not run '",
                              launch.op().name(), "' on ", c10::get_privateuse1_backend(),
                              ": it has no kernel there, and no '", cpu_key,
                              "' kernel to fall back to. Register one with torch.library.");
  report_fallback(launch.op().name());

  const auto& arguments = op.schema().arguments();
  HostCopies copies(launch);
  c10::Stack host;
  for (const c10::IValue& value : torch::jit::last(stack, arguments.size())) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        !value.isStorage(), launch.op().name(), " takes a storage, so it ",
        "cannot run on copies. List it in the backend's YAML, as openreg.yaml does.");
    if (kind_of(arguments[host.size()]) == c10::TypeKind::GeneratorType) {
      host.emplace_back(host_generator(value.toOptional<at::Generator>(), launch.device()));
    } else if (value.isDevice() && value.toDevice().type() == kDeviceType) {
      host.emplace_back(c10::Device(c10::kCPU));
    } else {
      host.push_back(map_tensors(value, [&](const at::Tensor& t) { return copies.copy(t); }));
    }
  }
  op.redispatchBoxed(launch.op().cpu_keys(), &host);
  copies.write_back();

  torch::jit::drop(stack, arguments.size());
  for (const c10::IValue& result : host) {
    stack.push_back(map_tensors(result, [&](const at::Tensor& t) { return copies.adopt(t); }));
  }
}

void register_fallback() {
  using c10::DispatchKey;
  using torch::CppFunction;
  set_fallback<fall_back<DispatchKey::CPU>>(DispatchKey::PrivateUse1);
  set_fallback<fall_back<DispatchKey::SparseCPU>>(DispatchKey::SparsePrivateUse1);
  set_fallback<fall_back<DispatchKey::SparseCsrCPU>>(DispatchKey::SparseCsrPrivateUse1);
  set_fallback<fall_back<DispatchKey::NestedTensorCPU>>(DispatchKey::NestedTensorPrivateUse1);
  set_fallback<refuse>(DispatchKey::QuantizedPrivateUse1);

  auto* aten = new auto(MAKE_TORCH_LIBRARY_IMPL(aten, PrivateUse1));
  const auto unless_listed = [&](const char* name, CppFunction kernel) {
    const auto op = c10::Dispatcher::singleton().findOp(torch::jit::parseName(name));
    if (op && !op->hasKernelForDispatchKey(DispatchKey::PrivateUse1))
      aten->impl(name, std::move(kernel));
  };
  unless_listed("aten::convolution_overrideable",
                CppFunction::makeFromBoxedFunction<&convolution_fallback>());
  unless_listed("aten::convolution_backward_overrideable",
                CppFunction::makeFromBoxedFunction<&convolution_backward_fallback>());
  for (const char* name : kQuantizers)
    unless_listed(name, CppFunction::makeFromBoxedFunction<&refuse>());
}

}  // namespace openreg
