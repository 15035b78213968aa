// Recurrent layers, a whole sequence at a time.
//
// Off the CPU, PyTorch's composites make both matrix products at every step. These make the input's
// once for the sequence, and give LSTMs to oneDNN's layer kernel. All that they call are ordinary
// ops, so autograd needs nothing more. What they do not expect goes to PyTorch's composite.
#include <ATen/Context.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/gru_native.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/mkldnn_rnn_layer.h>
#include <ATen/ops/rnn_relu_native.h>
#include <ATen/ops/rnn_tanh_native.h>
#include <ATen/ops/stack.h>
#include <openreg/op.h>

#include "PrivateUse1NativeFunctions.h"

namespace openreg::backend {
namespace {

using at::Tensor;
using at::TensorList;

// The hidden state, and for an LSTM the cell's after it.
using State = c10::SmallVector<Tensor, 2>;
// Each takes the input's and the hidden state's gates, and may overwrite the latter.
using Cell = State (*)(const Tensor& input, const Tensor& hidden, const State& state);

State tanh_cell(const Tensor& input, const Tensor& hidden, const State&) {
  return {hidden.add_(input).tanh_()};
}

State relu_cell(const Tensor& input, const Tensor& hidden, const State&) {
  return {hidden.add_(input).relu_()};
}

State gru_cell(const Tensor& input, const Tensor& hidden, const State& state) {
  const int64_t size = state[0].size(1);
  const auto inputs = input.unsafe_split(2 * size, 1), hiddens = hidden.unsafe_split(2 * size, 1);
  const auto gates = inputs[0].add(hiddens[0]).sigmoid_().unsafe_chunk(2, 1);
  return {inputs[1].addcmul(gates[0], hiddens[1]).tanh_().lerp(state[0], gates[1])};
}

State lstm_cell(const Tensor& input, const Tensor& hidden, const State& state) {
  const auto gates = hidden.add_(input).unsafe_chunk(4, 1);
  const Tensor cell =
      gates[1].sigmoid().mul(state[1]).addcmul_(gates[0].sigmoid(), gates[2].tanh());
  return {gates[3].sigmoid().mul(cell.tanh()), cell};
}

struct Layers {
  Cell cell;
  TensorList initial;
  TensorList weights;
  bool has_biases;
  int64_t count;
  double dropout;
  bool train;
  bool bidirectional;

  int64_t directions() const { return bidirectional ? 2 : 1; }
  size_t weights_each() const { return has_biases ? 4 : 2; }

  bool can_run(const Tensor& input, int64_t batch) const {
    const auto is_plain = [&](const Tensor& tensor) {
      return tensor.device() == input.device() && tensor.dtype() == input.dtype() &&
             !at::isTensorSubclassLike(tensor) && !tensor._fw_grad(0).defined();
    };
    const auto fits = [&](const Tensor& state) {
      return is_plain(state) && state.dim() == 3 && state.sizes() == initial[0].sizes() &&
             state.size(0) == count * directions() && state.size(1) == batch;
    };
    // The fused cells keep a 16-bit state's sums in 32 bits, as CUDA's do.
    const bool is_autocast =
        !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastPrivateUse1);
    return (input.scalar_type() == at::kFloat || input.scalar_type() == at::kDouble) &&
           !is_autocast && is_plain(input) && input.numel() > 0 &&
           initial.size() == (cell == lstm_cell ? 2 : 1) && std::ranges::all_of(initial, fits) &&
           weights.size() == count * directions() * weights_each() &&
           std::ranges::all_of(weights, is_plain);
  }

  // `steps` has the batch size of each step of a packed sequence, and is empty for a padded one.
  Tensor by_steps(const Tensor& input, at::IntArrayRef steps, TensorList own, bool reverse,
                  State& state) const {
    const Tensor all = at::linear(input, own[0], has_biases ? own[2] : Tensor());
    std::vector<Tensor> results = steps.empty() ? all.unbind() : all.split_with_sizes(steps);
    const int64_t batch = state[0].size(0);
    for (size_t i = 0; i < results.size(); ++i) {
      Tensor& step = results[reverse ? results.size() - 1 - i : i];
      const int64_t active = step.size(0);
      State next = state;
      for (Tensor& part : next) part = active == batch ? part : part.narrow(0, 0, active);
      next = cell(step, at::linear(next[0], own[1], has_biases ? own[3] : Tensor()), next);
      step = next[0];
      for (size_t j = 0; j < state.size(); ++j) {
        state[j] = active == batch ? next[j] : at::cat({next[j], state[j].slice(0, active)});
      }
    }
    return steps.empty() ? at::stack(results) : at::cat(results);
  }

  Tensor by_onednn(const Tensor& input, TensorList own, bool reverse, State& state) const {
    constexpr int64_t kLstm = 2;
    const auto bias = [&](size_t i) {
      return has_biases ? own[2 + i] : own[i].new_zeros(own[i].sizes());
    };
    auto [output, hidden, cell_state, workspace] = at::mkldnn_rnn_layer(
        input.contiguous(), own[0], own[1], bias(0), bias(1), state[0].contiguous(),
        state[1].contiguous(), reverse, {}, kLstm, state[0].size(1), count, has_biases,
        bidirectional, /*batch_first=*/false, train);
    state = {hidden, cell_state};
    return output;
  }

  // Returns the output, then the final states.
  State run(Tensor input, at::IntArrayRef steps) const {
    const bool has_kernel = cell == lstm_cell && steps.empty() &&
                            input.scalar_type() == at::kFloat && at::Context::hasMKLDNN() &&
                            at::globalContext().userEnabledMkldnn() &&
                            kernel_mode() == KernelMode::All;
    std::vector<std::vector<Tensor>> finals(initial.size());
    for (int64_t layer = 0; layer < count; ++layer) {
      if (layer > 0 && dropout != 0) input = at::dropout(input, dropout, train);
      std::vector<Tensor> outputs;
      for (int64_t direction = 0; direction < directions(); ++direction) {
        const int64_t index = layer * directions() + direction;
        const TensorList own = weights.slice(index * weights_each(), weights_each());
        State state;
        for (const Tensor& all : initial) state.push_back(all[index]);
        outputs.push_back(has_kernel ? by_onednn(input, own, direction, state)
                                     : by_steps(input, steps, own, direction, state));
        for (size_t i = 0; i < state.size(); ++i) finals[i].push_back(state[i]);
      }
      input = bidirectional ? at::cat(outputs, -1) : outputs[0];
    }
    State results{input};
    for (const auto& states : finals) results.push_back(at::stack(states));
    return results;
  }
};

template <class Result>
Result to_tuple(const State& tensors) {
  Result result;
  const Tensor* next = tensors.begin();
  std::apply([&](auto&... item) { ((item = *next++), ...); }, result);
  return result;
}

template <class Result, class Hidden>
Result padded(Result (*stock)(const Tensor&, Hidden, TensorList, bool, int64_t, double, bool, bool,
                              bool),
              Cell cell, const Tensor& input, std::type_identity_t<Hidden> hx, TensorList params,
              bool has_biases, int64_t num_layers, double dropout, bool train, bool bidirectional,
              bool batch_first) {
  const Layers layers{cell, hx, params, has_biases, num_layers, dropout, train, bidirectional};
  if (at::isTensorSubclassLike(input) || input.dim() != 3 ||
      !layers.can_run(input, input.size(batch_first ? 0 : 1))) {
    return stock(input, hx, params, has_biases, num_layers, dropout, train, bidirectional,
                 batch_first);
  }
  State results = layers.run(batch_first ? input.transpose(0, 1) : input, {});
  if (batch_first) results[0] = results[0].transpose(0, 1);
  return to_tuple<Result>(results);
}

template <class Result, class Hidden>
Result packed(Result (*stock)(const Tensor&, const Tensor&, Hidden, TensorList, bool, int64_t,
                              double, bool, bool),
              Cell cell, const Tensor& data, const Tensor& batch_sizes,
              std::type_identity_t<Hidden> hx, TensorList params, bool has_biases,
              int64_t num_layers, double dropout, bool train, bool bidirectional) {
  const Layers layers{cell, hx, params, has_biases, num_layers, dropout, train, bidirectional};
  TORCH_CHECK(batch_sizes.is_cpu(), "batch_sizes tensor should be on CPU, but got ",
              batch_sizes.device());
  if (at::isTensorSubclassLike(batch_sizes) || batch_sizes.numel() == 0 || data.dim() != 2 ||
      !layers.can_run(data, batch_sizes[0].item<int64_t>())) {
    return stock(data, batch_sizes, hx, params, has_biases, num_layers, dropout, train,
                 bidirectional);
  }
  const Tensor steps = batch_sizes.contiguous();
  const State results =
      layers.run(data, {steps.const_data_ptr<int64_t>(), static_cast<size_t>(steps.numel())});
  return to_tuple<Result>(results);
}

}  // namespace

std::tuple<Tensor, Tensor, Tensor> Kernels::lstm(const Tensor& input, TensorList hx,
                                                 TensorList params, bool has_biases,
                                                 int64_t num_layers, double dropout, bool train,
                                                 bool bidirectional, bool batch_first) {
  return padded(at::native::lstm, lstm_cell, input, hx, params, has_biases, num_layers, dropout,
                train, bidirectional, batch_first);
}

std::tuple<Tensor, Tensor, Tensor> Kernels::lstm(const Tensor& data, const Tensor& batch_sizes,
                                                 TensorList hx, TensorList params, bool has_biases,
                                                 int64_t num_layers, double dropout, bool train,
                                                 bool bidirectional) {
  return packed(at::native::lstm, lstm_cell, data, batch_sizes, hx, params, has_biases, num_layers,
                dropout, train, bidirectional);
}

std::tuple<Tensor, Tensor> Kernels::gru(const Tensor& input, const Tensor& hx, TensorList params,
                                        bool has_biases, int64_t num_layers, double dropout,
                                        bool train, bool bidirectional, bool batch_first) {
  return padded(at::native::gru, gru_cell, input, hx, params, has_biases, num_layers, dropout,
                train, bidirectional, batch_first);
}

std::tuple<Tensor, Tensor> Kernels::gru(const Tensor& data, const Tensor& batch_sizes,
                                        const Tensor& hx, TensorList params, bool has_biases,
                                        int64_t num_layers, double dropout, bool train,
                                        bool bidirectional) {
  return packed(at::native::gru, gru_cell, data, batch_sizes, hx, params, has_biases, num_layers,
                dropout, train, bidirectional);
}

std::tuple<Tensor, Tensor> Kernels::rnn_tanh(const Tensor& input, const Tensor& hx,
                                             TensorList params, bool has_biases, int64_t num_layers,
                                             double dropout, bool train, bool bidirectional,
                                             bool batch_first) {
  return padded(at::native::rnn_tanh, tanh_cell, input, hx, params, has_biases, num_layers, dropout,
                train, bidirectional, batch_first);
}

std::tuple<Tensor, Tensor> Kernels::rnn_tanh(const Tensor& data, const Tensor& batch_sizes,
                                             const Tensor& hx, TensorList params, bool has_biases,
                                             int64_t num_layers, double dropout, bool train,
                                             bool bidirectional) {
  return packed(at::native::rnn_tanh, tanh_cell, data, batch_sizes, hx, params, has_biases,
                num_layers, dropout, train, bidirectional);
}

std::tuple<Tensor, Tensor> Kernels::rnn_relu(const Tensor& input, const Tensor& hx,
                                             TensorList params, bool has_biases, int64_t num_layers,
                                             double dropout, bool train, bool bidirectional,
                                             bool batch_first) {
  return padded(at::native::rnn_relu, relu_cell, input, hx, params, has_biases, num_layers, dropout,
                train, bidirectional, batch_first);
}

std::tuple<Tensor, Tensor> Kernels::rnn_relu(const Tensor& data, const Tensor& batch_sizes,
                                             const Tensor& hx, TensorList params, bool has_biases,
                                             int64_t num_layers, double dropout, bool train,
                                             bool bidirectional) {
  return packed(at::native::rnn_relu, relu_cell, data, batch_sizes, hx, params, has_biases,
                num_layers, dropout, train, bidirectional);
}

}  // namespace openreg::backend
