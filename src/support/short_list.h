// A list that seldom has more than one item, and needs no allocation for that.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

namespace wick {

template <typename Item>
class ShortList {
 public:
  const Item* begin() const { return spilled_.empty() ? &only_ : spilled_.data(); }
  const Item* end() const { return begin() + size(); }
  size_t size() const { return spilled_.empty() ? size_t{has_only_} : spilled_.size(); }
  bool empty() const { return size() == 0; }

  void push_back(const Item& item) {
    if (empty()) {
      only_ = item;
      has_only_ = true;
      return;
    }
    if (has_only_) spilled_.push_back(only_);
    has_only_ = false;
    spilled_.push_back(item);
  }

  template <typename Predicate>
  void erase_if(const Predicate& holds) {
    has_only_ = has_only_ && !holds(only_);
    std::erase_if(spilled_, holds);
  }

 private:
  Item only_{};
  bool has_only_ = false;
  std::vector<Item> spilled_;
};

}  // namespace wick
