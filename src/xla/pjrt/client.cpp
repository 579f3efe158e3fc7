#include "xla/pjrt/client.h"

#include <algorithm>
#include <utility>

#include "runtime/memory_use.h"
#include "support/error.h"
#include "support/words.h"

namespace wick::xla {
namespace {

// More would let a loop that reads nothing fill the device with the results of queued steps.
constexpr size_t kMostLaunches = 4;

// By DType.
constexpr std::array kTypes = {PJRT_Buffer_Type_PRED, PJRT_Buffer_Type_U8,   PJRT_Buffer_Type_S8,
                               PJRT_Buffer_Type_S16,  PJRT_Buffer_Type_S32,  PJRT_Buffer_Type_S64,
                               PJRT_Buffer_Type_F16,  PJRT_Buffer_Type_BF16, PJRT_Buffer_Type_F32,
                               PJRT_Buffer_Type_F64};

void count_memory(int64_t bytes) {
  memory_use.allocated.add(bytes);
  memory_use.reserved.add(bytes);
}

}  // namespace

Buffer::Buffer(const Plugin& plugin, PJRT_Buffer* handle, Array array)
    : plugin_(plugin), handle_(handle), array_(array) {
  count_memory(array_.bytes());
}

Buffer::~Buffer() {
  if (!is_consumed_) count_memory(-array_.bytes());
  plugin_.release(WICK_PJRT(Buffer_Destroy, .buffer = handle_));
}

void Buffer::note_if_consumed() {
  is_consumed_ = plugin_.call(WICK_PJRT(Buffer_IsDeleted, .buffer = handle_)).is_deleted;
  if (is_consumed_) count_memory(-array_.bytes());
}

bool Buffer::is_ready() const {
  PJRT_Event* event = plugin_.call(WICK_PJRT(Buffer_ReadyEvent, .buffer = handle_)).event;
  const bool is_ready = plugin_.call(WICK_PJRT(Event_IsReady, .event = event)).is_ready;
  plugin_.release(WICK_PJRT(Event_Destroy, .event = event));
  return is_ready;
}

void Buffer::wait() const {
  PJRT_Event* event = plugin_.call(WICK_PJRT(Buffer_ReadyEvent, .buffer = handle_)).event;
  plugin_.release(WICK_PJRT(Event_Await, .event = event));
  plugin_.release(WICK_PJRT(Event_Destroy, .event = event));
}

void Buffer::copy_to(void* host) const {
  const auto size = static_cast<size_t>(bytes());
  plugin_.await(
      plugin_.call(WICK_PJRT(Buffer_ToHostBuffer, .src = handle_, .dst = host, .dst_size = size))
          .event);
}

void Buffer::copy_part_to(void* host, int64_t start, int64_t bytes) const {
  plugin_.await(plugin_
                    .call(WICK_PJRT(Buffer_CopyRawToHost, .buffer = handle_, .dst = host,
                                    .offset = start, .transfer_size = bytes))
                    .event);
}

Client::Client(const std::string& path) try : plugin_(path) {
  // A GPU's plug-in would otherwise take three quarters of its memory at once. The others ignore
  // the option.
  const PJRT_NamedValue option = flag_option("preallocate", false);
  client_ =
      plugin_.call(WICK_PJRT(Client_Create, .create_options = &option, .num_options = 1)).client;
  const auto devices = plugin_.call(WICK_PJRT(Client_AddressableDevices, .client = client_));
  if (devices.num_addressable_devices == 0) fail("the PJRT plug-in finds no device");
  device_ = devices.addressable_devices[0];

  const auto name = plugin_.call(WICK_PJRT(Client_PlatformName, .client = client_));
  const auto version = plugin_.call(WICK_PJRT(Client_PlatformVersion, .client = client_));
  const auto device = plugin_.call(WICK_PJRT(Device_GetDescription, .device = device_));
  const auto kind = plugin_.call(
      WICK_PJRT(DeviceDescription_Kind, .device_description = device.device_description));
  description_ =
      text(std::string_view(kind.device_kind, kind.device_kind_size), " on ",
           std::string_view(name.platform_name, name.platform_name_size), " (",
           std::string_view(version.platform_version, version.platform_version_size), ')');
  std::ranges::replace(description_, '\n', ' ');
} catch (const Error& error) {
  throw NoDevice(error.what());
}

Client::~Client() {
  if (plugin_.is_in_own_process()) wait_for_launches(0);
  plugin_.release(WICK_PJRT(Client_Destroy, .client = client_));
}

BufferPointer Client::upload(const void* host, Array array) const {
  const auto made = plugin_.call(
      WICK_PJRT(Client_BufferFromHostBuffer, .client = client_, .data = host,
                .type = kTypes[static_cast<int>(array.dtype)], .dims = &array.length, .num_dims = 1,
                .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall,
                .device = device_));
  auto buffer = std::make_shared<Buffer>(plugin_, made.buffer, array);
  plugin_.await(made.done_with_host_buffer);
  return buffer;
}

Loaded Client::own(PJRT_LoadedExecutable* executable) const {
  return {executable, [this](PJRT_LoadedExecutable* each) {
            plugin_.release(WICK_PJRT(LoadedExecutable_Destroy, .executable = each));
          }};
}

Loaded Client::compile(const Module& module) const {
  const PJRT_Program program = program_of(module);
  return own(plugin_
                 .call(WICK_PJRT(Client_Compile, .client = client_, .program = &program,
                                 .compile_options = compile_options().data(),
                                 .compile_options_size = compile_options().size()))
                 .executable);
}

Unloaded Client::unloaded(const Loaded& executable) const {
  return own_unloaded(
      plugin_,
      plugin_.call(WICK_PJRT(LoadedExecutable_GetExecutable, .loaded_executable = executable.get()))
          .executable);
}

std::string Client::save(const Loaded& executable) const {
  return serialize(plugin_, unloaded(executable));
}

std::vector<Array> Client::results_of(const Loaded& executable) const {
  const Unloaded plain = unloaded(executable);
  const auto types =
      plugin_.call(WICK_PJRT(Executable_OutputElementTypes, .executable = plain.get()));
  const auto shapes =
      plugin_.call(WICK_PJRT(Executable_OutputDimensions, .executable = plain.get()));
  std::vector<Array> results;
  for (size_t i = 0; i < types.num_output_types; ++i) {
    const auto type = std::ranges::find(kTypes, types.output_types[i]);
    if (type == kTypes.end() || shapes.dim_sizes[i] != 1)
      fail("result ", i, " is no flat array of a type that wick has");
    results.push_back({static_cast<DType>(type - kTypes.begin()), shapes.dims[i]});
  }
  return results;
}

Loaded Client::restore(std::string_view saved) const {
  return own(plugin_
                 .call(WICK_PJRT(Executable_DeserializeAndLoad, .client = client_,
                                 .serialized_executable = saved.data(),
                                 .serialized_executable_size = saved.size()))
                 .loaded_executable);
}

std::vector<BufferPointer> Client::launch(const Module& module, const Loaded& executable,
                                          const std::vector<BufferPointer>& arguments,
                                          std::span<const int64_t> kept) {
  wait_for_launches(kMostLaunches - 1);
  std::vector<PJRT_Buffer*> inputs(arguments.size());
  std::ranges::transform(arguments, inputs.begin(), [](const auto& each) { return each->handle_; });
  std::vector<PJRT_Buffer*> outputs(module.results.size());
  PJRT_Buffer* const* input_list = inputs.data();
  PJRT_Buffer** output_list = outputs.data();
  PJRT_ExecuteOptions options{.struct_size = PJRT_ExecuteOptions_STRUCT_SIZE,
                              .non_donatable_input_indices = kept.data(),
                              .num_non_donatable_input_indices = kept.size()};
  PJRT_Event* done = nullptr;
  const auto note_donations = [&] {
    for (int i = 0; i < count(arguments); ++i) {
      if (module.arguments[i].heir >= 0) arguments[i]->note_if_consumed();
    }
  };
  try {
    plugin_.call(WICK_PJRT(LoadedExecutable_Execute, .executable = executable.get(),
                           .options = &options, .argument_lists = &input_list, .num_devices = 1,
                           .num_args = inputs.size(), .output_lists = &output_list,
                           .device_complete_events = &done));
  } catch (const Error&) {
    note_donations();
    throw;
  }
  note_donations();
  std::vector<BufferPointer> results;
  results.reserve(outputs.size());
  for (int i = 0; i < count(outputs); ++i)
    results.push_back(std::make_shared<Buffer>(plugin_, outputs[i], module.results[i]));
  const std::lock_guard lock(mutex_);
  launches_.push_back(done);
  return results;
}

void Client::wait_for_launches(size_t most) {
  const std::lock_guard lock(mutex_);
  while (launches_.size() > most) {
    PJRT_Event* oldest = launches_.front();
    launches_.pop_front();
    try {
      plugin_.await(oldest);
    } catch (const Error&) {
      if (!error_) error_ = std::current_exception();
    }
  }
}

void Client::drain() {
  if (!plugin_.is_in_own_process()) return;
  wait_for_launches(0);
  const std::lock_guard lock(mutex_);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

}  // namespace wick::xla
