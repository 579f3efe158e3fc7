#include "jit/perf_map.h"

#include <fcntl.h>
#include <llvm-c/Object.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "jit/emitter.h"
#include "support/error.h"

namespace wick::jit {
namespace {

/// An object file has one function, and only that symbol has a size.
uint64_t bytes_of_function(std::string_view object) {
  const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> buffer(
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), "kernel"));
  char* error = nullptr;
  const Owned<LLVMBinaryRef, LLVMDisposeBinary> binary(
      LLVMCreateBinary(buffer.get(), nullptr, &error));
  if (!binary)
    fail("LLVM could not read a kernel: ", Owned<char*, LLVMDisposeMessage>(error).get());
  const Owned<LLVMSymbolIteratorRef, LLVMDisposeSymbolIterator> symbol(
      LLVMObjectFileCopySymbolIterator(binary.get()));
  uint64_t bytes = 0;
  for (; !LLVMObjectFileIsSymbolIteratorAtEnd(binary.get(), symbol.get());
       LLVMMoveToNextSymbol(symbol.get())) {
    bytes = std::max(bytes, LLVMGetSymbolSize(symbol.get()));
  }
  return bytes;
}

/// `perf` fixes the path, and anyone can have put something there.
bool append_to_map(const std::string& path, const std::string& line) {
  const int file =
      open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
           S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  struct stat status {};
  const bool is_written = fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
                          status.st_uid == geteuid() && status.st_nlink == 1 &&
                          write(file, line.data(), line.size()) == std::ssize(line);
  close(file);
  return is_written;
}

}  // namespace

bool is_under_perf() {
  static const bool answer = [] {
    const char* choice = std::getenv("WICK_PERF");
    // `perf` leaves this variable in the environment of the command that it runs.
    if (choice == nullptr || *choice == '\0') return std::getenv("PERF_BUILDID_DIR") != nullptr;
    const std::string_view word = choice;
    if (word != "0" && word != "1") fail("WICK_PERF takes 0 or 1, not '", word, "'");
    return word == "1";
  }();
  return answer;
}

void name_for_perf(const MachineCode& code, std::string_view object, std::string_view name) {
  const std::string path = text("/tmp/perf-", getpid(), ".map");
  const std::string line = text(std::hex, reinterpret_cast<uintptr_t>(code.function), ' ',
                                bytes_of_function(object), ' ', name, '\n');
  static std::mutex mutex;
  static auto* named = new std::vector<MachineCode>;
  static bool has_warned = false;
  const std::lock_guard lock(mutex);
  named->push_back(code);
  if (append_to_map(path, line) || has_warned) return;
  has_warned = true;
  std::fprintf(stderr, "wick: warning: cannot write %s, so perf will not name kernels.\n",
               path.c_str());
}

}  // namespace wick::jit
