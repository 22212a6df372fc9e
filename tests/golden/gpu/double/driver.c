/* The driver's calls. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/golden/gpu/double/parts.h"

#define PROTOTYPE(name, suffix, ...) pt_cu_result name##suffix(__VA_ARGS__);
PT_CU_FUNCTIONS(PROTOTYPE)

enum { INVALID_DEVICE = 101, NOT_FOUND = 500, MOST_STREAMS = 256, MOST_QUEUED = 256, HANDLE_OF_FIRST = 1000 };

struct operation {
    enum { UPLOAD, DOWNLOAD, LAUNCH } kind;
    bool faulty;
    uintptr_t device, host;
    size_t size;
    struct launch launch;
};

struct CUstream_st {
    struct operation *queue; /* NULL unless the stream exists */
    size_t queued;
};

struct CUfunc_st {
    struct entry entry;
};

struct CUmod_st {
    bool loaded;
    struct CUfunc_st functions[PT_KERNEL_COUNT];
};

struct CUctx_st {
    int device;
    struct CUmod_st module;
    struct CUstream_st streams[MOST_STREAMS];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct double_settings settings;
static struct double_counts counts;
static pid_t initialised_by;
static struct CUctx_st context;
static _Thread_local struct CUctx_st *current;

static void end_context(void)
{
    counts.leaks += release_everything() + context.module.loaded;
    for (size_t i = 0; i < MOST_STREAMS; i++) {
        counts.leaks += context.streams[i].queue != NULL;
        free(context.streams[i].queue);
    }
    context = (struct CUctx_st){0};
}

static void set(const char *name, size_t length, long value)
{
#define SET(setting, initial) \
    if (strlen(#setting) == length && strncmp(name, #setting, length) == 0) { \
        settings.setting = value; \
        return; \
    }
    DOUBLE_SETTINGS(SET)
    misuse("there is no setting %s", name);
}

void double_reset(const char *text)
{
    end_context();
    current = NULL;
    initialised_by = 0;
    counts = (struct double_counts){0};
#define DEFAULT(setting, initial) settings.setting = (initial);
    DOUBLE_SETTINGS(DEFAULT)
    while (text && *(text += strspn(text, " "))) {
        size_t length = strcspn(text, "=");
        char *rest = NULL;
        if (!text[length])
            misuse("the setting %s has no value", text);
        set(text, length, strtol(text + length + 1, &rest, 10));
        text = rest;
    }
}

__attribute__((constructor)) static void start(void)
{
    double_reset(getenv("CUDA_DOUBLE"));
}

struct double_counts double_counts(void)
{
    return counts;
}

enum need { NOTHING, INITIALISED, CONTEXT };

static pt_cu_result leave(pt_cu_result result)
{
    pthread_mutex_unlock(&lock);
    return result;
}

/* Takes the lock, and tells whether the call is to fail. */
static bool enter(const char *call, enum need need)
{
    pthread_mutex_lock(&lock);
    if (need >= INITIALISED && initialised_by != getpid())
        misuse("%s in a process that did not call cuInit", call);
    if (need == CONTEXT && (!current || counts.contexts == 0))
        misuse("%s on a thread without a context", call);
    if (++counts.calls == settings.signal_at)
        raise(SIGINT);
    if (counts.calls == settings.fail_at)
        counts.failed_call = call;
    return counts.calls == settings.fail_at || (counts.failed_call && settings.sticky);
}

#define ENTER(need) \
    if (enter(__func__, need)) \
    return leave((pt_cu_result)settings.fail_with)
#define DONE leave(PT_CUDA_SUCCESS)

pt_cu_result cuGetErrorName(pt_cu_result result, const char **name)
{
    *name = result == PT_CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
            : result == 700                       ? "CUDA_ERROR_ILLEGAL_ADDRESS"
                                                  : NULL;
    return *name == NULL;
}

pt_cu_result cuGetErrorString(pt_cu_result result, const char **text)
{
    *text = result == PT_CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : "planted";
    return PT_CUDA_SUCCESS;
}

pt_cu_result cuDriverGetVersion(int *version)
{
    ENTER(NOTHING);
    *version = (int)settings.version;
    return DONE;
}

pt_cu_result cuInit(unsigned flags)
{
    ENTER(NOTHING);
    if (flags != 0)
        misuse("cuInit takes no flags");
    initialised_by = settings.devices ? getpid() : 0;
    return leave(settings.devices ? PT_CUDA_SUCCESS : PT_CUDA_ERROR_NO_DEVICE);
}

pt_cu_result cuDeviceGetCount(int *count)
{
    ENTER(INITIALISED);
    *count = (int)settings.devices;
    return DONE;
}

/* A device's handle is not its ordinal. */
pt_cu_result cuDeviceGet(int *device, int ordinal)
{
    ENTER(INITIALISED);
    *device = HANDLE_OF_FIRST + ordinal;
    return leave(ordinal >= 0 && ordinal < settings.devices ? PT_CUDA_SUCCESS : INVALID_DEVICE);
}

static unsigned chip_of(int device)
{
    if (device < HANDLE_OF_FIRST || device >= HANDLE_OF_FIRST + settings.devices)
        misuse("%d is no device", device);
    return device == HANDLE_OF_FIRST ? (unsigned)settings.chip : 90;
}

pt_cu_result cuDeviceGetName(char *name, int size, int device)
{
    ENTER(INITIALISED);
    chip_of(device);
    snprintf(name, (size_t)size, DOUBLE_NAME);
    return DONE;
}

pt_cu_result cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    ENTER(INITIALISED);
    enum { EXCLUSIVE_PROCESS = 3 };
    if (attribute == PT_CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) {
        *value =
            settings.exclusive && device == HANDLE_OF_FIRST ? EXCLUSIVE_PROCESS : PT_CU_COMPUTEMODE_DEFAULT;
        return DONE;
    }
    bool major = attribute == PT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    if (!major && attribute != PT_CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
        misuse("attribute %u is not modelled", attribute);
    *value = (int)(major ? chip_of(device) / 10 : chip_of(device) % 10);
    return DONE;
}

pt_cu_result cuDevicePrimaryCtxSetFlags_v2(int device, unsigned flags)
{
    ENTER(INITIALISED);
    chip_of(device);
    if (flags != PT_CU_CTX_SCHED_BLOCKING_SYNC)
        misuse("the context flags %u are not modelled", flags);
    return DONE;
}

pt_cu_result cuDevicePrimaryCtxRetain(struct CUctx_st **retained, int device)
{
    ENTER(INITIALISED);
    if (counts.contexts++ > 0)
        misuse("a second context is not modelled");
    context.device = device;
    *retained = &context;
    return DONE;
}

pt_cu_result cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER(INITIALISED);
    if (counts.contexts-- == 0 || device != context.device)
        misuse("a context is released that was not retained");
    end_context();
    if (counts.leaks && !counts.failed_call)
        misuse("%ld things were not freed", counts.leaks);
    return DONE;
}

pt_cu_result cuCtxSetCurrent(struct CUctx_st *chosen)
{
    ENTER(INITIALISED);
    if (chosen && (chosen != &context || counts.contexts == 0))
        misuse("no such context");
    current = chosen;
    return DONE;
}

pt_cu_result cuModuleLoadData(struct CUmod_st **module, const void *image)
{
    ENTER(CONTEXT);
    enum image_code code = code_for_chip(image, chip_of(context.device));
    if (code == NO_CODE || (code == PTX_ONLY && settings.no_jit))
        return leave(code == NO_CODE ? PT_CUDA_ERROR_NO_BINARY_FOR_GPU
                                     : PT_CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    context.module.loaded = true;
    *module = &context.module;
    return DONE;
}

static void check_module(const struct CUmod_st *module)
{
    if (module != &context.module || !module->loaded)
        misuse("the module is not loaded");
}

pt_cu_result cuModuleGetFunction(struct CUfunc_st **function, struct CUmod_st *module, const char *name)
{
    ENTER(CONTEXT);
    check_module(module);
    struct entry entry;
    int kernel = find_kernel(name);
    if (kernel < 0 || !find_entry(name, &entry))
        return leave(NOT_FOUND);
    if (entry.parameters != 1 || entry.parameter_bytes != sizeof(struct pt_kernel_arguments) ||
        entry.parameter_alignment != _Alignof(struct pt_kernel_arguments))
        misuse("%s takes %u parameters in the PTX, the last of %u bytes, and the host passes one of %zu",
               name, entry.parameters, entry.parameter_bytes, sizeof(struct pt_kernel_arguments));
    *function = &module->functions[kernel];
    (*function)->entry = entry;
    return DONE;
}

pt_cu_result cuModuleUnload(struct CUmod_st *module)
{
    ENTER(CONTEXT);
    check_module(module);
    module->loaded = false;
    return DONE;
}

static void *allocate_within(enum space space, size_t size, long limit_kib, uint64_t *most)
{
    uint64_t total = allocated_bytes(space) + size;
    if (total > (uint64_t)limit_kib * 1024)
        return NULL;
    *most = total > *most ? total : *most;
    return allocate(space, size);
}

pt_cu_result cuMemAlloc_v2(pt_cu_address *address, size_t size)
{
    ENTER(CONTEXT);
    *address = (uintptr_t)allocate_within(DEVICE, size, settings.device_kib, &counts.most_device_bytes);
    return leave(*address ? PT_CUDA_SUCCESS : PT_CUDA_ERROR_OUT_OF_MEMORY);
}

pt_cu_result cuMemAllocHost_v2(void **memory, size_t size)
{
    ENTER(CONTEXT);
    *memory = allocate_within(PINNED, size, settings.pinned_kib, &counts.most_pinned_bytes);
    return leave(*memory ? PT_CUDA_SUCCESS : PT_CUDA_ERROR_OUT_OF_MEMORY);
}

pt_cu_result cuMemFree_v2(pt_cu_address address)
{
    ENTER(CONTEXT);
    release(DEVICE, address);
    return DONE;
}

pt_cu_result cuMemFreeHost(void *memory)
{
    ENTER(CONTEXT);
    release(PINNED, (uintptr_t)memory);
    return DONE;
}

pt_cu_result cuStreamCreate(struct CUstream_st **stream, unsigned flags)
{
    ENTER(CONTEXT);
    struct CUstream_st *unused = context.streams;
    while (unused < context.streams + MOST_STREAMS && unused->queue)
        unused++;
    if (flags != PT_CU_STREAM_NON_BLOCKING || unused == context.streams + MOST_STREAMS)
        misuse("such a stream, or so many, are not modelled");
    unused->queue = must_allocate(MOST_QUEUED * sizeof *unused->queue);
    counts.streams++;
    *stream = unused;
    return DONE;
}

static void check_stream(const struct CUstream_st *stream)
{
    if (stream < context.streams || stream >= context.streams + MOST_STREAMS || !stream->queue)
        misuse("no such stream");
}

static void enqueue(struct CUstream_st *stream, struct operation operation)
{
    check_stream(stream);
    if (stream->queued == MOST_QUEUED)
        misuse("a stream is never waited for");
    stream->queue[stream->queued++] = operation;
}

pt_cu_result cuMemcpyHtoDAsync_v2(pt_cu_address to, const void *from, size_t size, struct CUstream_st *stream)
{
    ENTER(CONTEXT);
    counts.uploaded_bytes += size;
    enqueue(stream, (struct operation){UPLOAD, ++counts.uploads == settings.spoil_upload, to, (uintptr_t)from,
                                       .size = size});
    return DONE;
}

pt_cu_result cuMemcpyDtoHAsync_v2(void *to, pt_cu_address from, size_t size, struct CUstream_st *stream)
{
    ENTER(CONTEXT);
    counts.downloaded_bytes += size;
    enqueue(stream, (struct operation){DOWNLOAD, ++counts.downloads == settings.spoil_download, from,
                                       (uintptr_t)to, .size = size});
    return DONE;
}

pt_cu_result cuLaunchKernel(struct CUfunc_st *function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                            unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                            struct CUstream_st *stream, void **parameters, void **extra)
{
    ENTER(CONTEXT);
    check_module(&context.module);
    if (grid_x == 0 || block_x == 0 || block_x > function->entry.most_threads ||
        (uint64_t)grid_x * block_x > INT32_MAX)
        misuse("a launch of %u blocks of %u threads", grid_x, block_x);
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || shared_bytes || extra)
        misuse("such a launch is not modelled");
    counts.launches++;
    struct operation operation = {LAUNCH, settings.idle_from && counts.launches >= settings.idle_from,
                                  .launch = {(enum pt_kernel)(function - context.module.functions),
                                             grid_x * block_x, .backwards = counts.launches % 2}};
    memcpy(&operation.launch.arguments, parameters[0], function->entry.parameter_bytes);
    enqueue(stream, operation);
    return DONE;
}

static void perform(const struct operation *operation)
{
    size_t size = operation->size;
    if (operation->kind == LAUNCH) {
        if (!operation->faulty)
            run_launch(&operation->launch, settings.flush_subnormals);
        return;
    }
    bool up = operation->kind == UPLOAD;
    uint8_t *host = reach(PINNED, operation->host, size, 1, up ? READ : WRITE);
    uint8_t *device = reach(DEVICE, operation->device, size, 1, up ? WRITE : READ);
    memcpy(up ? device : host, up ? host : device, size);
    if (operation->faulty && up)
        device[size - 1] ^= 0xFF;
    else if (operation->faulty)
        host[size - 8] ^= 1;
}

/* A wait that fails has lost the stream's work. */
pt_cu_result cuStreamSynchronize(struct CUstream_st *stream)
{
    bool fails = enter(__func__, CONTEXT);
    check_stream(stream);
    counts.waits++;
    for (size_t i = 0; !fails && i < stream->queued; i++)
        perform(&stream->queue[i]);
    stream->queued = 0;
    return leave(fails ? (pt_cu_result)settings.fail_with : PT_CUDA_SUCCESS);
}

pt_cu_result cuStreamDestroy_v2(struct CUstream_st *stream)
{
    ENTER(CONTEXT);
    check_stream(stream);
    if (stream->queued)
        misuse("a stream is destroyed with work on it");
    free(stream->queue);
    stream->queue = NULL;
    return DONE;
}
