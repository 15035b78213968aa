#include "../python/callbacks.h"
#include "../runtime/observers.h"
#include "../runtime/waits.h"
#include "tools.h"

namespace openreg {
namespace {

void report_sync(const std::string& what) {
  in_python([&] { callback("report_sync")(what); });
}

struct SyncDebug final : Observer {
  void begin(const Launch& launch) override {
    if (program::waits_for(launch)) report_sync(launch.op().name());
  }

  // As on CUDA, waiting for an event or for the whole device is taken to be meant.
  void host_waiting(Wait wait, const Clock&) override {
    if (wait == Wait::Stream) report_sync("Stream.synchronize");
  }
};

}  // namespace

void set_reporting_syncs(bool is_on) {
  static SyncDebug& observer = *new SyncDebug;
  is_on ? add_observer(observer) : remove_observer(observer);
}

}  // namespace openreg
