#include "pinned_watch.h"

#include <ATen/record_function.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>

#include "../aten/boxed_values.h"
#include "../aten/parts.h"
#include "../runtime/allocator.h"
#include "../tools/fault_handler.h"

namespace openreg::pinned_watch {
namespace {

struct Block {
  Range range;
  Accesses copies;
  int open_launches = 0;
  bool is_locked = false;
};

const uintptr_t kPage = getpagesize();

// Only those that have unfinished copies or are open.
auto& blocks = *new std::map<uintptr_t, Block>;

Block* block_at(uintptr_t address) {
  const auto next = blocks.upper_bound(address);
  if (next == blocks.begin()) return nullptr;
  Block& block = std::prev(next)->second;
  return address < block.range.end + kPage - 1 - (block.range.end - 1) % kPage ? &block : nullptr;
}

// The pages that hold nothing else of the block's.
Range pages_of(Range bytes, const Block& block) {
  if (bytes.end == block.range.end && block.range.start % kPage == 0) bytes.end += kPage - 1;
  return {(bytes.start + kPage - 1) / kPage * kPage, bytes.end / kPage * kPage};
}

bool protect(Range pages, int rights) {
  return pages.start < pages.end &&
         mprotect(reinterpret_cast<void*>(pages.start), pages.end - pages.start, rights) == 0;
}

void unlock(Block& block) {
  if (!std::exchange(block.is_locked, false)) return;
  protect(pages_of(block.range, block), PROT_READ | PROT_WRITE);
}

void lock(Block& block) {
  if (block.open_launches > 0) return;
  // Downloads come last, since they forbid reading too.
  for (const bool downloads : {false, true}) {
    for (const Access& copy : block.copies.all()) {
      if (copy.written != downloads || copy.bytes.has_gaps()) continue;
      block.is_locked |=
          protect(pages_of(copy.bytes.span(), block), downloads ? PROT_NONE : PROT_READ);
    }
  }
}

bool report(const Footprint& bytes, bool written, Site site, const LockedOrdering& ordering) {
  const Block* block = block_at(bytes.span().start);
  const Access* copy = block ? block->copies.find_race(bytes, written, *ordering) : nullptr;
  if (!copy) return false;
  defer({Finding::Kind::HostRace, Finding::side(*copy, *ordering), {site, std::nullopt, written}});
  return true;
}

// Lets the access go on, so that it can be reported as an exception.
bool resolve_fault(void* pointer) {
  if (!is_pinned(pointer)) return false;
  // One of ATen's or BLAS's workers has no line, and the GIL's holder may be waiting for it.
  const bool has_python = PyGILState_GetThisThreadState();
  const Site site{nullptr, has_python ? user_line() : UserLine()};
  const uintptr_t page = reinterpret_cast<uintptr_t>(pointer) / kPage * kPage;
  const Footprint bytes(Range{page, page + kPage});
  {
    const LockedOrdering ordering;
    if (!report(bytes, /*written=*/false, site, ordering)) report(bytes, true, site, ordering);
    if (!protect(bytes.span(), PROT_READ | PROT_WRITE)) return false;
  }
  if (has_python) raise_deferred_soon();
  return true;
}

// Composites come by again as the ops that they call, and views touch no elements.
bool touches_elements(const c10::OperatorHandle& op) {
  const auto& returns = op.schema().returns();
  const c10::AliasInfo* alias = returns.empty() ? nullptr : returns[0].alias_info();
  if (alias && !alias->isWrite()) return false;
  const std::string& name = op.schema().name();
  if (name == "aten::set_" || name == "aten::resize_" || name == "aten::is_set_to") return false;
  return name == "aten::copy_" || op.hasKernelForDispatchKey(c10::DispatchKey::CPU);
}

std::unique_ptr<at::ObserverContext> check_cpu_op(const at::RecordFunction& call) {
  if (launch_depth > 0 || !is_initialized()) return nullptr;
  c10::SmallVector<std::pair<at::Tensor, size_t>, 2> pinned;
  for (size_t position = 0; position < call.inputs().size(); ++position) {
    c10::SmallVector<at::Tensor, 2> tensors;
    collect_tensors(call.inputs()[position], tensors);
    for (const at::Tensor& tensor : tensors) {
      if (!tensor.defined()) continue;
      if (!tensor.is_cpu() || tensor.unsafeGetTensorImpl()->is_python_dispatch()) return nullptr;
      if (!is_dense(*tensor.unsafeGetTensorImpl()) || !tensor.has_storage()) continue;
      if (tensor.numel() > 0 && is_pinned(tensor.storage().data()))
        pinned.emplace_back(tensor, position);
    }
  }
  const auto name = pinned.empty() ? std::nullopt : call.operator_name();
  const auto handle = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!handle || !touches_elements(*handle)) return nullptr;

  const Op op(*handle, DeviceCheck::NoCheck, {}, c10::DispatchKey::CPU);
  const Site site{&op.name(), user_line()};
  for (const auto& [tensor, position] : pinned) {
    const Footprint bytes(*tensor.unsafeGetTensorImpl());
    if (report(bytes, op.parameter(position).written, site, LockedOrdering()))
      raise_deferred_soon();
  }
  return nullptr;
}

// A forked child has no copies to wait for.
void unlock_in_forked_children() {
  static std::optional<LockedOrdering> held;
  pthread_atfork([] { held.emplace(); }, [] { held.reset(); },
                 [] {
                   for (auto& [start, block] : blocks) unlock(block);
                   held.reset();
                 });
}

// Both cost nothing while no copy is unfinished.
void set_watching(bool is_on) {
  static const at::CallbackHandle callback = [] {
    unlock_in_forked_children();
    return at::addGlobalCallback(at::RecordFunctionCallback(check_cpu_op)
                                     .needsInputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  }();
  is_on ? at::reenableCallback(callback) : at::disableCallback(callback);
  is_on ? FaultHandler<resolve_fault>::install() : FaultHandler<resolve_fault>::remove();
}

auto erase(decltype(blocks.begin()) entry) {
  unlock(entry->second);
  const auto next = blocks.erase(entry);
  if (blocks.empty()) set_watching(false);
  return next;
}

}  // namespace

const Accesses* copies_around(const Footprint& bytes, const LockedOrdering&) {
  const Block* block = block_at(bytes.span().start);
  return block ? &block->copies : nullptr;
}

void add_copy(Range range, const Access& copy, const LockedOrdering& ordering) {
  if (blocks.empty()) set_watching(true);
  blocks.try_emplace(range.start, range).first->second.copies.add(copy, *ordering);
}

void open(uintptr_t address, const LockedOrdering&) {
  Block* block = block_at(address);
  if (!block) return;
  ++block->open_launches;
  unlock(*block);
}

void close(uintptr_t address, const LockedOrdering&) {
  Block* block = block_at(address);
  if (!block || block->open_launches == 0) return;
  --block->open_launches;
  lock(*block);
}

void drop_finished(const LockedOrdering& ordering) {
  for (auto entry = blocks.begin(); entry != blocks.end();) {
    Block& block = entry->second;
    const size_t before = block.copies.all().size();
    block.copies.drop_finished(*ordering);
    if (block.copies.all().empty()) {
      entry = erase(entry);
      continue;
    }
    if (block.copies.all().size() < before) {
      unlock(block);
      lock(block);
    }
    ++entry;
  }
}

void forget(Range range, const LockedOrdering&) {
  auto entry = blocks.lower_bound(range.start);
  while (entry != blocks.end() && entry->first < range.end) entry = erase(entry);
}

}  // namespace openreg::pinned_watch
