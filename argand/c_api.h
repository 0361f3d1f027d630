/* Replays artifacts from C99, or any language that can call it. Link `Argand::c`, or -largand_c.
 *
 * A function that can fail returns ARGAND_OK or the kind of failure, and argand_last_error() says
 * what happened. Handles may be used from any thread and freed in any order; freeing NULL does
 * nothing. Tensors are dense and row-major in host memory, at any alignment, with complex numbers
 * interleaved. An artifact holds native code: trust it as you would a program.
 */
#ifndef ARGAND_C_API_H_
#define ARGAND_C_API_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming) */

typedef int32_t argand_status;
enum {
  ARGAND_OK,
  ARGAND_INVALID_ARGUMENT, /* NULL, an unknown name, a wrong size, or a file that is refused */
  ARGAND_BAD_INDEX,        /* A replay met an index out of range, and left the state as it was */
  ARGAND_OUT_OF_RESOURCES, /* Of memory or of disk */
  ARGAND_UNAVAILABLE,      /* The machine has no such device */
  ARGAND_FAILED            /* Anything else */
};

typedef int32_t argand_device_kind;
enum { ARGAND_CPU, ARGAND_CUDA };

/* A bool takes one byte. */
typedef int32_t argand_dtype;
enum {
  ARGAND_BOOL,
  ARGAND_U8,
  ARGAND_I32,
  ARGAND_I64,
  ARGAND_F16,
  ARGAND_BF16,
  ARGAND_F32,
  ARGAND_F64,
  ARGAND_C64,
  ARGAND_C128
};

typedef struct argand_tensor_info {
  const char* name;
  argand_dtype dtype;
  size_t rank;
  const int64_t* shape;
  size_t bytes;
} argand_tensor_info;

typedef struct argand_entry_info {
  const char* name;
  size_t input_count;
  const argand_tensor_info* inputs;
  size_t output_count;
  const argand_tensor_info* outputs;
} argand_entry_info;

typedef struct argand_signature {
  argand_device_kind target;
  const char* architecture; /* "x86-64-v3", "sm_90" and the like */
  size_t entry_count;
  const argand_entry_info* entries;
  size_t state_count;
  const argand_tensor_info* state; /* Of all entry points, in the order of the names */
} argand_signature;

typedef struct argand_artifact argand_artifact; /* A compiled program */
typedef struct argand_device argand_device;     /* A pool of threads, or a queue on a GPU */
typedef struct argand_state argand_state;       /* Parameters, moments and so on, on a device */
typedef struct argand_step argand_step;         /* One entry point, over a state */

/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

/* The message of this thread's latest failure, valid until its next one. Never NULL. */
const char* argand_last_error(void);

/* Each function that makes a handle sets it to NULL if it fails. */
argand_status argand_artifact_load(const char* path, argand_artifact** artifact);
argand_status argand_artifact_from_bytes(const void* data, size_t bytes,
                                         argand_artifact** artifact);
/* The signature lasts until the artifact is freed. */
argand_status argand_artifact_signature(const argand_artifact* artifact,
                                        const argand_signature** signature);
void argand_artifact_free(argand_artifact* artifact);

/* `ordinal` chooses a GPU. `threads` is for the CPU, where 0 means one for each usable core. */
argand_status argand_device_open(argand_device_kind kind, int ordinal, int threads,
                                 argand_device** device);
void argand_device_free(argand_device* device);

/* The artifact's state, with its initial values where it has any. */
argand_status argand_state_create(const argand_artifact* artifact, const argand_device* device,
                                  argand_state** state);
/* Loads safetensors, .npz or a folder of NAME.npy files, and saves safetensors. What a file leaves
 * out keeps its value, and a refused file changes nothing. Its tensors that the state lacks are
 * kept for saving, unless one may be state under a wrong name: then the file is refused. */
argand_status argand_state_load(argand_state* state, const char* path);
argand_status argand_state_save(const argand_state* state, const char* path);
/* Here and below, `data` holds all of the tensor's elements as `dtype`, in exactly `bytes`. They
 * are converted to or from the tensor's own dtype, unless that would lose a fraction or an
 * imaginary part, or overflow. */
argand_status argand_state_write(argand_state* state, const char* name, argand_dtype dtype,
                                 const void* data, size_t bytes);
argand_status argand_state_read(const argand_state* state, const char* name, argand_dtype dtype,
                                void* data, size_t bytes);
void argand_state_free(argand_state* state);

/* A NULL `entry` means the first. All steps over one state share it. */
argand_status argand_step_create(const argand_artifact* artifact, argand_state* state,
                                 const char* entry, argand_step** step);
/* Copies the value, for all later replays. */
argand_status argand_step_set_input(argand_step* step, const char* name, argand_dtype dtype,
                                    const void* data, size_t bytes);
/* On a GPU this only queues the step, so the next read or save reports a bad index. */
argand_status argand_step_replay(argand_step* step);
/* Waits for the latest replay. */
argand_status argand_step_read_output(const argand_step* step, const char* name, argand_dtype dtype,
                                      void* data, size_t bytes);
void argand_step_free(argand_step* step);

#ifdef __cplusplus
}
#endif

#endif /* ARGAND_C_API_H_ */
