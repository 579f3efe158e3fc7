#include "xla/pjrt/plugin.h"

#include <dlfcn.h>
#include <unistd.h>

#include "support/error.h"

namespace wick::xla {
namespace {

PJRT_NamedValue option(std::string_view name, PJRT_NamedValue_Type type, size_t size) {
  PJRT_NamedValue value{};
  value.struct_size = PJRT_NamedValue_STRUCT_SIZE;
  value.name = name.data();
  value.name_size = name.size();
  value.type = type;
  value.value_size = size;
  return value;
}

}  // namespace

Plugin::Plugin(const std::string& path) : process_(getpid()) {
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("cannot load the PJRT plug-in: ", dlerror());
  const auto get_api = reinterpret_cast<const PJRT_Api* (*)()>(dlsym(library, "GetPjrtApi"));
  api_ = get_api != nullptr ? get_api() : nullptr;
  if (api_ == nullptr) fail(path, " is no PJRT plug-in: it does not export GetPjrtApi");
  if (const PJRT_Api_Version& version = api_->pjrt_api_version;
      version.major_version != PJRT_API_MAJOR || version.minor_version < PJRT_API_MINOR) {
    fail(path, " has version ", version.major_version, '.', version.minor_version,
         " of PJRT, and wick needs ", PJRT_API_MAJOR, '.', PJRT_API_MINOR, " or a later ",
         PJRT_API_MAJOR, ".x");
  }
  call(WICK_PJRT(Plugin_Initialize));
}

void Plugin::await(PJRT_Event* event) const {
  require_own_process();
  PJRT_Event_Await_Args arguments{.struct_size = PJRT_Event_Await_Args_STRUCT_SIZE, .event = event};
  PJRT_Error* error = api_->PJRT_Event_Await(&arguments);
  release(WICK_PJRT(Event_Destroy, .event = event));
  raise(error);
}

bool Plugin::is_in_own_process() const { return getpid() == process_; }

/// The child has none of the plug-in's threads, and would wait for them for ever.
void Plugin::require_own_process() const {
  if (is_in_own_process()) return;
  fail("a forked process cannot use its parent's accelerator; start it with 'spawn', or keep its ",
       "tensors on the CPU");
}

void Plugin::raise(PJRT_Error* error) const {
  if (error == nullptr) return;
  PJRT_Error_Message_Args words{.struct_size = PJRT_Error_Message_Args_STRUCT_SIZE, .error = error};
  api_->PJRT_Error_Message(&words);
  const std::string message(words.message, words.message_size);
  discard(error);
  fail("the PJRT plug-in says: ", message);
}

void Plugin::discard(PJRT_Error* error) const {
  if (error == nullptr) return;
  PJRT_Error_Destroy_Args arguments{.struct_size = PJRT_Error_Destroy_Args_STRUCT_SIZE,
                                    .error = error};
  api_->PJRT_Error_Destroy(&arguments);
}

PJRT_NamedValue text_option(std::string_view name, std::string_view text) {
  PJRT_NamedValue value = option(name, PJRT_NamedValue_kString, text.size());
  value.string_value = text.data();
  return value;
}

PJRT_NamedValue flag_option(std::string_view name, bool flag) {
  PJRT_NamedValue value = option(name, PJRT_NamedValue_kBool, 1);
  value.bool_value = flag;
  return value;
}

}  // namespace wick::xla
