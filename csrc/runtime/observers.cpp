#include "observers.h"

#include <mutex>
#include <set>

namespace openreg {
namespace {

using List = std::vector<Observer*>;

void edit(c10::function_ref<void(List&)> change) {
  static std::mutex mutex;
  static auto& all_lists = *new std::set<List>;
  const std::lock_guard lock(mutex);
  List list = observers ? *observers : List();
  change(list);
  observers = list.empty() ? nullptr : &*all_lists.insert(list).first;
}

}  // namespace

std::atomic<const List*> observers = nullptr;

void add_observer(Observer& observer) {
  edit([&](List& list) {
    if (std::ranges::count(list, &observer) == 0) list.push_back(&observer);
  });
}

void remove_observer(Observer& observer) {
  edit([&](List& list) { std::erase(list, &observer); });
}

}  // namespace openreg
