// The recipes of all the programs in a file, and the choice between storing what they read and what
// they give.
#pragma once

#include "cpu/plan/kernel_cache.h"
#include "cpu/schedule/schedule.h"
#include "export/source.h"

namespace wick::exporting {

class Recipes {
 public:
  struct Recipe {
    Schedule schedule;
    Words replay;
    Target target;
    /// Of the source's weights.
    std::set<int> reads;
    int64_t bytes = 0;
    /// If not, the loader runs it.
    bool is_stored = false;
  };

  explicit Recipes(const Source& source) : source_(source) {}

  /// Its number. Recipes that give the same bytes have one, whatever they were compiled for.
  int add(const Schedule& schedule, const Words& replay, const Target& target);
  const Recipe& operator[](int number) const { return recipes_[number]; }
  int size() const { return count(recipes_); }

  /// Stores results in place of their sources, where that makes the file little larger. Processes
  /// then share them, and nothing is packed at loading. `is_read` says, by weight, whether a
  /// program reads it too, and `weight_bytes` what it would take in the file.
  void choose(const std::vector<bool>& is_read, const Words& weight_bytes);

  /// Runs it on this machine.
  Memory result_of(int number, KernelCache& kernels, Team& team) const;

 private:
  const Source& source_;
  std::deque<Recipe> recipes_;
  std::map<std::string, int> numbers_;
};

}  // namespace wick::exporting
