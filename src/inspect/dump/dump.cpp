#include "inspect/dump/dump.h"

#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iomanip>

#include "inspect/dump/listings.h"
#include "inspect/dump/page.h"
#include "jit/listing.h"
#include "support/error.h"

namespace wick {
namespace {

using Path = std::filesystem::path;

/// Returns false if it was there already.
bool make_folder(const Path& folder) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(folder, error);
  if (error) fail("cannot create ", folder, ": ", error.message(), "; check WICK_DUMP");
  return is_new;
}

void write_file(const Path& path, const std::string& contents) {
  if (!(std::ofstream(path) << contents << std::flush))
    fail("cannot write ", path, "; check WICK_DUMP");
}

/// The caches hold only machine code, so each kernel is generated once more.
void write_kernels(const Path& folder, const dump::Outline& outline) {
  make_folder(folder);
  for (const auto& [name, generate] : outline.kernels) {
    const loops::Kernel kernel = generate();
    const jit::Listing listing = jit::listing(kernel, outline.machine.target.processor);
    write_file(folder / (name + ".txt"), text(kernel));
    write_file(folder / (name + ".ll"), listing.llvm_ir);
    write_file(folder / (name + ".s"), listing.assembly);
  }
}

class Dump final : public ProgramLog {
 public:
  explicit Dump(const Path& root) {
    static std::atomic<int> programs = 0;
    // In a container, every run may have the same process id.
    do {
      folder_ = root / text("program-", getpid(), '-', programs++);
    } while (!make_folder(folder_));
  }

  void write(std::string_view stage, const std::string& contents) override {
    stages_.push_back(text(std::setfill('0'), std::setw(2), stages_.size(), '-', stage, ".txt"));
    write_file(folder_ / stages_.back(), contents);
  }

  /// A plan of the CPU's adds its steps, its memory, its kernels and the page.
  void finish(const Trace& trace, const Executable& executable, const Words& replay) override {
    const auto* plan = dynamic_cast<const Plan*>(&executable);
    if (plan == nullptr) return;
    const dump::Outline outline = dump::outline_of(trace, *plan, replay);
    write("steps", dump::list_steps(outline));
    write("memory", dump::list_memory(outline));
    write_kernels(folder_ / "kernels", outline);
    write_file(folder_ / "index.html",
               dump::draw_page(folder_.filename().string(), outline, stages_));
  }

 private:
  Path folder_;
  std::vector<std::string> stages_;  // Their files' names.
};

}  // namespace

std::unique_ptr<ProgramLog> start_dump(const Trace& trace) {
  const char* root = std::getenv("WICK_DUMP");
  if (root == nullptr || *root == '\0') return nullptr;
  auto dump = std::make_unique<Dump>(root);
  dump->write("trace", dump::list_trace(trace));
  return dump;
}

}  // namespace wick
