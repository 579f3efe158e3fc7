// wick-run, which needs only the C interface.

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <memory>
#include <span>

#include "loader/command/npy.h"
#include "support/clock.h"
#include "support/error.h"

namespace wick {
namespace {

constexpr std::string_view kUsage = R"(usage: wick-run FILE INPUT.npy... -o OUTPUT.npy...

Runs a model from torch_wick.export. The file holds machine code: trust it as a shared library.

  -o OUTPUT.npy...  one file for each output
  --info            describe the model, and with it the order of its inputs and outputs
  --bench           time it, on the inputs or else on zeros of the example's shapes
  --threads N       use so many; the default is one for each core
  --isa NAME        use that code of the file, and not the best
)";
constexpr double kBenchSeconds = 2;
constexpr size_t kFewestRuns = 5;

class UsageError : public Error {
 public:
  template <typename... Parts>
  explicit UsageError(const Parts&... parts) : Error(text("wick: ", parts...)) {}
};

struct Command {
  std::vector<std::string> files;  // The model, and then its inputs.
  std::vector<std::string> outputs;
  std::string isa;
  int threads = 0;
  bool helps = false;
  bool describes = false;
  bool times = false;
};

Command parse(std::span<char*> words) {
  Command command;
  std::vector<std::string>* list = &command.files;
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    const std::string_view name = word.substr(0, word.find('='));
    const auto value = [&]() -> std::string_view {
      if (name != word) return word.substr(name.size() + 1);
      if (++i == words.size()) throw UsageError(name, " needs a value");
      return words[i];
    };
    if (!word.starts_with('-')) {
      list->emplace_back(word);
    } else if (word == "-o") {
      list = &command.outputs;
    } else if (word == "-h" || word == "--help") {
      command.helps = true;
    } else if (word == "--info") {
      command.describes = true;
    } else if (word == "--bench") {
      command.times = true;
    } else if (name == "--isa") {
      command.isa = value();
    } else if (name == "--threads") {
      const std::string_view number = value();
      const char* end = number.data() + number.size();
      if (std::from_chars(number.data(), end, command.threads).ptr != end || command.threads < 1)
        throw UsageError("--threads takes a positive number, not '", number, "'");
    } else {
      throw UsageError("there is no option ", word);
    }
  }
  if (command.files.empty() && !command.helps) throw UsageError("name a .wick file");
  return command;
}

void check(wick_status status) {
  if (status != WICK_OK) throw Error(wick_last_error());
}

void require_a_file_each(const wick_model* model, decltype(wick_model_input) port_at,
                         const char* kind, size_t files) {
  std::vector<std::string> ports;
  while (const wick_port* port = port_at(model, ports.size()))
    ports.push_back(text(port->name, ": ", port->description));
  if (files != ports.size()) {
    throw UsageError("the model needs a file for each ", kind, " (", join(ports, "; "),
                     "), and was given ", files);
  }
}

void require_separate_outputs(const Command& command) {
  std::vector<std::filesystem::path> taken;
  for (const std::string& file : command.files)
    taken.push_back(std::filesystem::weakly_canonical(file));
  for (const std::string& file : command.outputs) {
    taken.push_back(std::filesystem::weakly_canonical(std::filesystem::absolute(file)));
    if (std::ranges::count(taken, taken.back()) > 1 && !std::filesystem::is_other(file))
      throw UsageError("the output ", file, " would overwrite another file of this command");
  }
}

std::vector<npy::Array> inputs_for(const Command& command, const wick_model* model) {
  const bool makes_zeros = command.times && command.files.size() == 1;
  if (!makes_zeros) require_a_file_each(model, wick_model_input, "input", command.files.size() - 1);
  std::vector<npy::Array> arrays;
  while (const wick_port* port = wick_model_input(model, arrays.size())) {
    wick_tensor example{port->dtype, port->rank};
    std::ranges::copy(port->example, example.shape);
    arrays.push_back(makes_zeros ? npy::Array::like(example)
                                 : npy::read(command.files[arrays.size() + 1], port->description));
  }
  return arrays;
}

/// `getrusage` would count the peak of the process that started this one.
double peak_mebibytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kibibytes = 0;
  status >> kibibytes;
  return kibibytes / 1024;
}

void run(const Command& command) {
  Clock::time_point start = Clock::now();
  wick_model* model = nullptr;
  check(wick_model_open(command.files[0].c_str(), command.isa.c_str(), &model));
  const std::unique_ptr<wick_model, decltype(&wick_model_close)> open(model, wick_model_close);
  const double loading = seconds_since(start);
  if (command.describes) std::cout << wick_model_summary(model);
  if (command.describes && !command.times && command.files.size() == 1 && command.outputs.empty())
    return;
  if (!command.times || !command.outputs.empty())
    require_a_file_each(model, wick_model_output, "output after -o", command.outputs.size());
  require_separate_outputs(command);

  const std::vector<npy::Array> arrays = inputs_for(command, model);
  std::vector<wick_tensor> inputs(arrays.size());
  std::ranges::transform(arrays, inputs.begin(), &npy::Array::tensor);
  std::vector<wick_tensor> outputs(wick_model_output_count(model));
  wick_session* session = nullptr;
  check(wick_session_create(model, command.threads, &session));
  const std::unique_ptr<wick_session, decltype(&wick_session_destroy)> own(session,
                                                                           wick_session_destroy);
  const auto timed_run = [&] {
    const Clock::time_point before = Clock::now();
    check(wick_session_run(session, inputs.data(), inputs.size(), outputs.data(), outputs.size()));
    return seconds_since(before);
  };
  const double first = timed_run();
  for (size_t i = 0; i < command.outputs.size(); ++i) npy::write(command.outputs[i], outputs[i]);
  if (!command.times) return;

  std::vector<double> times;
  for (start = Clock::now(); times.size() < kFewestRuns || seconds_since(start) < kBenchSeconds;) {
    check(wick_session_reset(session));
    times.push_back(timed_run());
  }
  std::ranges::sort(times);
  std::cout << std::fixed << std::setprecision(3) << "loading    " << 1e3 * loading
            << " ms\nfirst run  " << 1e3 * first << " ms\nmedian     "
            << 1e3 * times[times.size() / 2] << " ms, of " << times.size() << " runs with "
            << wick_model_isa(model) << std::setprecision(1) << "\npeak       " << peak_mebibytes()
            << " MiB, with an arena of "
            << static_cast<double>(wick_session_arena_bytes(session)) / (1 << 20) << " MiB\n";
}

}  // namespace
}  // namespace wick

int main(int argc, char** argv) {
  try {
    const wick::Command command = wick::parse({argv + 1, argv + argc});
    if (command.helps) std::cout << wick::kUsage;
    if (!command.helps) wick::run(command);
    return 0;
  } catch (const wick::UsageError& error) {
    std::cerr << error.what() << "\nSee wick-run --help.\n";
    return 2;
  } catch (const std::bad_alloc&) {
    std::cerr << "wick: out of memory\n";
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
  }
  return 1;
}
