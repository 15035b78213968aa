#include "profiler.h"

#include <libkineto.h>
#include <output_base.h>
#include <time_since_epoch.h>
#include <torch/csrc/profiler/standalone/privateuse1_profiler.h>

#include "../runtime/allocator.h"
#include "../runtime/observers.h"
#include "../runtime/waits.h"

namespace openreg {
namespace {

using libkineto::ActivityType;
using Action = CacheEvent::Action;

int64_t host_nanoseconds() {
  return libkineto::timeSinceEpoch(std::chrono::system_clock::now());
}

// A launch, timed by events so that any driver's queued work is timed where it runs.
struct Span {
  explicit Span(c10::Stream stream)
      : stream(stream), start(stream.device_index()), end(stream.device_index()) {}

  c10::Stream stream;
  Event start, end;
  std::string name;
  std::optional<size_t> copied_bytes;
  int64_t launched_at = host_nanoseconds();
  int32_t thread = libkineto::systemThreadId();
  uint64_t cpu_op = 0;
};

// The ids of the CPU-side ops that this thread is inside.
thread_local std::vector<uint64_t> cpu_ops;
// Launches inside another count towards the outermost.
thread_local std::pair<const Launch*, std::unique_ptr<Span>> open_span;

void name_span(Span& span, const Launch& launch) {
  if (launch.op().host_wait() != HostWait::ForTransfers) {
    std::string_view op = launch.op().name();
    if (op.starts_with("aten::")) op.remove_prefix(std::strlen("aten::"));
    span.name = c10::str(op, " kernel");
    return;
  }
  // The names are CUDA's, which trace tools look for.
  const c10::TensorImpl& target = *launch.operands()[0].tensor;
  span.copied_bytes = target.numel() * target.itemsize();
  span.name = "Memcpy DtoD (Device -> Device)";
  if (const Operand* host = program::host_side(launch)) {
    const char* memory = is_pinned(host->tensor->unsafe_storage().data()) ? "Pinned" : "Pageable";
    span.name = host->written ? c10::str("Memcpy DtoH (Device -> ", memory, ")")
                              : c10::str("Memcpy HtoD (", memory, " -> Device)");
  }
}

struct Recorder final : Observer {
  void begin(const Launch& launch) override {
    if (!times_launches || !launch.runs_kernel() || open_span.first) return;
    auto span = std::make_unique<Span>(launch.stream());
    name_span(*span, launch);
    if (!cpu_ops.empty()) span->cpu_op = cpu_ops.back();
    span->start.record(span->stream);
    open_span = {&launch, std::move(span)};
  }

  void end(const Launch& launch) noexcept override {
    if (open_span.first != &launch) return;
    std::unique_ptr<Span> span = std::exchange(open_span, {}).second;
    try {
      span->end.record(span->stream);
    } catch (const c10::Error&) {
      return;  // The driver's error will come up again at the next wait.
    }
    const std::lock_guard lock(mutex);
    spans.push_back(std::move(span));
  }

  void cache_changed(const CacheEvent& event) noexcept override {
    if (event.device.is_cpu()) return;
    const auto size = static_cast<int64_t>(event.size);
    const size_t allocated = event.stats.allocated_bytes[0].current;
    const size_t reserved = event.stats.reserved_bytes[0].current;
    if (event.action == Action::OOM) {
      c10::reportOutOfMemoryToProfiler(size, allocated, reserved, event.device);
    } else if (event.action == Action::ALLOC || event.action == Action::FREE_REQUESTED) {
      c10::reportMemoryUsageToProfiler(event.address, event.action == Action::ALLOC ? size : -size,
                                       allocated, reserved, event.device);
    }
  }

  std::atomic<bool> times_launches = false;
  std::mutex mutex;
  std::vector<std::unique_ptr<Span>> spans;
};

Recorder& recorder = *new Recorder;

// Turns a device's events into times on the host's clock.
class DeviceClock {
 public:
  explicit DeviceClock(c10::DeviceIndex device) : last_(device) {
    synchronize_device(device);
    last_.record(make_stream(device, 0));
    last_.synchronize();
    last_time_ = host_nanoseconds();
  }

  int64_t time_of(const Event& event) const {
    return last_time_ - static_cast<int64_t>(event.milliseconds_until(last_) * 1e6);
  }

 private:
  Event last_;
  int64_t last_time_;
};

class Session final : public libkineto::IActivityProfilerSession {
 public:
  explicit Session(bool times_launches) : times_launches_(times_launches) {}

  void start() override {
    recorder.times_launches = times_launches_;
    add_observer(recorder);
  }

  void stop() override {
    remove_observer(recorder);
    std::unique_lock lock(recorder.mutex);
    const auto spans = std::exchange(recorder.spans, {});
    lock.unlock();
    std::map<c10::DeviceIndex, DeviceClock> clocks;
    for (const auto& span : spans) {
      const c10::DeviceIndex device = span->stream.device_index();
      add_activities(*span, clocks.try_emplace(device, device).first->second);
    }
  }

  void processTrace(libkineto::ActivityLogger&) override {}

  void processTrace(libkineto::ActivityLogger& logger, libkineto::getLinkedActivityCallback find_op,
                    int64_t start_time, int64_t) override {
    const std::string name = c10::get_privateuse1_backend();
    for (const auto& [device, stream] : streams_) {
      logger.handleDeviceInfo(
          {device, libkineto::kExceedMaxPid + device, name, c10::str(name, ":", device)},
          start_time);
      logger.handleResourceInfo({stream, stream, device, c10::str("stream ", stream)}, start_time);
    }
    for (size_t i = 0; i < cpu_ops_.size(); ++i) {
      buffer_->activities[i]->linked = cpu_ops_[i] ? find_op(cpu_ops_[i]) : nullptr;
      buffer_->activities[i]->log(logger);
    }
  }

  void pushCorrelationId(uint64_t id) override { cpu_ops.push_back(id); }
  void popCorrelationId() override {
    if (!cpu_ops.empty()) cpu_ops.pop_back();
  }

  std::vector<std::string> errors() override { return {}; }
  std::unique_ptr<libkineto::DeviceInfo> getDeviceInfo() override { return nullptr; }
  std::vector<libkineto::ResourceInfo> getResourceInfos() override { return {}; }
  std::unique_ptr<libkineto::CpuTraceBuffer> getTraceBuffer() override {
    return std::move(buffer_);
  }

 private:
  // A mark on the host's thread, and an arrow from it to the work on the stream.
  void add_activities(const Span& span, const DeviceClock& clock) {
    static std::atomic<int32_t> last_id = 0;
    const int32_t id = ++last_id;
    const auto add = [&](ActivityType type, const std::string& name) -> auto& {
      buffer_->emplace_activity(buffer_->span, type, name);
      cpu_ops_.push_back(span.cpu_op);
      libkineto::GenericTraceActivity& activity = *buffer_->activities.back();
      activity.id = activity.flow.id = id;
      activity.flow.type = libkineto::kLinkAsyncCpuGpu;
      activity.addMetadata("correlation", id);
      return activity;
    };
    auto& call = add(ActivityType::PRIVATEUSE1_RUNTIME, "launch");
    call.flow.start = true;
    call.device = libkineto::processId();
    call.resource = call.threadId = span.thread;
    call.startTime = span.launched_at;
    call.endTime = span.launched_at + 1;

    auto& work = add(span.copied_bytes ? ActivityType::GPU_MEMCPY : ActivityType::CONCURRENT_KERNEL,
                     span.name);
    work.device = span.stream.device_index();
    work.resource = span.stream.id();
    work.startTime = clock.time_of(span.start);
    work.endTime = clock.time_of(span.end);
    work.addMetadata("device", work.device);
    work.addMetadata("stream", work.resource);
    if (span.copied_bytes) work.addMetadata("bytes", *span.copied_bytes);
    streams_.emplace(work.device, work.resource);
  }

  const bool times_launches_;
  std::unique_ptr<libkineto::CpuTraceBuffer> buffer_ =
      std::make_unique<libkineto::CpuTraceBuffer>();
  // For each of the buffer's activities.
  std::vector<uint64_t> cpu_ops_;
  std::set<std::pair<int64_t, int64_t>> streams_;
};

class Plugin final : public libkineto::IActivityProfiler {
 public:
  const std::string& name() const override { return name_; }
  const std::set<ActivityType>& availableActivities() const override { return activities_; }

  // Memory is reported also when the device's activities are not asked for, as CUDA's is.
  std::unique_ptr<libkineto::IActivityProfilerSession> configure(
      const std::set<ActivityType>& wanted, const libkineto::Config&) override {
    return std::make_unique<Session>(wanted.contains(ActivityType::CONCURRENT_KERNEL));
  }

  std::unique_ptr<libkineto::IActivityProfilerSession> configure(
      int64_t, int64_t, const std::set<ActivityType>& wanted,
      const libkineto::Config& config) override {
    return configure(wanted, config);
  }

 private:
  const std::string name_ = c10::get_privateuse1_backend();
  const std::set<ActivityType> activities_{
      ActivityType::CONCURRENT_KERNEL, ActivityType::GPU_MEMCPY, ActivityType::PRIVATEUSE1_RUNTIME};
};

}  // namespace

void register_profiler() {
  torch::profiler::impl::PrivateUse1ProfilerRegistry::instance().registerFactory(
      [] { return std::make_unique<Plugin>(); });
}

}  // namespace openreg
