// The C interface. No exception crosses it.

#include "loader/failure.h"
#include "loader/session.h"
#include "wick/runtime.h"

struct wick_model {
  std::shared_ptr<const wick::loader::Model> model;
  std::string summary;
};

struct wick_session : wick::loader::Session {
  using Session::Session;
};

namespace wick::loader {
namespace {

constexpr int kMostThreads = 1024;

thread_local std::string last_error;

wick_status report(wick_status status, const char* prefix, const char* message) noexcept {
  try {
    last_error = text(prefix, message);
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // So short a string needs none.
  }
  return status;
}

template <typename Work>
wick_status guarded(const Work& work) noexcept {
  try {
    work();
    return WICK_OK;
  } catch (const Failure& failure) {
    return report(failure.status, "", failure.what());
  } catch (const Error& error) {
    // The runtime itself fails in no other way.
    return report(WICK_OUT_OF_MEMORY, "", error.what());
  } catch (const std::bad_alloc&) {
    return report(WICK_OUT_OF_MEMORY, "wick: ", "out of memory");
  } catch (const std::exception& error) {
    return report(WICK_SYSTEM_ERROR, "wick: ", error.what());
  }
}

template <typename Item>
Item& given(Item* pointer, const char* name) {
  if (pointer == nullptr) throw Failure(WICK_BAD_ARGUMENT, '`', name, "` is null");
  return *pointer;
}

template <typename Output, typename Method>
wick_status call(Method method, wick_session* session, const wick_tensor* inputs,
                 size_t input_count, Output* outputs, size_t output_count) {
  return guarded([&] {
    if (input_count > 0) given(inputs, "inputs");
    if (output_count > 0) given(outputs, "outputs");
    (given(session, "session").*method)({inputs, input_count}, {outputs, output_count});
  });
}

const wick_port* port_at(const std::vector<wick_port>& ports, size_t index) {
  return index < ports.size() ? &ports[index] : nullptr;
}

}  // namespace
}  // namespace wick::loader

using namespace wick::loader;

const char* wick_last_error() { return last_error.c_str(); }

const char* wick_dtype_name(int dtype) { return dtype_name(dtype); }

size_t wick_dtype_size(int dtype) {
  return dtype >= 0 && dtype < wick::count(kDTypeSizes) ? kDTypeSizes[dtype] : 0;
}

wick_status wick_model_open(const char* path, const char* isa, wick_model** model) {
  return guarded([&] {
    given(model, "model") = nullptr;
    auto opened = std::make_shared<const Model>(&given(path, "path"), isa != nullptr ? isa : "");
    std::string summary = opened->summary();
    *model = new wick_model{std::move(opened), std::move(summary)};
  });
}

void wick_model_close(wick_model* model) { delete model; }

size_t wick_model_input_count(const wick_model* model) {
  return model != nullptr ? model->model->signature().inputs().size() : 0;
}

size_t wick_model_output_count(const wick_model* model) {
  return model != nullptr ? model->model->signature().outputs().size() : 0;
}

const wick_port* wick_model_input(const wick_model* model, size_t index) {
  return model != nullptr ? port_at(model->model->signature().inputs(), index) : nullptr;
}

const wick_port* wick_model_output(const wick_model* model, size_t index) {
  return model != nullptr ? port_at(model->model->signature().outputs(), index) : nullptr;
}

const char* wick_model_isa(const wick_model* model) {
  return model != nullptr ? model->model->code().name()->c_str() : "";
}

uint64_t wick_model_state_bytes(const wick_model* model) {
  return model != nullptr ? model->model->state_bytes() : 0;
}

const char* wick_model_summary(const wick_model* model) {
  return model != nullptr ? model->summary.c_str() : "";
}

const char* wick_model_nesting(const wick_model* model) {
  return model != nullptr ? flatbuffers::GetCstring(model->model->file().model().nesting()) : "";
}

wick_status wick_session_create(const wick_model* model, int threads, wick_session** session) {
  return guarded([&] {
    given(session, "session") = nullptr;
    if (threads < 0 || threads > kMostThreads) {
      throw Failure(WICK_BAD_ARGUMENT, "a session takes from 1 to ", kMostThreads,
                    " threads, or 0 for all the cores, not ", threads);
    }
    *session = new wick_session(given(model, "model").model,
                                threads > 0 ? threads : wick::available_cores());
  });
}

void wick_session_destroy(wick_session* session) { delete session; }

wick_status wick_session_reset(wick_session* session) {
  return guarded([&] { given(session, "session").reset(); });
}

uint64_t wick_session_arena_bytes(const wick_session* session) {
  return session != nullptr ? session->arena_bytes() : 0;
}

wick_status wick_session_run(wick_session* session, const wick_tensor* inputs, size_t input_count,
                             wick_tensor* outputs, size_t output_count) {
  return call(&Session::run, session, inputs, input_count, outputs, output_count);
}

wick_status wick_session_measure(wick_session* session, const wick_tensor* inputs,
                                 size_t input_count, wick_tensor* outputs, size_t output_count) {
  return call(&Session::measure, session, inputs, input_count, outputs, output_count);
}

wick_status wick_session_run_into(wick_session* session, const wick_tensor* inputs,
                                  size_t input_count, const wick_tensor* outputs,
                                  size_t output_count) {
  return call(&Session::run_into, session, inputs, input_count, outputs, output_count);
}
