/* Several GPUs, the caller's streams, and DLPack. GPUs are numbered from 0, as their driver shows them.
 *
 * All of graphkiln's work on one GPU runs in the order in which it was queued, whatever its stream. A stream
 * is a cudaStream_t or hipStream_t, and NULL is the default one. */
#ifndef GRAPHKILN_C_DEVICE_H
#define GRAPHKILN_C_DEVICE_H

#include <graphkiln/c/program.h>

GRAPHKILN_BEGIN

GRAPHKILN_HANDLE(download);

/* Several GPUs. */

/* 0 if there is no driver. */
graphkiln_status graphkiln_gpu_count(size_t* out);
/* The name "gpu:1" means the same as "gpu" with the device 1. */
graphkiln_status graphkiln_target_create_on_device(graphkiln_target_t* out, const char* name, size_t device);
/* Borrows `buffer`, which is memory of that GPU whatever the program. */
graphkiln_status graphkiln_argument_create_on_device(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                                     void* buffer, size_t device);
graphkiln_status graphkiln_allocate_on_device(graphkiln_argument_t* out, const_graphkiln_shape_t shape,
                                              size_t device);
graphkiln_status graphkiln_to_device(graphkiln_argument_t* out, const_graphkiln_argument_t argument,
                                     size_t device);

/* Work that is not waited for. */

/* Queues a run on `stream`, after what is there already, and gives its results at once. The inputs' memory
 * must last until the stream has passed it; that of host inputs need not. With offload_copy, or on the host,
 * the run is complete on return. `stream_type` is not read. */
graphkiln_status graphkiln_program_run_async(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                             const_graphkiln_program_parameters_t parameters, void* stream,
                                             const char* stream_type);
/* Waits for queued runs, and fails if one met an index out of range. Otherwise a later run reports that. */
graphkiln_status graphkiln_program_finish(const_graphkiln_program_t program);
/* Makes later work on `stream` wait until the argument is written. The host does not wait. */
graphkiln_status graphkiln_argument_hand_to_stream(const_graphkiln_argument_t argument, void* stream);
/* Queues a copy to the host. Waiting for it does not wait for the work that is queued later. */
graphkiln_status graphkiln_download_create(graphkiln_download_t* out, const_graphkiln_argument_t argument);
graphkiln_status graphkiln_download_wait(graphkiln_argument_t* out, const_graphkiln_download_t download);

/* DLPack. Nothing is copied. A tensor is a DLManagedTensorVersioned*, or if `versioned` is false a
 * DLManagedTensor*. */

/* On success the argument owns the tensor, and calls its deleter. */
graphkiln_status graphkiln_argument_from_dlpack(graphkiln_argument_t* out, void* tensor, bool versioned);
graphkiln_status graphkiln_argument_read_only(bool* out, const_graphkiln_argument_t argument);
/* The tensor keeps the memory alive until the caller calls its deleter. */
graphkiln_status graphkiln_argument_to_dlpack(void** out, const_graphkiln_argument_t argument,
                                              bool versioned);
/* Its DLDeviceType (1 for the host) and device number. */
graphkiln_status graphkiln_argument_dlpack_device(int* type, int* device,
                                                  const_graphkiln_argument_t argument);

GRAPHKILN_END

#endif
