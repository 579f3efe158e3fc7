// The bytes of a .wick file.
#pragma once

#include "export/source.h"

namespace wick::exporting {

/// A tensor for the file. Its elements are asked for once, when it is their turn.
struct Data {
  std::function<Memory()> elements;
  int64_t bytes = 0;
  format::Encoding encoding = format::Encoding::Plain;
  bool is_state = false;
};

/// The smallest that the loader can use for it.
format::Encoding encoding_for(const Weight& weight, bool is_read);

/// Gives the model its stored tensors, and writes both.
void write_file(const std::string& path, format::ModelT& model, const std::vector<Data>& data);

}  // namespace wick::exporting
