// Functionalization. A storage's contents are one value, whose row-major order is the order of its
// bytes. Reading through a view is then an index map of that value, and writing gives a new value.
#pragma once

#include <map>

#include "ir/build.h"
#include "trace/trace.h"

namespace wick {

class Storages {
 public:
  Storages(Graph& graph, const Trace& trace, const Shape& extents)
      : graph_(graph), trace_(trace), extents_(extents), contents_(trace.slots().size()) {}

  Graph& graph() const { return graph_; }
  Extent length(int storage) const { return extents_[trace_.slots()[storage].length_at]; }
  Value contents(int storage);
  void set_contents(int storage, Value value) { contents_[storage] = value; }

  Value read(const Argument& tensor) { return view(contents(tensor.storage), tensor.view); }
  /// Casts and broadcasts the value to fit.
  void write(const Argument& tensor, Value value);
  /// What the program must write, for the storage to have its present contents.
  Output output(int storage);

 private:
  /// All the memory of a storage that another continues, with the room after its rows.
  Value spaced(int storage);
  /// Where a storage of that length lies in it.
  View rows_in_spaced(int storage, Extent length) const;
  /// The contents of a storage that continues another, from the concatenation that makes it.
  Value appended(int storage, Value concatenation);

  Graph& graph_;
  const Trace& trace_;
  const Shape& extents_;
  std::vector<std::optional<Value>> contents_;
  std::map<int, Value> spaced_;
  std::map<int, Value> appended_;
};

}  // namespace wick
