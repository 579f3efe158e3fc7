#include "inspect/dump/dump.h"

#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <iomanip>
#include <utility>

#include "inspect/dump/listings.h"
#include "inspect/dump/page.h"
#include "jit/listing.h"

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
    const jit::Listing listing = jit::listing(kernel);
    write_file(folder / (name + ".txt"), text(kernel));
    write_file(folder / (name + ".ll"), listing.llvm_ir);
    write_file(folder / (name + ".s"), listing.assembly);
  }
}

}  // namespace

Dump::Dump(const Trace& trace) {
  const char* root = std::getenv("WICK_DUMP");
  if (root == nullptr || *root == '\0') return;
  static int programs = 0;
  // In a container, every run may have the same process id.
  do {
    folder_ = Path(root) / text("program-", getpid(), '-', programs++);
  } while (!make_folder(folder_));
  write_stage("trace", dump::list_trace(trace));
}

void Dump::write_stage(std::string_view stage, const std::string& contents) {
  stages_.push_back(text(std::setfill('0'), std::setw(2), stages_.size(), '-', stage, ".txt"));
  write_file(folder_ / stages_.back(), contents);
}

void Dump::finish(const Trace& trace, const Plan& plan, const Words& replay,
                  const kernels::Machine& machine) {
  if (folder_.empty()) return;
  // Taken out first, so that a failure is reported only once.
  Dump last = std::exchange(*this, {});
  const dump::Outline outline = dump::outline_of(trace, plan, replay, machine);
  last.write_stage("steps", dump::list_steps(outline));
  last.write_stage("memory", dump::list_memory(outline));
  write_kernels(last.folder_ / "kernels", outline);
  write_file(last.folder_ / "index.html",
             dump::draw_page(last.folder_.filename().string(), outline, last.stages_));
}

}  // namespace wick
