// Which values come only from storages that the program does not write.
#pragma once

#include "ir/graph.h"

namespace wick {

/// What it would take to compute a node ahead of the program.
struct Recipe {
  int size = 0;
  bool reads_storage = false;
  bool is_barred = false;

  bool is_possible() const { return reads_storage && !is_barred; }
  bool is_worth_keeping() const;
};

/// By node. `changing` marks the storages that others write between runs.
std::vector<Recipe> find_recipes(const Graph& graph, const std::vector<bool>& changing);

}  // namespace wick
