// The state is CUDA's, a seed and then an offset in 16 bytes, because DTensor edits those bytes.
#include "generator.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/EmptyTensor.h>
#include <openreg/host_views.h>

#include <cstring>

namespace openreg {
namespace {

// CUDA's offsets are multiples of 4, and code written for it checks that.
constexpr uint64_t kOffsetStep = 4;

using State = GeneratorState;

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  DeviceGenerator(c10::DeviceIndex device, State state)
      : GeneratorImpl({kDeviceType, device}, c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        state_(state) {}

  static c10::DeviceType device_type() { return kDeviceType; }

  void set_current_seed(uint64_t seed) override { state_ = {seed, 0}; }
  uint64_t current_seed() const override { return state_.seed; }
  uint64_t get_offset() const override { return state_.offset; }

  void set_offset(uint64_t offset) override {
    TORCH_CHECK(offset % kOffsetStep == 0, "offset must be a multiple of ", kOffsetStep);
    state_.offset = offset;
  }

  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return state_.seed;
  }

  void set_state(const c10::TensorImpl& bytes) override {
    at::detail::check_rng_state(bytes);
    TORCH_CHECK(bytes.numel() == sizeof(State), "RNG state is wrong size: expected ", sizeof(State),
                " bytes, from a generator of ", c10::get_privateuse1_backend(), ", but got ",
                bytes.numel());
    State state{};
    std::memcpy(&state, bytes.data(), sizeof(State));
    set_offset(state.offset);
    state_.seed = state.seed;
  }

  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const at::TensorBase bytes = at::detail::empty_cpu({sizeof(State)}, at::kByte);
    std::memcpy(bytes.mutable_data_ptr(), &state_, sizeof(State));
    return bytes.getIntrusivePtr();
  }

  State advance() {
    const std::lock_guard lock(mutex_);
    return std::exchange(state_, {state_.seed, state_.offset + kOffsetStep});
  }

 private:
  DeviceGenerator* clone_impl() const override {
    return new DeviceGenerator(device_.index(), state_);
  }

  State state_;
};

// SplitMix64's increment and finaliser.
constexpr uint64_t kGoldenGamma = 0x9e3779b97f4a7c15;
constexpr uint64_t mix(uint64_t z) {
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

// Fills the whole engine. Seeding it instead would keep 32 bits, and streams would repeat.
void fill(at::mt19937_data_pod& engine, State state) {
  uint64_t counter = mix(mix(state.seed + kGoldenGamma) + state.offset);
#pragma GCC unroll 8
  for (int i = 0; i < at::MERSENNE_STATE_N; i += 2) {
    // One multiplication per draw, as in wyrand: this loop is most of a small random op's overhead.
    counter += kGoldenGamma;
    const auto product = static_cast<unsigned __int128>(counter) * (counter ^ 0xe7037ed1a0b428db);
    const auto bits = static_cast<uint64_t>(product ^ (product >> 64));
    std::memcpy(&engine.state_[i], &bits, sizeof(bits));
  }
  engine.seed_ = state.seed;
  engine.seeded_ = true;
  // The words are already random, so they are drawn without a first twist.
  engine.next_ = 0;
  engine.left_ = at::MERSENNE_STATE_N;
}

}  // namespace

at::Generator new_generator(c10::DeviceIndex device) {
  return at::make_generator<DeviceGenerator>(checked_device(device),
                                             State{c10::default_rng_seed_val, 0});
}

const at::Generator& default_generator(c10::DeviceIndex device) {
  static const auto* generators = [] {
    auto* all = new std::vector<at::Generator>;
    for (c10::DeviceIndex index = 0; index < device_count(); ++index) {
      all->emplace_back(new_generator(index)).seed();
    }
    return all;
  }();
  return (*generators)[checked_device(device)];
}

State advance(const std::optional<at::Generator>& generator, c10::Device device) {
  return at::get_generator_or_default<DeviceGenerator>(generator, default_generator(device.index()))
      ->advance();
}

at::Generator host_generator(const std::optional<at::Generator>& generator, c10::Device device) {
  thread_local at::Generator host = at::detail::createCPUGenerator();
  thread_local at::mt19937 engine;

  at::mt19937_data_pod data;
  fill(data, advance(generator, device));
  engine.set_data(data);

  // An outer kernel on this thread may still be drawing from the last one.
  if (host.getIntrusivePtr().use_count() > 1) host = at::detail::createCPUGenerator();
  auto* cpu = host.get<at::CPUGeneratorImpl>();
  cpu->set_engine(engine);
  cpu->set_next_float_normal_sample(std::nullopt);
  cpu->set_next_double_normal_sample(std::nullopt);
  return host;
}

}  // namespace openreg
