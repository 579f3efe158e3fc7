#include "loader/command/npy.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>
#include <span>
#include <system_error>

#include "support/error.h"

namespace wick::npy {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
// By wick_dtype.
constexpr std::array<std::string_view, 10> kCodes = {"b1", "u1", "i1", "i2", "i4",
                                                     "i8", "f2", "V2", "f4", "f8"};
constexpr size_t kHeaderAlignment = 64;
// A header may promise more than there is, so memory grows only as the bytes come.
constexpr size_t kFirstRead = size_t{64} << 20;

size_t bytes_in(const wick_tensor& tensor) {
  size_t bytes = wick_dtype_size(tensor.dtype);
  for (const int64_t extent : std::span(tensor.shape, tensor.rank)) {
    if (__builtin_mul_overflow(bytes, extent, &bytes)) return SIZE_MAX;
  }
  return bytes;
}

class Reader {
 public:
  explicit Reader(const std::string& path) : path_(path), file_(path, std::ios::binary) {
    if (!file_) fail("cannot open ", path, ": ", std::generic_category().message(errno));
  }

  Array read(const std::string& wanted) {
    read_header();
    Array array;
    wick_tensor& tensor = array.tensor;
    const std::string_view code = value_of("descr").starts_with('[') ? "records" : quoted("descr");
    const bool has_order = code.find_first_of("<>|=") == 0;
    tensor.dtype =
        static_cast<int>(std::ranges::find(kCodes, code.substr(has_order)) - kCodes.begin());
    if (wick_dtype_size(tensor.dtype) == 0)
      refuse("has the dtype '", code, "', and the model takes ", wanted);
    read_shape(tensor);
    array.elements = take(bytes_in(tensor));
    const size_t size = wick_dtype_size(tensor.dtype);
    for (size_t at = 0; code[0] == '>' && at < array.elements.size(); at += size)
      std::ranges::reverse(std::span(array.elements).subspan(at, size));
    if (value_of("fortran_order").starts_with("True")) array.elements = in_row_major(array);
    tensor.data = array.elements.data();
    return array;
  }

 private:
  template <typename... Parts>
  [[noreturn]] void refuse(const Parts&... cause) const {
    fail(path_, ' ', cause...);
  }

  std::vector<char> take(size_t bytes) {
    std::vector<char> taken;
    while (taken.size() < bytes) {
      const size_t before = taken.size();
      taken.resize(std::min(bytes, std::max(2 * before, kFirstRead)));
      if (!file_.read(&taken[before], static_cast<std::streamsize>(taken.size() - before)))
        refuse("is truncated");
    }
    return taken;
  }

  void read_header() {
    std::string start(kMagic.size() + 2, '\0');
    if (file_.read(start.data(), std::ssize(start)).bad())
      fail("cannot read ", path_, ": ", std::generic_category().message(errno));
    if (start.starts_with("PK"))
      refuse("is an archive, as from numpy.savez or torch.save. Use numpy.save for each tensor.");
    if (!start.starts_with(kMagic)) refuse("is not a .npy file");
    if (!file_) refuse("is truncated");
    const int version = static_cast<unsigned char>(start[kMagic.size()]);
    if (version < 1 || version > 3) refuse("has version ", version, " of .npy, and not 1 to 3");
    uint32_t length = 0;
    const std::vector<char> field = take(version == 1 ? 2 : 4);
    std::memcpy(&length, field.data(), field.size());
    const std::vector<char> header = take(length);
    // It is a Python dict, in which no space matters here.
    std::ranges::copy_if(header, std::back_inserter(header_), [](char c) { return c != ' '; });
    std::ranges::replace(header_, '"', '\'');
  }

  /// Up to the end of the header.
  std::string_view value_of(std::string_view key) const {
    const std::string label = text('\'', key, "':");
    const size_t at = header_.find(label);
    if (at == std::string::npos) refuse("has no '", key, "' in its header");
    return std::string_view(header_).substr(at + label.size());
  }

  std::string_view quoted(std::string_view key) const {
    const std::string_view rest = value_of(key);
    const size_t end = rest.find('\'', 1);
    if (!rest.starts_with('\'') || end == std::string::npos) refuse("has a malformed '", key, "'");
    return rest.substr(1, end - 1);
  }

  void read_shape(wick_tensor& tensor) const {
    std::string_view rest = value_of("shape");
    const auto skip = [&](char c) {
      const bool is_there = rest.starts_with(c);
      rest.remove_prefix(is_there);
      return is_there;
    };
    if (!skip('(')) refuse("has a malformed shape");
    while (!skip(')')) {
      if (tensor.rank == WICK_MAX_RANK) refuse("has more than ", int{WICK_MAX_RANK}, " axes");
      int64_t& extent = tensor.shape[tensor.rank++];
      const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), extent);
      if (error != std::errc() || extent < 0) refuse("has a malformed shape");
      rest.remove_prefix(end - rest.data());
      skip('L');  // From Python 2.
      skip(',');
    }
  }

  static std::vector<char> in_row_major(const Array& array) {
    const wick_tensor& tensor = array.tensor;
    const size_t size = wick_dtype_size(tensor.dtype);
    std::vector<char> result(array.elements.size());
    std::array<int64_t, WICK_MAX_RANK> index{};
    for (size_t to = 0; to < result.size(); to += size) {
      int64_t from = 0;
      for (int axis = tensor.rank - 1; axis >= 0; --axis)
        from = from * tensor.shape[axis] + index[axis];
      std::memcpy(&result[to], &array.elements[from * size], size);
      for (int axis = tensor.rank - 1; axis >= 0 && ++index[axis] == tensor.shape[axis]; --axis)
        index[axis] = 0;
    }
    return result;
  }

  std::string path_;
  std::ifstream file_;
  std::string header_;
};

}  // namespace

Array Array::like(const wick_tensor& model) {
  Array array{model, std::vector<char>(bytes_in(model))};
  array.tensor.data = array.elements.data();
  return array;
}

Array read(const std::string& path, const std::string& wanted) { return Reader(path).read(wanted); }

void write(const std::string& path, const wick_tensor& tensor) {
  std::string header =
      text("{'descr': '", wick_dtype_size(tensor.dtype) == 1 ? '|' : '<', kCodes.at(tensor.dtype),
           "', 'fortran_order': False, 'shape': (", join(std::span(tensor.shape, tensor.rank)),
           tensor.rank == 1 ? "," : "", "), }");
  header.append(kHeaderAlignment - 1 - (kMagic.size() + 4 + header.size()) % kHeaderAlignment, ' ');
  header += '\n';
  std::ofstream file(path, std::ios::binary);
  file << kMagic << '\1' << '\0' << static_cast<char>(header.size())
       << static_cast<char>(header.size() >> 8) << header;
  file.write(static_cast<const char*>(tensor.data), static_cast<std::streamsize>(bytes_in(tensor)));
  file.close();
  if (!file) fail("cannot write ", path, ": ", std::generic_category().message(errno));
}

}  // namespace wick::npy
