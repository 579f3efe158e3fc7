// Gives the loader any bytes as a file, for the fuzzer and for a seeded test.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <string>

#include "loader/header.h"
#include "wick/runtime.h"

namespace wick {

/// Makes the header agree with the rest, so that damage gets past the checksum.
inline std::string resealed(std::string bytes) {
  format::Header header;
  if (bytes.size() < sizeof header) return bytes;
  bytes.copy(reinterpret_cast<char*>(&header), sizeof header);
  header.file_bytes = bytes.size();
  if (header.description_bytes <= bytes.size() - sizeof header) {
    header.description_checksum =
        format::checksum(bytes.data() + sizeof header, header.description_bytes);
  }
  return bytes.replace(0, sizeof header, reinterpret_cast<const char*>(&header), sizeof header);
}

/// Lays out the programs for the ends of the ranges and for the example. It runs no machine code,
/// which is trusted.
inline wick_status lay_out_programs(const wick_model* model) {
  constexpr uint64_t kMostStateBytes = 1 << 24;
  if (wick_model_state_bytes(model) > kMostStateBytes) return WICK_OUT_OF_MEMORY;
  wick_session* session = nullptr;
  wick_status status = wick_session_create(model, 1, &session);
  std::vector<wick_tensor> outputs(wick_model_output_count(model));
  for (const auto shape : {&wick_port::example, &wick_port::lowest, &wick_port::highest}) {
    std::vector<wick_tensor> inputs;
    while (const wick_port* port = wick_model_input(model, inputs.size())) {
      inputs.push_back({port->dtype, port->rank});
      std::memcpy(inputs.back().shape, port->*shape, sizeof port->example);
    }
    if (status != WICK_OK) break;
    status =
        wick_session_measure(session, inputs.data(), inputs.size(), outputs.data(), outputs.size());
  }
  wick_session_destroy(session);
  return status;
}

inline wick_status try_as_model(const std::string& bytes) {
  const int file = memfd_create("model", 0);
  wick_model* model = nullptr;
  wick_status status = WICK_SYSTEM_ERROR;
  if (write(file, bytes.data(), bytes.size()) == std::ssize(bytes))
    status = wick_model_open(("/proc/self/fd/" + std::to_string(file)).c_str(), nullptr, &model);
  close(file);
  if (status == WICK_OK) status = lay_out_programs(model);
  wick_model_close(model);
  return status;
}

}  // namespace wick
