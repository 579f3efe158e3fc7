// A module with inputs and the results that they should give, small enough to carry anywhere.
//
// As text it is the module behind a comment for each argument and result, so any tool that reads
// StableHLO can read it.
#pragma once

#include <istream>

#include "xla/pjrt/client.h"

namespace wick::xla {

/// The bytes of evenly spaced elements of an array, or of all of them if it is short.
using Sample = std::string;

Sample sample_of(const Buffer& buffer);
/// The distance between two samples, over the length of the second. NaN equals NaN.
double relative_distance(const Sample& got, const Sample& want, DType dtype);

struct Specimen {
  /// It runs the executable once. The arguments are only sampled.
  static Specimen take(Client& client, const Module& module, const Loaded& executable,
                       const std::vector<BufferPointer>& arguments);
  /// Errors give the line.
  static Specimen read(std::istream& in);

  /// Seeded draws from the samples, so that indices stay in range and variances positive.
  std::vector<BufferPointer> make_arguments(const Client& client) const;

  Module module;
  std::vector<Sample> arguments;
  std::vector<Sample> results;
};

std::ostream& operator<<(std::ostream& out, const Specimen& specimen);

}  // namespace wick::xla
