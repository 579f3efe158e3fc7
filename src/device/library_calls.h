// Serves an executable's library calls with the instructions of its trace.
#pragma once

#include "device/host.h"
#include "runtime/context.h"

namespace wick {

class LibraryCalls final : public Library {
 public:
  LibraryCalls(const Trace& trace, Host& host) : trace_(trace), host_(host) {}

  std::vector<Footprint> footprints(const LibraryCall& call, const Binding& write) override;
  void call(const LibraryCall& call, Buffers& buffers) override;

 private:
  const Trace& trace_;
  Host& host_;
};

}  // namespace wick
