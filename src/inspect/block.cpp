#include "inspect/block.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace wick {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// In units of the last place. It must outweigh the rounding of a long sum or of Winograd's method.
// 16-bit floats are computed in f32, and so can only be rounded the other way.
constexpr int kNudge = 64;
constexpr int kNudgeOfHalves = 1;

double widen_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  const double magnitude =
      exponent == 31 ? (fraction == 0 ? kInfinity : std::nan(""))
                     : std::ldexp(fraction + (exponent > 0 ? 1024 : 0), std::max(exponent, 1) - 25);
  return (bits >> 15) != 0 ? -magnitude : magnitude;
}

/// The element's bits, in the low end of a word.
int64_t load(const Block& block, int64_t index) {
  const void* const data = block.memory.get();
  switch (size_of(block.dtype)) {
    case 1:
      return static_cast<const uint8_t*>(data)[index];
    case 2:
      return static_cast<const uint16_t*>(data)[index];
    case 4:
      return static_cast<const uint32_t*>(data)[index];
    default:
      return static_cast<const int64_t*>(data)[index];
  }
}

double gap(Literal a, Literal b) {
  if (a == b) return 0;
  const double x = a.as_real();
  const double y = b.as_real();
  if (!is_float(a.dtype)) return std::max(std::abs(x - y), 1.0);
  if (std::isnan(x) || std::isnan(y)) return std::isnan(x) == std::isnan(y) ? 0 : kInfinity;
  return std::abs(x - y);
}

}  // namespace

Block Block::zeros(DType dtype, int64_t length) {
  Block block{allocate(length * size_of(dtype)), dtype, length};
  std::memset(block.memory.get(), 0, block.bytes());
  return block;
}

Literal Block::operator[](int64_t index) const {
  const int64_t bits = load(*this, index);
  const auto real = [&](double value) { return Literal{dtype, std::bit_cast<int64_t>(value)}; };
  switch (dtype) {
    case DType::F64:
      return {dtype, bits};
    case DType::F32:
      return real(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    case DType::BF16:
      return real(std::bit_cast<float>(static_cast<uint32_t>(bits << 16)));
    case DType::F16:
      return real(widen_half(bits));
    default:
      return Literal::integer(dtype, bits);
  }
}

Block Block::copy() const {
  Block block{allocate(bytes()), dtype, length};
  if (length > 0) std::memcpy(block.memory.get(), memory.get(), bytes());
  return block;
}

double Block::largest_magnitude() const {
  double largest = 0;
  for (int64_t i = 0; i < length; ++i) {
    const double magnitude = std::abs((*this)[i].as_real());
    if (magnitude > largest && magnitude < kInfinity) largest = magnitude;
  }
  return largest;
}

bool Block::are_finite() const {
  for (int64_t i = 0; i < length; ++i) {
    if (!std::isfinite((*this)[i].as_real())) return false;
  }
  return true;
}

Block Block::nudged(int direction) const {
  if (!is_float(dtype)) return *this;
  static_assert(std::endian::native == std::endian::little);
  Block block = copy();
  const int step = direction * (is_half(dtype) ? kNudgeOfHalves : kNudge);
  for (int64_t i = 0; i < length; ++i) {
    // Whole numbers, such as counts and masks, were not rounded. The tiniest would pass zero.
    const double value = (*this)[i].as_real();
    if (value == std::trunc(value) || !(std::abs(value) >= std::numeric_limits<float>::min()))
      continue;
    // Equal elements stay equal.
    auto bits = static_cast<uint64_t>(load(*this, i));
    bits += (bits * 0x9e3779b97f4a7c15ULL) >> 63 != 0 ? step : -step;
    std::memcpy(static_cast<char*>(block.memory.get()) + i * size_of(dtype), &bits, size_of(dtype));
  }
  return block;
}

Distance distance(const Block& a, const Block& b, double allowance) {
  Distance found;
  if (a.length == 0 || std::memcmp(a.memory.get(), b.memory.get(), a.bytes()) == 0) return found;
  for (int64_t i = 0; i < a.length; ++i) {
    const double apart = gap(a[i], b[i]);
    found.outliers += apart > allowance;
    if (apart > found.largest) found = {apart, i, found.outliers};
  }
  return found;
}

}  // namespace wick
