// A bounded map that forgets the entry used longest ago.
#pragma once

#include <functional>
#include <list>
#include <unordered_map>
#include <utility>

#include "support/words.h"

namespace wick {

/// Keys are compared whole, so a hash collision can cost time but never a wrong hit.
template <typename Item>
class Lru {
 public:
  explicit Lru(size_t capacity) : capacity_(capacity) {}

  Item* find(const Words& key) {
    // A loop asks for one long key again and again, and comparing is much faster than hashing.
    if (!entries_.empty() && entries_.front().first == key) return &entries_.front().second;
    const auto found = index_.find(key);
    if (found == index_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  /// The key must be absent.
  Item& insert(Words key, Item item) {
    if (entries_.size() == capacity_) {
      index_.erase(entries_.back().first);
      entries_.pop_back();
    }
    entries_.emplace_front(std::move(key), std::move(item));
    index_.emplace(entries_.front().first, entries_.begin());
    return entries_.front().second;
  }

 private:
  using Entries = std::list<std::pair<Words, Item>>;

  size_t capacity_;
  Entries entries_;
  std::unordered_map<std::reference_wrapper<const Words>, typename Entries::iterator, WordsHash,
                     std::equal_to<Words>>  // NOLINT(modernize-use-transparent-functors): unwraps
      index_;
};

}  // namespace wick
