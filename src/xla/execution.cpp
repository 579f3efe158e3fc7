#include "xla/execution.h"

#include <algorithm>
#include <cstring>

#include "support/error.h"

namespace wick::xla {
namespace {

Memory copy_of(const void* from, int64_t bytes, int64_t room) {
  Memory memory = allocate(room);
  std::memcpy(memory.get(), from, bytes);
  std::memset(static_cast<char*>(memory.get()) + bytes, 0, room - bytes);
  return memory;
}

class Execution {
 public:
  Execution(const Plan& plan, const Buffers& ports, Library* library)
      : plan_(plan),
        accelerator_(plan.accelerator),
        ports_(ports),
        library_(library),
        storages_(plan.interface().buffers - 1),
        temporaries_(plan.cells.size()) {}

  Outcome run() && {
    try {
      outcome_.is_complete = run_steps();
    } catch (...) {
      outcome_.error = std::current_exception();
      find_spoiled();
    }
    return std::move(outcome_);
  }

 private:
  bool run_steps() {
    for (const auto& [launch, then, expired] : plan_.steps) {
      if ((launch && !perform(*launch)) || (then && !perform(*then, expired))) return false;
      for (const int cell : expired) temporaries_[cell] = {};
    }
    for (const auto [storage, cell] : plan_.adopted) {
      if (is_window(storage)) {
        store(storage, on_device(cell));
      } else {
        residence(storage).host = residence(cell).host;
        residence(storage).remote = residence(cell).remote;
        outcome_.spoiled.push_back(storage);
      }
    }
    outcome_.spoiled.clear();
    return true;
  }

  Residence& residence(int cell) {
    return cell < storages_ ? *static_cast<Residence*>(ports_.addresses[cell]) : temporaries_[cell];
  }

  /// Whether the cell is only a part of what its residence holds.
  bool is_window(int cell) { return residence(cell).bytes > plan_.cells[cell].bytes(); }

  /// A buffer has one type, so a storage that is seen as another goes by way of the host.
  BufferPointer whole_on_device(int cell) {
    Residence& place = residence(cell);
    const DType dtype = plan_.cells[cell].dtype;
    auto buffer = std::static_pointer_cast<Buffer>(place.remote);
    if (buffer && buffer->array().dtype == dtype) return buffer;
    const Array whole{dtype, ceil_div<int64_t>(place.bytes, size_of(dtype))};
    Memory host = place.fetch();
    if (whole.bytes() > place.bytes) host = copy_of(host.get(), place.bytes, whole.bytes());
    place.remote = buffer = accelerator_.client().upload(host.get(), whole);
    place.may_donate = true;
    transferred_bytes += whole.bytes();
    return buffer;
  }

  int64_t first_element(int cell) {
    return residence(cell).start / size_of(plan_.cells[cell].dtype);
  }

  BufferPointer on_device(int cell) {
    BufferPointer whole = whole_on_device(cell);
    if (!is_window(cell)) return whole;
    return accelerator_.read_window(whole, first_element(cell), plan_.cells[cell].length);
  }

  /// A small window of a large buffer is fetched alone.
  Memory on_host(int cell) {
    Residence& place = residence(cell);
    if (place.host || !is_window(cell) || place.remote->bytes() < place.bytes)
      return advanced(place.fetch(), place.start);
    return place.fetch_window(plan_.cells[cell].bytes());
  }

  void store(int cell, BufferPointer value) {
    Residence& place = residence(cell);
    if (is_window(cell)) {
      const BufferPointer whole = whole_on_device(cell);
      value = accelerator_.write_window(whole, first_element(cell), value, place.may_donate);
    }
    place.bytes = std::max(place.bytes, plan_.cells[cell].bytes());
    place.host = nullptr;
    place.remote = std::move(value);
    if (cell < storages_) outcome_.spoiled.push_back(cell);
  }

  BufferPointer scalars_for(const Launch& launch) const {
    const auto* all = static_cast<const int64_t*>(ports_.addresses[storages_]);
    Words bits;
    for (const int number : launch.parameters) bits.push_back(all[number]);
    return accelerator_.client().upload(bits.data(), {DType::I64, count(bits)});
  }

  /// Returns whether its checks have held.
  bool perform(const Launch& launch) {
    std::vector<BufferPointer> arguments;
    Words kept;
    for (const int cell : launch.reads) {
      arguments.push_back(on_device(cell));
      if (!residence(cell).may_donate && !is_window(cell)) kept.push_back(count(arguments) - 1);
    }
    if (!launch.parameters.empty()) arguments.push_back(scalars_for(launch));
    const std::vector<BufferPointer> results = accelerator_.launch(*launch.kernel, arguments, kept);
    ++outcome_.kernel_launches;
    for (int i = 0; i < count(launch.writes); ++i) store(launch.writes[i], results[i]);
    bool have_held = true;
    if (launch.has_verdict) results.back()->copy_to(&have_held);
    return have_held;
  }

  /// Returns false if the call has failed as it may. It writes only what nothing else needs.
  bool perform(const HostCall& host, const std::vector<int>& expired) {
    if (library_ == nullptr) fail("the plan calls a library, and the context has none");
    const LibraryCall& call = host.call;
    if (operands_.addresses.empty()) operands_.reset(count(plan_.cells));
    for (const Binding& read : call.reads) operands_.own(read.buffer, on_host(read.buffer));
    for (int i = 0; i < count(call.writes); ++i) {
      const int source = host.overwritten[i];
      Memory memory = on_host(source);
      // Its two holders are then the cell and this function.
      const bool is_spare = memory.use_count() == 2 && std::ranges::count(expired, source) > 0 &&
                            std::ranges::count(host.overwritten, source) == 1;
      const int64_t bytes = plan_.cells[source].bytes();
      operands_.own(call.writes[i].buffer, is_spare ? memory : copy_of(memory.get(), bytes, bytes));
    }
    try {
      library_->call(call, operands_);
    } catch (...) {
      if (call.may_fail) return false;
      throw;
    }
    for (const Binding& read : call.reads) operands_.own(read.buffer, nullptr);
    for (const auto [storage, cell] : joined(call.writes, call.results))
      temporaries_[cell] = {std::move(operands_.owners[cell]), nullptr, plan_.cells[cell].bytes()};
    return true;
  }

  /// Those that have their new contents are listed already.
  void find_spoiled() {
    for (const Port& port : plan_.interface().ports) {
      if (port.role != Port::Role::Existing) continue;
      const auto* buffer = static_cast<const Buffer*>(residence(port.buffer).remote.get());
      if (buffer != nullptr && buffer->is_consumed()) outcome_.spoiled.push_back(port.buffer);
    }
  }

  const Plan& plan_;
  Accelerator& accelerator_;
  const Buffers& ports_;
  Library* library_;
  int storages_;                        // The cells that are ports come below this number.
  std::vector<Residence> temporaries_;  // By cell.
  Buffers operands_;                    // Of library calls, by cell.
  Outcome outcome_;
};

}  // namespace

Outcome execute(const Plan& plan, const Buffers& ports, Library* library) {
  return Execution(plan, ports, library).run();
}

}  // namespace wick::xla
