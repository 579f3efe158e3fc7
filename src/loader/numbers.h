// The integers of a model, at given sizes.
#pragma once

#include <span>

#include "loader/header.h"

namespace wick::loader {

/// Of the four operations after `Multiply`, which cannot overflow unless `a` is the lowest int64.
int64_t apply(format::Operation operation, int64_t a, int64_t b);

class Numbers {
 public:
  Numbers(std::span<const format::Number> numbers, const Words& sizes);
  Numbers(const format::Model& model, const Words& sizes);

  int64_t operator[](uint64_t number) const;
  Words operator[](const flatbuffers::Vector<uint32_t>* numbers) const;

 private:
  Words values_;
};

}  // namespace wick::loader
