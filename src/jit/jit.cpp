#include "jit/jit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm/Config/llvm-config.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <iomanip>
#include <map>
#include <mutex>
#include <system_error>

#include "jit/emitter.h"
#include "jit/listing.h"
#include "support/build_id.h"
#include "support/error.h"

namespace wick::jit {
namespace {

using Message = Owned<char*, LLVMDisposeMessage>;
using Machine = Owned<LLVMTargetMachineRef, LLVMDisposeTargetMachine>;

// Every object file defines this symbol. Loading renames it, as the linker has one namespace.
constexpr std::string_view kEntry = "wick_kernel_to_be_renamed";

void check(LLVMErrorRef error) {
  if (error == nullptr) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  fail("LLVM could not load a kernel: ", message.get());
}

/// LLVM would only say that it failed to materialize a symbol.
void require_executable_memory() {
  void* page = mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) fail("out of memory: could not map a page for a kernel");
  const int error = mprotect(page, 1, PROT_READ | PROT_EXEC) == 0 ? 0 : errno;
  munmap(page, 1);
  if (error == 0 || error == ENOMEM) return;
  fail("this process is forbidden executable memory (mprotect: ",
       std::generic_category().message(error),
       "), as by systemd's MemoryDenyWriteExecute, SELinux or seccomp, so compiled kernels cannot "
       "run. Allow it, or set WICK_COMPILE=never to run on PyTorch's kernels.");
}

/// Code can be made for either architecture, on either.
void register_targets() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

/// Links object files into executable memory.
class Linker {
 public:
  // Never destroyed: kernels may outlive every static object.
  static Linker& instance() {
    static auto* linker = new Linker;
    return *linker;
  }

  const char* triple() const { return LLVMOrcLLJITGetTripleString(jit_); }

  MachineCode load(LLVMMemoryBufferRef object, const std::string& symbol) {
    const std::lock_guard lock(mutex_);
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(library_);
    LLVMOrcExecutorAddress address = 0;
    check(LLVMOrcLLJITAddObjectFileWithRT(jit_, tracker, object));
    check(LLVMOrcLLJITLookup(jit_, &address, symbol.c_str()));
    return {reinterpret_cast<KernelFunction>(address),  // NOLINT(performance-no-int-to-ptr)
            {tracker, [this](LLVMOrcResourceTrackerRef unused) { unload(unused); }}};
  }

 private:
  Linker() {
    register_targets();
    check(LLVMOrcCreateLLJIT(&jit_, nullptr));
    library_ = LLVMOrcLLJITGetMainJITDylib(jit_);
    // The code generator calls the C library for what an instruction set lacks, such as fmod.
    LLVMOrcDefinitionGeneratorRef process = nullptr;
    check(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
        &process, LLVMOrcLLJITGetGlobalPrefix(jit_), nullptr, nullptr));
    LLVMOrcJITDylibAddGenerator(library_, process);
  }

  void unload(LLVMOrcResourceTrackerRef tracker) {
    const std::lock_guard lock(mutex_);
    LLVMConsumeError(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
  }

  std::mutex mutex_;
  LLVMOrcLLJITRef jit_ = nullptr;
  LLVMOrcJITDylibRef library_ = nullptr;
};

std::string name_of(const Processor& processor) {
  return text(processor.architecture, ' ', processor.cpu, ' ', processor.features);
}

std::string triple_of(const Processor& processor) {
  const std::string_view host = Linker::instance().triple();
  return text(processor.architecture, host.substr(host.find('-')));
}

Machine create_machine(const Processor& processor, Addressing addressing) {
  const std::string name = triple_of(processor);
  const char* const triple = name.c_str();
  LLVMTargetRef target = nullptr;
  char* error = nullptr;
  if (LLVMGetTargetFromTriple(triple, &target, &error) != 0) {
    fail("LLVM has no code generator for ", triple, ": ", Message(error).get());
  }
  const std::string cpu(processor.cpu);
  const std::string features(processor.features);
  // The linker maps a kernel's code and its constants apart, perhaps by more than 32 bits can span.
  const bool is_far = addressing == Addressing::Absolute;
  return Machine(LLVMCreateTargetMachine(
      target, triple, cpu.c_str(), features.c_str(), LLVMCodeGenLevelDefault,
      is_far ? LLVMRelocStatic : LLVMRelocPIC, is_far ? LLVMCodeModelLarge : LLVMCodeModelSmall));
}

/// One kernel as LLVM IR.
class Module {
 public:
  Module(const loops::Kernel& kernel, const Processor& processor, const std::string& symbol)
      : name_(kernel.name),
        processor_(processor),
        context_(LLVMContextCreate()),
        module_(LLVMModuleCreateWithNameInContext("wick", context_.get())) {
    LLVMSetTarget(module_.get(), triple_of(processor).c_str());
    emit(kernel, processor, symbol, module_.get());
    // The code generator aborts the process on malformed IR, where this only throws.
    char* report = nullptr;
    const bool malformed = LLVMVerifyModule(module_.get(), LLVMReturnStatusAction, &report) != 0;
    if (const Message message(report); malformed) fail("malformed kernel: ", message.get(), kernel);
  }

  std::string print() const { return Message(LLVMPrintModuleToString(module_.get())).get(); }

  /// The code generator changes the IR as it goes.
  std::string generate(LLVMCodeGenFileType type, Addressing addressing) && {
    // A target machine serves one thread at a time, and takes a millisecond to warm up.
    thread_local std::map<std::pair<std::string, Addressing>, Machine> machines;
    Machine& machine = machines[{name_of(processor_), addressing}];
    if (!machine) machine = create_machine(processor_, addressing);
    char* report = nullptr;
    LLVMMemoryBufferRef file = nullptr;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine.get(), module_.get(), type, &report, &file) !=
        0)
      fail("LLVM could not compile ", name_, ": ", Message(report).get());
    const Owned<LLVMMemoryBufferRef, LLVMDisposeMemoryBuffer> owner(file);
    return {LLVMGetBufferStart(file), LLVMGetBufferSize(file)};
  }

 private:
  std::string name_;
  Processor processor_;
  Owned<LLVMContextRef, LLVMContextDispose> context_;
  Owned<LLVMModuleRef, LLVMDisposeModule> module_;
};

}  // namespace

std::string compile_object(const loops::Kernel& kernel, const Processor& processor,
                           Addressing addressing) {
  return Module(kernel, processor, std::string(kEntry)).generate(LLVMObjectFile, addressing);
}

Listing listing(const loops::Kernel& kernel, const Processor& processor) {
  Module module(kernel, processor, "wick_kernel");
  std::string llvm_ir = module.print();
  return {std::move(llvm_ir), std::move(module).generate(LLVMAssemblyFile, Addressing::Absolute)};
}

MachineCode load(std::string object) {
  require_executable_memory();
  static std::atomic<int64_t> serial = 0;
  const std::string symbol =
      text(std::left, std::setfill('_'), std::setw(kEntry.size()), text("wick_", serial++));
  for (size_t at = 0; (at = object.find(kEntry, at)) != std::string::npos;)
    object.replace(at, kEntry.size(), symbol);
  return Linker::instance().load(
      LLVMCreateMemoryBufferWithMemoryRangeCopy(object.data(), object.size(), symbol.c_str()),
      symbol);
}

std::string compiler_identity(const Processor& processor) {
  const std::string build = build_id_at(kEntry.data());
  if (build.empty()) fail("the library must be linked with --build-id");
  return text(build, " LLVM ", LLVM_VERSION_STRING, ' ',
              build_id_at(reinterpret_cast<const void*>(&LLVMContextCreate)), ' ',
              name_of(processor));
}

}  // namespace wick::jit
