#include "runtime/run.h"

#include <algorithm>

#include "runtime/journal.h"
#include "support/error.h"

namespace wick {
namespace {

class Execution {
 public:
  Execution(const Image& image, Buffers& buffers, Context& context)
      : image_(image), buffers_(buffers), context_(context) {}

  Outcome run() && {
    try {
      outcome_.is_complete = run_phases();
    } catch (...) {
      outcome_.error = std::current_exception();
    }
    if (!outcome_.is_complete) journal_.restore();
    if (outcome_.error) find_spoiled();
    return std::move(outcome_);
  }

 private:
  void* const* addresses() const { return buffers_.addresses.data(); }

  bool run_phases() {
    char* const arena = context_.reserve(image_);
    for (const auto& [buffer, lender, offset] : image_.temporaries)
      buffers_.addresses[buffer] = lender >= 0 ? buffers_.addresses[lender] : arena + offset;
    // Once a large storage has been overwritten, it is too late to fail without harm.
    require_room(image_.returned_bytes);
    for (const Port& port : image_.backups)
      journal_.save({.buffer = port.buffer, .shape = {port.bytes}, .strides = {1}}, addresses());

    int step = 0;
    for (const Phase& phase : image_.phases) {
      ++outcome_.phases_begun;
      outcome_.kernel_launches += count(phase.kernels);
      context_.run_kernels(phase, step, addresses());
      step += count(phase.kernels);
      if (context_.gate != nullptr && !context_.gate->wait_for(step++)) return false;
      if (phase.then && !std::visit([&](const auto& step) { return perform(step); }, *phase.then))
        return false;
      for (const int buffer : phase.expired) buffers_.owners[buffer] = nullptr;
    }
    return true;
  }

  bool perform(const Check& check) const {
    return *static_cast<const bool*>(addresses()[check.buffer]);
  }

  bool perform(const Footprint& footprint) {
    journal_.save(footprint, addresses());
    return true;
  }

  bool perform(const Callback& callback) {
    if (context_.library == nullptr) fail("the image calls a library, and the context has none");
    for (const Binding& write : callback.saved) {
      for (const Footprint& footprint : context_.library->footprints(callback.call, write))
        journal_.save(footprint, addresses());
    }
    try {
      context_.library->call(callback.call, buffers_);
    } catch (...) {
      if (callback.call.may_fail) return false;
      throw;
    }
    return true;
  }

  void find_spoiled() {
    for (int i = 0; i < outcome_.phases_begun; ++i) {
      const auto* callback = std::get_if<Callback>(image_.phases[i].then.get());
      if (callback == nullptr) continue;
      for (const int buffer : callback->overwritten) {
        if (std::ranges::count(image_.backups, buffer, &Port::buffer) == 0)
          outcome_.spoiled.push_back(buffer);
      }
    }
  }

  const Image& image_;
  Buffers& buffers_;
  Context& context_;
  Journal journal_;
  Outcome outcome_;
};

}  // namespace

Outcome run(const Image& image, Buffers& buffers, Context& context) {
  return Execution(image, buffers, context).run();
}

}  // namespace wick
