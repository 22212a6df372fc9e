/* A test double of the CUDA driver, built as libcuda.so.1. It runs golden/gpu/kernels.cu on the host, and it
 * is stricter than a driver: any misuse ends the process with a message, so that no fallback can hide it.
 *
 * - Device addresses are never mapped. Every copy, and every read and write of a kernel, is checked against
 * its allocation, for alignment, and for bytes that were never written.
 * - Work on a stream is done at the last moment, when the stream is waited for. Copies need pinned memory.
 * - The context must be current on the calling thread, and in the process that made it.
 * - Kernels' names, parameter sizes and block sizes come from the real PTX, and chips from the real fatbin.
 */
#ifndef PT_TESTS_GOLDEN_GPU_DOUBLE_DOUBLE_H
#define PT_TESTS_GOLDEN_GPU_DOUBLE_DOUBLE_H

#include <stdint.h>

#define DOUBLE_NAME "Test double, not a GPU"

/* The name, and the default. */
#define DOUBLE_SETTINGS(X) \
    X(version, 99000) \
    X(devices, 1) \
    X(chip, 86)            /* of device 0; the others are 90 */ \
    X(exclusive, 0)        /* device 0 is in that compute mode */ \
    X(no_jit, 0)           /* PTX is too new for the driver */ \
    X(device_kib, 1 << 22) /* that can be allocated */ \
    X(pinned_kib, 1 << 22) \
    X(fail_at, 0)          /* this call, counted from 1, */ \
    X(fail_with, 999)      /* returns this, */ \
    X(sticky, 0)           /* and so do all after it */ \
    X(signal_at, 0)        /* this call raises SIGINT */ \
    X(spoil_upload, 0)     /* this copy to the device has its last byte inverted */ \
    X(spoil_download, 0)   /* this copy from the device has a bit of its last 8 bytes flipped */ \
    X(idle_from, 0)        /* launches do nothing, from this one on */ \
    X(flush_subnormals, 0) /* x86 only */

#define DOUBLE_SETTING(name, value) long name;
struct double_settings {
    DOUBLE_SETTINGS(DOUBLE_SETTING)
};

struct double_counts {
    long calls, uploads, downloads, launches, waits, streams;
    uint64_t uploaded_bytes, downloaded_bytes, most_device_bytes, most_pinned_bytes;
    long contexts; /* retained and not released */
    long leaks;    /* things that were left for the context's end to free */
    const char *failed_call;
};

/* Starts afresh, with settings such as "devices=2 chip=70". A program starts with those in CUDA_DOUBLE. */
void double_reset(const char *text);
struct double_counts double_counts(void);

#endif
