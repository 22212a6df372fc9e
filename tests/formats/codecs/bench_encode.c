/* Usage: bench_encode SAMPLES NATIVE_LIBGGML_BASE PACKAGED_LIBGGML_BASE
 *
 * Races every encoder that searches against ggml's on one core, without and with an importance matrix.
 * SAMPLES is a run of `struct sample`, each from one matrix. The encoders take turns at each sample. A speed
 * is the median over the samples, and an error is their geometric mean. Exits 1 if a ratio to the native
 * library misses its target. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "formats/codecs/decoders.h"
#include "formats/codecs/encoders.h"

enum { SAMPLE_VALUES = 9216, MOST_SAMPLES = 256, GGML_TYPES = 40 };

/* An export with estimated importance also favours large values, as OURS_ESTIMATING does. */
enum { NATIVE, PACKAGED, OURS, OURS_ESTIMATING, CONTESTANTS };

struct sample {
    float values[SAMPLE_VALUES], importance[SAMPLE_VALUES];
};

struct library {
    const char *(*type_name)(int type);
    size_t (*quantize)(int type, const float *values, void *target, int64_t start, int64_t rows,
                       int64_t row_length, const float *importance);
};

struct bench {
    struct pt_decoders decoders;
    struct pt_encoders encoders;
    struct library libraries[2];
    struct sample samples[MOST_SAMPLES];
    size_t sample_count;
};

static const struct target {
    enum pt_type type;
    double least_speed[2]; /* without and with importance */
    double most_plain_error;
} targets[] = {
    {PT_Q4_0, {0, 0}, 1},    {PT_Q4_1, {0, 0}, 1},     {PT_Q5_0, {0, 0}, 1},      {PT_Q5_1, {0, 0}, 1},
    {PT_Q2_K, {10, 20}, 1},  {PT_Q3_K, {4, 4}, 1},     {PT_Q4_K, {10, 20}, 0.97}, {PT_Q5_K, {10, 20}, 1},
    {PT_Q6_K, {6, 6}, 0.88}, {PT_IQ4_NL, {25, 25}, 1}, {PT_IQ4_XS, {25, 25}, 1},  {PT_IQ3_S, {5, 5}, 1},
    {PT_IQ3_XXS, {5, 5}, 1},
};

static _Noreturn void give_up(const char *subject, const char *reason)
{
    fprintf(stderr, "bench_encode: %s: %s\n", subject, reason);
    exit(2);
}

static double thread_seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static struct library open_library(const char *path)
{
    void *handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    void *type_name = handle ? dlsym(handle, "ggml_type_name") : NULL;
    void *quantize = type_name ? dlsym(handle, "ggml_quantize_chunk") : NULL;
    if (!quantize)
        give_up(path, dlerror());
    struct library library;
    memcpy(&library.type_name, &type_name, sizeof type_name);
    memcpy(&library.quantize, &quantize, sizeof quantize);
    return library;
}

static int ggml_id(const struct library *library, enum pt_type type)
{
    for (int id = 0; id < GGML_TYPES; id++) {
        if (strcasecmp(library->type_name(id), pt_type_info(type)->name) == 0)
            return id;
    }
    give_up(pt_type_info(type)->name, "ggml has no such type");
}

/* Returns the seconds taken. */
static double encode(const struct bench *bench, int contestant, enum pt_type type,
                     const struct sample *sample, bool weighted, uint8_t *blocks)
{
    const float *importance = weighted || contestant == OURS_ESTIMATING ? sample->importance : NULL;
    int id = contestant < OURS ? ggml_id(&bench->libraries[contestant], type) : 0;
    struct pt_emphasis emphasis = {importance, contestant == OURS_ESTIMATING};
    double start = thread_seconds();
    if (contestant < OURS)
        bench->libraries[contestant].quantize(id, sample->values, blocks, 0, 1, SAMPLE_VALUES, importance);
    else if (!bench->encoders.search[type](sample->values, emphasis, blocks,
                                           SAMPLE_VALUES / pt_type_info(type)->block_elements))
        give_up(pt_type_info(type)->name, "a sample was refused");
    return thread_seconds() - start;
}

static double squared_error(const struct bench *bench, enum pt_type type, const struct sample *sample,
                            bool weighted, const uint8_t *blocks)
{
    float decoded[SAMPLE_VALUES];
    bench->decoders.decode[type](blocks, decoded, SAMPLE_VALUES / pt_type_info(type)->block_elements);
    double error = 0;
    for (size_t i = 0; i < SAMPLE_VALUES; i++) {
        double difference = sample->values[i] - decoded[i];
        error += difference * difference * (weighted ? sample->importance[i] : 1);
    }
    return error;
}

/* Prints one line, and says whether its targets were met. */
static bool race(const struct bench *bench, const struct target *target, bool weighted)
{
    int contestants = weighted ? OURS_ESTIMATING : CONTESTANTS;
    double rates[CONTESTANTS][MOST_SAMPLES];
    double log_errors[CONTESTANTS] = {0};
    for (size_t i = 0; i < bench->sample_count; i++) {
        for (int contestant = 0; contestant < contestants; contestant++) {
            uint8_t blocks[SAMPLE_VALUES];
            const struct sample *sample = &bench->samples[i];
            rates[contestant][i] =
                1e-6 * SAMPLE_VALUES / encode(bench, contestant, target->type, sample, weighted, blocks);
            log_errors[contestant] += log(squared_error(bench, target->type, sample, weighted, blocks));
        }
    }
    double rate[CONTESTANTS] = {0};
    printf("%-8s %-7s", pt_type_info(target->type)->name, weighted ? "yes" : "no");
    for (int contestant = 0; contestant < contestants; contestant++) {
        qsort(rates[contestant], bench->sample_count, sizeof(double), compare_doubles);
        rate[contestant] = rates[contestant][bench->sample_count / 2];
        printf(" %10.1f", rate[contestant]);
    }
    double speed = rate[OURS] / rate[NATIVE];
    double error = exp((log_errors[OURS] - log_errors[NATIVE]) / (double)bench->sample_count);
    double most_error = weighted ? 1 : target->most_plain_error;
    printf("%*s %9.1f %10.1f %6.3f", weighted ? 11 : 0, "", speed, rate[OURS] / rate[PACKAGED], error);
    bool fast = speed >= target->least_speed[weighted];
    bool close = error <= most_error;
    if (!fast)
        printf("  MISSED: speed >= %g", target->least_speed[weighted]);
    if (!close)
        printf("  MISSED: error <= %g", most_error);
    printf("\n");
    return fast && close;
}

int main(int argc, char **argv)
{
    static struct bench bench;
    if (argc != 4)
        give_up("usage", "bench_encode SAMPLES NATIVE_LIBGGML_BASE PACKAGED_LIBGGML_BASE");
    FILE *file = fopen(argv[1], "rb");
    if (file) {
        bench.sample_count = fread(bench.samples, sizeof *bench.samples, MOST_SAMPLES, file);
        fclose(file);
    }
    if (bench.sample_count == 0)
        give_up(argv[1], "no sample can be read");
    bench.libraries[NATIVE] = open_library(argv[2]);
    bench.libraries[PACKAGED] = open_library(argv[3]);
    pt_decoders_init(&bench.decoders, pt_cpu_best_level());
    pt_encoders_init(&bench.encoders, pt_cpu_best_level());

    printf("M weights/s on one core, over %zu matrices; then our speed and squared error over ggml's.\n\n",
           bench.sample_count);
    printf("%-8s %-7s %10s %10s %10s %10s %9s %10s %6s\n", "type", "imatrix", "native", "packaged",
           pt_cpu_level_name(pt_cpu_best_level()), "estimating", "/ native", "/ packaged", "error");
    bool met = true;
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        met &= race(&bench, &targets[i], false);
        met &= race(&bench, &targets[i], true);
    }
    return met ? 0 : 1;
}
