#include "loader/machine_code.h"

#include <math.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "loader/failure.h"
#include "runtime/features.h"

namespace wick::loader {
namespace {

bool is_under_cap(std::string_view feature) {
  constexpr std::array<std::string_view, 3> kWidths = {"sse2", "avx2", "avx512"};
  const auto* width = std::ranges::find(kWidths, feature);
  return width == kWidths.end() || width <= std::ranges::find(kWidths, isa_cap());
}

template <typename Function>
const void* address_of(Function* function) {
  return reinterpret_cast<const void*>(function);
}

}  // namespace

const format::Code& choose_code(const File& file, std::string_view name) {
  const auto is_usable = [&](const flatbuffers::String* feature) {
    return processor_has(feature->string_view()) &&
           (!name.empty() || is_under_cap(feature->string_view()));
  };
  std::vector<std::string_view> names;
  for (const format::Code* code : list(file.model().codes())) {
    names.push_back(code->name()->string_view());
    const auto& features = list(code->features());
    if ((name.empty() || name == names.back()) &&
        std::all_of(features.begin(), features.end(), is_usable))
      return *code;
  }
  const std::string has = text(file.path(), " has code for ", join(names));
  if (!name.empty() && std::ranges::count(names, name) == 0)
    throw Failure(WICK_UNSUPPORTED, has, ", and not for '", name, "'");
  throw Failure(WICK_UNSUPPORTED, has, ", and this processor cannot run ",
                name.empty() ? "any of it" : name,
                name.empty() && !isa_cap().empty() ? text(" under WICK_ISA=", isa_cap()) : "");
}

const void* find_import(std::string_view name) {
  using Unary = double(double);
  const std::pair<std::string_view, const void*> imports[] = {
      {"ceil", address_of<Unary>(ceil)},
      {"ceilf", address_of(ceilf)},
      {"floor", address_of<Unary>(floor)},
      {"floorf", address_of(floorf)},
      {"fma", address_of<double(double, double, double)>(fma)},
      {"fmaf", address_of(fmaf)},
      {"fmod", address_of<double(double, double)>(fmod)},
      {"fmodf", address_of(fmodf)},
      {"nearbyint", address_of<Unary>(nearbyint)},
      {"nearbyintf", address_of(nearbyintf)},
      {"rint", address_of<Unary>(rint)},
      {"rintf", address_of(rintf)},
      {"trunc", address_of<Unary>(trunc)},
      {"truncf", address_of(truncf)},
  };
  for (const auto& [known, address] : imports) {
    if (known == name) return address;
  }
  return nullptr;
}

Kernels load_kernels(const format::Code& code) {
  const auto& text = list(code.text());
  const size_t bytes = std::max<size_t>(text.size(), 1);
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) throw std::bad_alloc();
  const Memory pages(address, [bytes](void* mapped) { munmap(mapped, bytes); });
  char* const start = static_cast<char*>(std::memcpy(address, text.data(), text.size()));
  for (const format::Import* import : list(code.imports())) {
    const void* function = find_import(import->name()->string_view());
    require_sound(function != nullptr && import->offset() + sizeof function <= text.size(),
                  "its code calls an unknown function");
    std::memcpy(start + import->offset(), &function, sizeof function);
  }
  __builtin___clear_cache(start, start + bytes);
  if (mprotect(address, bytes, PROT_READ | PROT_EXEC) != 0) {
    throw Failure(WICK_SYSTEM_ERROR, "this process is forbidden executable memory (mprotect: ",
                  std::generic_category().message(errno),
                  "), as by systemd's MemoryDenyWriteExecute, SELinux or seccomp");
  }
  Kernels kernels;
  for (const uint32_t offset : list(code.kernels())) {
    require_sound(offset < text.size(), "a kernel lies outside its code");
    kernels.push_back(std::make_shared<MachineCode>(
        MachineCode{reinterpret_cast<KernelFunction>(start + offset), pages}));
  }
  return kernels;
}

}  // namespace wick::loader
