#include "export/file_writer.h"

#include <fstream>
#include <system_error>

#include "support/error.h"

namespace wick::exporting {
namespace {

using format::Encoding;

std::span<const int8_t> bytes_of(const Memory& memory, int64_t bytes) {
  return {static_cast<const int8_t*>(memory.get()), static_cast<size_t>(bytes)};
}

Memory encoded(const Data& data) {
  Memory elements = data.elements();
  if (data.encoding != Encoding::Nibbles) return elements;
  const std::span source = bytes_of(elements, data.bytes);
  Memory pairs = allocate(data.bytes / 2);
  for (size_t i = 0; i < source.size(); i += 2)
    static_cast<uint8_t*>(pairs.get())[i / 2] = (source[i] & 15) | source[i + 1] << 4;
  return pairs;
}

/// Its size does not depend on the checksums, as even those that are 0 are written.
flatbuffers::DetachedBuffer description_of(const format::ModelT& model) {
  flatbuffers::FlatBufferBuilder builder;
  builder.ForceDefaults(true);
  builder.Finish(format::Model::Pack(builder, &model));
  return builder.Release();
}

}  // namespace

Encoding encoding_for(const Weight& weight, bool is_read) {
  const auto all = [&](int lowest, int highest) {
    return std::ranges::all_of(bytes_of(weight.elements, weight.bytes),
                               [&](int8_t byte) { return lowest <= byte && byte <= highest; });
  };
  // What kernels read in place must stay plain.
  if (is_read && !weight.is_written) return Encoding::Plain;
  if (all(0, 0)) return Encoding::Zeros;
  return weight.has_bytes && weight.bytes % 2 == 0 && all(-8, 7) ? Encoding::Nibbles
                                                                 : Encoding::Plain;
}

void write_file(const std::string& path, format::ModelT& model, const std::vector<Data>& data) {
  uint64_t end = 0;
  for (const Data& tensor : data) {
    format::StoredT& stored = *model.stored.emplace_back(std::make_unique<format::StoredT>());
    stored.offset = round_up<uint64_t>(end, kAlignment);
    stored.bytes = tensor.bytes;
    stored.encoding = tensor.encoding;
    stored.is_state = tensor.is_state;
    end = stored.offset + encoded_bytes(stored.encoding, stored.bytes);
  }
  format::Header header{.description_bytes = description_of(model).size()};
  header.file_bytes = header.data_offset() + end;

  std::ofstream file(path, std::ios::binary);
  const auto put = [&](uint64_t offset, const void* bytes, uint64_t length) {
    file.seekp(static_cast<std::streamoff>(offset))
        .write(static_cast<const char*>(bytes), static_cast<std::streamsize>(length));
    if (!file.flush()) throw std::system_error(errno, std::generic_category());
  };
  // The last tensor may have no bytes to give the file its length.
  put(header.file_bytes - 1, "", 1);
  for (int i = 0; i < count(data); ++i) {
    format::StoredT& stored = *model.stored[i];
    const Memory bytes = encoded(data[i]);
    const uint64_t length = encoded_bytes(stored.encoding, stored.bytes);
    stored.checksum = format::checksum(bytes.get(), length);
    put(header.data_offset() + stored.offset, bytes.get(), length);
  }
  const flatbuffers::DetachedBuffer description = description_of(model);
  header.description_checksum = format::checksum(description.data(), description.size());
  put(sizeof header, description.data(), description.size());
  put(0, &header, sizeof header);
}

}  // namespace wick::exporting
