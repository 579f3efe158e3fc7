#include "cpu/passes/invariants.h"

#include <algorithm>
#include <set>

namespace wick {
namespace {

// A recipe is computed apart from the rest of the program, so whatever the two share is computed
// twice. This bounds that cost, and is ample for preparing a weight.
constexpr int kLargestRecipe = 48;

}  // namespace

bool Recipe::is_worth_keeping() const { return is_possible() && size <= kLargestRecipe; }

// A fresh batch is as unwritten as a weight is. Stopping at contractions confines recipes to the
// preparation of operands, which costs the same whether or not the result is used again.
std::vector<Recipe> find_recipes(const Graph& graph, const std::vector<bool>& changing) {
  std::set<int64_t> written;
  for (const Output& output : graph.outputs) written.insert(output.storage);
  for (int storage = 0; storage < count(changing); ++storage) {
    if (changing[storage]) written.insert(storage);
  }
  std::vector<Recipe> recipes;
  for (const Node& node : graph.nodes) {
    const bool is_product = traits_of(node.op).has(OpTraits::kContraction | OpTraits::kRoutine);
    Recipe recipe{1, node.op == Op::Input,
                  is_product || node.op == Op::Library || node.op == Op::Parameter ||
                      (node.op == Op::Input && written.contains(node.immediate))};
    for (const int operand : node.operands) {
      recipe.size = std::min(recipe.size + recipes[operand].size, kLargestRecipe + 1);
      recipe.reads_storage |= recipes[operand].reads_storage;
      recipe.is_barred |= recipes[operand].is_barred;
    }
    recipes.push_back(recipe);
  }
  return recipes;
}

}  // namespace wick
