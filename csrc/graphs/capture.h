// Records the launches on a stream, and on the streams that join it by events.
#pragma once

#include <memory>
#include <unordered_set>

#include "../runtime/block_cache.h"
#include "../runtime/ordering.h"
#include "node.h"
#include "undo_log.h"

namespace openreg {

bool is_capturing(c10::Stream stream);

// For a launch of Kind::Captured: runs it, as run_boxed() would, and records it. Work that the
// dispatcher cannot run says how with `call`.
void capture(const Launch& launch, c10::Stack& stack, BoxedCall call = {});

struct Recording {
  // Memory from outside the graph's pool. It is kept, so that a replay cannot write freed memory.
  struct Input {
    c10::Storage storage;
    const void* address;
  };

  // In the order of their launches, which is one that the streams allow.
  std::vector<Node> nodes;
  std::unordered_map<const c10::StorageImpl*, Input> inputs;
};

// One capture in progress. captures.cpp finds the one for a stream, and holds the lock over it.
class Capture {
 public:
  Capture(c10::Stream origin, PoolId pool);

  c10::Stream origin() const { return streams_[0].stream; }
  bool has(c10::Stream stream) const;
  // Whether waiting for `work` means waiting for this capture.
  bool is_part_of(const Clock& work) const { return work.includes(start_); }

  void join(c10::Stream stream);
  void note_allocation(const void* block) { own_blocks_.insert(block); }
  // Throws, and makes finish() throw too.
  [[noreturn]] void refuse(const std::string& what);

  void save_what_it_changes(const Launch& launch, const c10::Stack& arguments);
  void record(const Launch& launch, BoxedCall call, const c10::Stack& arguments,
              const c10::Stack& results);

  // Leaves the device as it was before the capture, also if it throws.
  Recording finish();

 private:
  struct Member {
    c10::Stream stream;
    std::optional<Moment> last_launch;
  };

  at::Tensor freeze(const at::Tensor& tensor, bool is_copied);

  const PoolId pool_;
  Moment start_;
  std::vector<Member> streams_;
  std::unordered_set<const void*> own_blocks_;
  UndoLog undo_;
  Recording recording_;
  std::string failure_;
};

// Each is for one capture, on the current stream.
std::shared_ptr<Capture> begin_capture(PoolId pool);
Recording end_capture(const std::shared_ptr<Capture>& capture);

}  // namespace openreg
