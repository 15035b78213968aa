// Reference kernels: ATen's CPU kernel, run in place on device memory.
#pragma once

#include <openreg/host_views.h>

#include <tuple>
#include <type_traits>
#include <vector>

namespace openreg {

// An op's results are either all fresh values or all references to its own written arguments.
template <class Result>
constexpr bool kReturnsArguments = std::is_reference_v<Result> || std::is_void_v<Result>;
template <class... Tensors>
constexpr bool kReturnsArguments<std::tuple<Tensors&...>> = true;

namespace detail {

template <class T>
const T& to_host(HostViews&, const T& value) {
  return value;
}
inline const at::Tensor& to_host(HostViews& views, const at::Tensor& tensor) {
  return views.view(tensor);
}
inline at::Tensor& to_host(HostViews& views, at::Tensor& tensor) {
  return const_cast<at::Tensor&>(views.view(tensor));
}
inline std::optional<at::Tensor> to_host(HostViews& views,
                                         const std::optional<at::Tensor>& tensor) {
  return tensor ? std::optional(views.view(*tensor)) : std::nullopt;
}
inline std::optional<c10::Device> to_host(HostViews&, const std::optional<c10::Device>&) {
  return c10::Device(c10::kCPU);
}
inline std::optional<at::Generator> to_host(HostViews& views,
                                            const std::optional<at::Generator>& generator) {
  return host_generator(generator, views.launch().device());
}

// Owns a list's views for the length of a call, and stands in for either kind of list.
struct HostList {
  c10::SmallVector<at::Tensor, 4> tensors;
  operator at::TensorList() const { return tensors; }
  operator at::ITensorListRef() const { return at::TensorList(tensors); }
};
OPENREG_API HostList to_host(HostViews& views, const at::ITensorListRef& tensors);
inline HostList to_host(HostViews& views, const at::TensorList& tensors) {
  return to_host(views, at::ITensorListRef(tensors));
}
OPENREG_API c10::List<std::optional<at::Tensor>> to_host(
    HostViews& views, const c10::List<std::optional<at::Tensor>>& tensors);

template <class T>
void to_device(HostViews&, T&) {}
inline void to_device(HostViews& views, at::Tensor& result) {
  views.adopt(result);
}
inline void to_device(HostViews& views, std::vector<at::Tensor>& results) {
  for (auto& result : results) views.adopt(result);
}
template <class... Results>
void to_device(HostViews& views, std::tuple<Results...>& results) {
  std::apply([&](auto&... result) { (to_device(views, result), ...); }, results);
}

template <class T>
decltype(auto) pass(HostViews& views, std::remove_reference_t<T>& argument) {
  if constexpr (std::is_same_v<T, at::Tensor&>) {
    return to_host(views, argument);
  } else {
    return to_host(views, std::as_const(argument));
  }
}

}  // namespace detail

// Calls `redispatch` for the CPU on host views. Returns nothing where the op returns its arguments.
template <class Result, class... Args>
auto run_reference(const Launch& launch, Result (*redispatch)(c10::DispatchKeySet, Args...),
                   std::type_identity_t<Args>... args) {
  const c10::DispatchKeySet cpu = launch.op().cpu_keys();
  HostViews views(launch);
  if constexpr (kReturnsArguments<Result>) {
    redispatch(cpu, detail::pass<Args>(views, args)...);
    views.write_back();
  } else {
    Result result = redispatch(cpu, detail::pass<Args>(views, args)...);
    views.write_back();
    detail::to_device(views, result);
    return result;
  }
}

}  // namespace openreg
