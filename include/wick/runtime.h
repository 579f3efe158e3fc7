/* Runs a model that torch_wick.export has written, with no Python, no PyTorch and no compiler.
 *
 * A file holds machine code. Trust it as you would a shared library.
 *
 * Any number of threads may use a model at once. One thread at a time may use a session. */
#ifndef WICK_RUNTIME_H
#define WICK_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
/* NOLINTBEGIN(modernize-use-using, modernize-redundant-void-arg): this is C. */

typedef enum wick_status {
  WICK_OK = 0,
  WICK_BAD_ARGUMENT = 1, /* A null pointer, or a number out of its range. */
  WICK_BAD_FILE = 2,     /* It is no model, or is truncated, damaged or from a later release. */
  WICK_UNSUPPORTED = 3,  /* The file has no code for this processor. */
  WICK_BAD_TENSOR = 4,   /* A wrong dtype or shape, or too many or too few. */
  WICK_BAD_VALUE = 5,    /* Such as an index out of range. */
  WICK_OUT_OF_MEMORY = 6,
  WICK_SYSTEM_ERROR = 7
} wick_status;

/* The message of this thread's last failure. It lasts until the next. */
const char* wick_last_error(void);

typedef enum wick_dtype {
  WICK_BOOL = 0, /* A byte that is 0 or 1. */
  WICK_UINT8 = 1,
  WICK_INT8 = 2,
  WICK_INT16 = 3,
  WICK_INT32 = 4,
  WICK_INT64 = 5,
  WICK_FLOAT16 = 6,
  WICK_BFLOAT16 = 7,
  WICK_FLOAT32 = 8,
  WICK_FLOAT64 = 9
} wick_dtype;

/* As in PyTorch, such as "float32". For any other number they give "unknown" and 0. */
const char* wick_dtype_name(int dtype);
size_t wick_dtype_size(int dtype);

enum { WICK_MAX_RANK = 16 };

/* Its elements lie in row-major order with no gaps, and are aligned to their own size. */
typedef struct wick_tensor {
  int32_t dtype; /* A wick_dtype. */
  int32_t rank;
  int64_t shape[WICK_MAX_RANK];
  void* data;
} wick_tensor;

/* What a model takes or gives. */
typedef struct wick_port {
  const char* name;
  /* Such as "float32[batch, 3, 224, 224]". */
  const char* description;
  int32_t dtype;
  int32_t rank;
  /* The shape that it had at export. */
  int64_t example[WICK_MAX_RANK];
  /* Of an input: the range of each axis, and whether the model overwrites it. Such an input must
   * overlap no other. */
  int64_t lowest[WICK_MAX_RANK];
  int64_t highest[WICK_MAX_RANK];
  int32_t is_written;
} wick_port;

typedef struct wick_model wick_model;

/* Maps the file and checks all of it. The file must not be overwritten while the model lives.
 * `isa` names the code to use, and null means the best that this processor can run. */
wick_status wick_model_open(const char* path, const char* isa, wick_model** model);
/* Its sessions stay usable. */
void wick_model_close(wick_model* model);

/* What these return lasts as long as the model. A port is null past the last. */
size_t wick_model_input_count(const wick_model* model);
size_t wick_model_output_count(const wick_model* model);
const wick_port* wick_model_input(const wick_model* model, size_t index);
const wick_port* wick_model_output(const wick_model* model, size_t index);
/* The code in use, such as "avx2". */
const char* wick_model_isa(const wick_model* model);
/* The bytes that each session keeps from one run to the next. */
uint64_t wick_model_state_bytes(const wick_model* model);
/* Lines for people. */
const char* wick_model_summary(const wick_model* model);
/* JSON, which says how the tensors nest in Python's arguments and results. */
const char* wick_model_nesting(const wick_model* model);

/* It has the threads, the working memory, and its own copy of all that the model writes. */
typedef struct wick_session wick_session;

/* `threads` counts the caller's, and 0 means one for each core. */
wick_status wick_session_create(const wick_model* model, int threads, wick_session** session);
void wick_session_destroy(wick_session* session);
/* Gives the state the values that it had at export. */
wick_status wick_session_reset(wick_session* session);
/* The working memory that its largest run so far has needed, and that it keeps. */
uint64_t wick_session_arena_bytes(const wick_session* session);

/* Fills in the outputs. Their elements are the session's, and last until the end of its next run,
 * whose inputs they may thus be. A run that fails leaves the state and the inputs as they were. */
wick_status wick_session_run(wick_session* session, const wick_tensor* inputs, size_t input_count,
                             wick_tensor* outputs, size_t output_count);

/* For a caller who has the memory. The first fills in each output's dtype and shape, and reads no
 * elements. The second writes to their `data`, which must overlap nothing else. */
wick_status wick_session_measure(wick_session* session, const wick_tensor* inputs,
                                 size_t input_count, wick_tensor* outputs, size_t output_count);
wick_status wick_session_run_into(wick_session* session, const wick_tensor* inputs,
                                  size_t input_count, const wick_tensor* outputs,
                                  size_t output_count);

/* NOLINTEND(modernize-use-using, modernize-redundant-void-arg) */
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
