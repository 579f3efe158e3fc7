#include "opt/opt.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <fstream>

#include "cpu/passes/pipeline.h"
#include "ir/parser.h"
#include "opt/forecast.h"
#include "support/error.h"

namespace wick {
namespace {

constexpr std::string_view kUsage =
    R"(usage: wick-opt [--passes=NAME,...] [--isa=NAME] [--each] [--threads=N] [FILE]

Reads a graph from FILE or standard input, runs the passes in order, and prints the result.

  --passes   `all` stands for the compiler's pipeline. With none, the graph is only checked.
  --isa      sse2, avx2, avx512 or neon. The default is this machine's.
  --each     Prints the graph after every pass.
  --threads  Plans the graph for so many threads, and prints a forecast in place of the graph: its
             work, critical path and barriers. The passes are then `all`, unless they are named.
)";

struct Request {
  std::vector<Pass> passes;
  std::optional<std::string> file;
  Target target;
  std::optional<int> threads;
  bool prints_each = false;
  bool wants_help = false;
};

std::vector<Pass> known_passes(const Target& target) {
  return joined(pipeline(target), {{"remove_dead_code", remove_dead_code}});
}

std::string pass_names() {
  std::vector<std::string_view> names;
  // The names are the same for every target.
  for (const Pass& pass : known_passes({})) {
    if (std::find(names.begin(), names.end(), pass.name) == names.end()) names.push_back(pass.name);
  }
  return join(names);
}

std::vector<Pass> passes_named(std::string_view name, const Target& target) {
  if (name == "all") return pipeline(target);
  for (const Pass& pass : known_passes(target)) {
    if (pass.name == name) return {pass};
  }
  fail("unknown pass '", name, "'; the passes are ", pass_names());
}

Target target_for(std::string_view isa) try { return target_named(isa); } catch (const Error&) {
  fail("unknown instruction set '", isa, "'; --help lists them");
}

int threads_in(const std::string& digits) {
  constexpr int kMostThreads = 1024;
  int threads = 0;
  const char* const end = digits.data() + digits.size();
  if (std::from_chars(digits.data(), end, threads).ptr != end || threads < 1 ||
      threads > kMostThreads)
    fail("--threads must be a number from 1 to ", kMostThreads, ", not '", digits, "'");
  return threads;
}

Request read_arguments(const std::vector<std::string_view>& arguments) {
  Request request;
  std::vector<std::string> names;
  std::optional<Target> target;
  for (const std::string_view argument : arguments) {
    const std::string value(argument.substr(argument.find('=') + 1));
    if (argument.starts_with("--passes=")) {
      std::istringstream list(value);
      for (std::string name; std::getline(list, name, ',');) names.push_back(name);
    } else if (argument.starts_with("--isa=")) {
      target = target_for(value);
    } else if (argument.starts_with("--threads=")) {
      request.threads = threads_in(value);
    } else if (argument == "--each") {
      request.prints_each = true;
    } else if (argument == "--help" || argument == "-h") {
      request.wants_help = true;
    } else if (argument.starts_with('-') && argument != "-") {
      fail("unknown option '", argument, "'; --help lists the options");
    } else if (request.file) {
      fail("expected one file, but got '", *request.file, "' and '", argument, "'");
    } else {
      request.file = argument;
    }
  }
  if (request.file == "-") request.file.reset();
  request.target = target ? *target : host_target();
  request.target.cores = request.threads.value_or(1);
  if (request.threads && names.empty()) names.emplace_back("all");
  for (const std::string& name : names)
    request.passes = joined(request.passes, passes_named(name, request.target));
  return request;
}

/// It stops just past the parser's limit, so that an endless stream is refused too.
std::string read_text(std::istream& in) {
  std::string source;
  std::array<char, 1 << 16> block;
  while (in && source.size() <= kMostTextBytes) {
    in.read(block.data(), block.size());
    source.append(block.data(), in.gcount());
  }
  if (in.bad() || (in.fail() && !in.eof())) fail("cannot be read: ", std::strerror(errno));
  return source;
}

std::string_view without_prefix(const std::exception& error) {
  std::string_view message = error.what();
  if (message.starts_with("wick: ")) message.remove_prefix(message.find(' ') + 1);
  return message;
}

/// The result is renumbered, since a pass leaves behind the nodes that it replaced.
Graph run_pass(const Pass& pass, const Graph& graph) {
  try {
    Graph result = remove_dead_code(pass.run(graph));
    verify(result);
    return result;
  } catch (const Error& error) {
    fail(pass.name, " failed: ", without_prefix(error));
  }
}

void serve(const Request& request, std::istream& in, std::ostream& out) {
  std::ifstream file;
  if (request.file) file.open(*request.file);
  Graph graph = parse_graph(read_text(request.file ? file : in));
  for (const Pass& pass : request.passes) {
    graph = run_pass(pass, graph);
    if (request.prints_each) out << "# after " << pass.name << '\n' << graph;
  }
  if (request.threads) {
    print_forecast(graph, {request.target, *request.threads}, out);
  } else if (!request.prints_each || request.passes.empty()) {
    out << graph;
  }
  if (!out.flush()) fail("the result cannot be written");
}

}  // namespace

int run_opt(const std::vector<std::string_view>& arguments, std::istream& in, std::ostream& out,
            std::ostream& errors) {
  Request request;
  try {
    request = read_arguments(arguments);
  } catch (const Error& error) {
    errors << "wick-opt: " << without_prefix(error) << '\n';
    return 2;
  }
  if (request.wants_help) {
    out << kUsage << "\nThe passes are " << pass_names() << ".\n";
    return 0;
  }
  try {
    serve(request, in, out);
    return 0;
  } catch (const std::exception& error) {
    errors << "wick-opt: " << request.file.value_or("standard input") << ": "
           << without_prefix(error) << '\n';
    return 1;
  }
}

}  // namespace wick
