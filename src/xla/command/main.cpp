// wick-pjrt: checks and times specimens on any plug-in. It needs neither PyTorch nor LLVM.

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <optional>

#include "support/clock.h"
#include "support/error.h"
#include "support/words.h"
#include "xla/pjrt/compile.h"
#include "xla/pjrt/specimen.h"

namespace wick::xla {
namespace {

constexpr std::string_view kUsage = R"(usage: wick-pjrt [OPTION]... PLUGIN SPECIMEN...

Runs the programs that WICK_SPECIMENS has written on a PJRT plug-in, compares their results with
those in the files, and times them.

  --tolerance X  the largest relative distance of a result (default 0.001)
  --seconds X    how long to time each program (default 1)
  --for-h100     only compile them, with the CUDA plug-in, which then needs no GPU
)";

struct Request {
  double tolerance = 1e-3;
  double seconds = 1;
  bool is_for_h100 = false;
  /// The plug-in, and then the specimens.
  std::vector<std::string> paths;
};

Request read_arguments(const std::vector<std::string_view>& words) {
  Request request;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string_view name = *word;
    if (name == "--tolerance" || name == "--seconds") {
      double& number = name == "--seconds" ? request.seconds : request.tolerance;
      const std::string_view digits = ++word != words.end() ? *word : "?";
      const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
      if (error != std::errc() || end != digits.end() || !(number >= 0))
        fail(name, " takes a number that is not negative");
    } else if (name == "--for-h100") {
      request.is_for_h100 = true;
    } else if (name.starts_with('-')) {
      fail("unknown option ", name, "; see --help");
    } else {
      request.paths.emplace_back(name);
    }
  }
  if (request.paths.size() < 2) fail("name a plug-in and some specimens; see --help");
  return request;
}

/// The median. Each run takes over what the one before has written, as a training loop does.
double seconds_per_run(Client& client, const Specimen& specimen, const Loaded& executable,
                       double seconds) {
  const Module& module = specimen.module;
  std::vector<BufferPointer> arguments = specimen.make_arguments(client);
  std::vector<double> times;
  const Clock::time_point first = Clock::now();
  while (times.empty() || seconds_since(first) < seconds) {
    const Clock::time_point start = Clock::now();
    const std::vector<BufferPointer> results = client.launch(module, executable, arguments);
    client.drain();
    times.push_back(seconds_since(start));
    for (int i = 0; i < count(arguments); ++i) {
      if (const int heir = module.arguments[i].heir; heir >= 0) arguments[i] = results[heir];
    }
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

std::string check_and_time(Client& client, const Specimen& specimen, const Request& request) {
  const Module& module = specimen.module;
  const Clock::time_point start = Clock::now();
  const Loaded executable = client.compile(module);
  const double compiling = seconds_since(start);
  if (client.results_of(executable) != module.results)
    fail("its list of results is not the program's");
  const std::vector<BufferPointer> results =
      client.launch(module, executable, specimen.make_arguments(client));
  double farthest = 0;
  for (int i = 0; i < count(results); ++i) {
    const double distance =
        relative_distance(sample_of(*results[i]), specimen.results[i], module.results[i].dtype);
    if (distance > request.tolerance) fail("result ", i, " is off by ", distance, " of its size");
    farthest = std::max(farthest, distance);
  }
  return text(std::setprecision(4), "runs in ",
              1e3 * seconds_per_run(client, specimen, executable, request.seconds), " ms",
              std::setprecision(2), ", compiles in ", compiling, " s, off by ", farthest);
}

std::string_view words_of(const std::exception& error) {
  const std::string_view message = error.what();
  return message.substr(message.starts_with("wick: ") ? message.find(' ') + 1 : 0);
}

/// Returns whether all have passed.
bool serve(const Request& request) {
  // A name with no slash would be looked for among the system's libraries.
  const std::string path = std::filesystem::absolute(request.paths[0]);
  std::optional<Plugin> plugin;
  std::optional<Client> client;
  if (request.is_for_h100) {
    plugin.emplace(path);
  } else {
    std::cout << client.emplace(path).description() << '\n';
  }
  bool have_all_passed = true;
  for (const std::string& name : std::span(request.paths).subspan(1)) {
    std::cout << name << ": " << std::flush;
    try {
      std::ifstream file(name);
      if (!file) fail("it cannot be read");
      const Specimen specimen = Specimen::read(file);
      std::cout << (client ? check_and_time(*client, specimen, request)
                           : text("compiles to ", compile_for_h100(*plugin, specimen.module),
                                  " bytes"));
    } catch (const std::exception& error) {
      std::cout << "FAILED: " << words_of(error);
      have_all_passed = false;
    }
    std::cout << std::endl;
  }
  return have_all_passed;
}

}  // namespace
}  // namespace wick::xla

int main(int count, char** arguments) {
  using namespace wick::xla;
  const std::vector<std::string_view> words(arguments + 1, arguments + count);
  if (std::ranges::count(words, "--help") > 0) {
    std::cout << kUsage;
    return 0;
  }
  try {
    return serve(read_arguments(words)) ? 0 : 1;
  } catch (const std::exception& error) {
    std::cerr << "wick-pjrt: " << words_of(error) << '\n';
    return 2;
  }
}
