#include "torch/inspect/site.h"

#include <torch/csrc/profiler/combined_traceback.h>

#include <algorithm>

namespace wick::bridge {
namespace {

std::vector<std::string>& skipped_folders() {
  static auto* folders = new std::vector<std::string>;
  return *folders;
}

bool is_users(const torch::unwind::Frame& frame) {
  const std::string& file = frame.filename;
  // The code of FX graphs has no file, and `with` blocks end in contextlib.
  if (file.starts_with("<eval_with_key") || file.starts_with("<frozen") ||
      file.ends_with("/contextlib.py")) {
    return false;
  }
  return std::none_of(skipped_folders().begin(), skipped_folders().end(),
                      [&](const std::string& folder) { return file.starts_with(folder); });
}

}  // namespace

Site current_site() {
  return torch::CapturedTraceback::gather(/*python=*/true, /*script=*/false, /*cpp=*/false);
}

std::vector<SourceLine> source_lines(const std::vector<Site>& sites) {
  std::vector<torch::CapturedTraceback*> known;
  for (const Site& site : sites) {
    if (site) known.push_back(site.get());
  }
  torch::SymbolizedTracebacks stacks;
  try {
    stacks = torch::symbolize(known);
  } catch (const std::exception&) {
    // It runs Python, which can be interrupted, and is called from a destructor.
    return std::vector<SourceLine>(sites.size());
  }
  auto stack = stacks.tracebacks.begin();
  std::vector<SourceLine> lines;
  for (const Site& site : sites) {
    SourceLine& line = lines.emplace_back();
    if (!site) continue;
    for (const uint64_t number : *stack++) {
      const torch::unwind::Frame& frame = stacks.all_frames[number];
      if (!is_users(frame)) continue;
      line = {frame.filename, frame.lineno, frame.funcname};
      break;
    }
  }
  return lines;
}

void skip_frames_in(std::vector<std::string> folders) { skipped_folders() = std::move(folders); }

}  // namespace wick::bridge
