// For objects that are made one by one and freed by the thousand, which overflows malloc's own
// cache for each thread.
#pragma once

#include <memory>
#include <utility>

namespace wick {

/// It serves `std::allocate_shared`. Any thread may free a block, which is then that thread's.
template <typename Item>
class RecyclingAllocator {
 public:
  using value_type = Item;  // NOLINT(readability-identifier-naming)

  RecyclingAllocator() = default;
  template <typename Other>
  explicit RecyclingAllocator(const RecyclingAllocator<Other>&) {}

  Item* allocate(size_t items) {
    Spares& own = spares;
    if (items != 1 || own.first == nullptr) return std::allocator<Item>().allocate(items);
    ++own.room;
    return reinterpret_cast<Item*>(std::exchange(own.first, own.first->next));
  }

  void deallocate(Item* item, size_t items) {
    Spares& own = spares;
    if (items != 1 || own.room == 0) return std::allocator<Item>().deallocate(item, items);
    if (own.first == nullptr) {
      thread_local const Sweeper sweeper;
    }
    --own.room;
    own.first = new (item) Spare{own.first};
  }

  friend bool operator==(const RecyclingAllocator&, const RecyclingAllocator&) = default;

 private:
  static constexpr int kMostSpares = 4096;

  struct Spare {
    Spare* next;
  };
  /// It has no destructor, as blocks are freed until the thread's very end.
  struct Spares {
    Spare* first = nullptr;
    int room = kMostSpares;
  };
  struct Sweeper {
    ~Sweeper() {
      while (spares.first != nullptr) {
        std::allocator<Item>().deallocate(
            reinterpret_cast<Item*>(std::exchange(spares.first, spares.first->next)), 1);
      }
      spares.room = 0;
    }
  };

  static inline constinit thread_local Spares spares;
};

}  // namespace wick
