/* Usage: bench_decode [LIBGGML_BASE...]
 *
 * Times every decoder on one core, at each CPU level and in each ggml library named, then the screens,
 * then EXL3 and 4-bit affine weights against the ggml types nearest to them.
 * All decode the same source, too long for a branch predictor to learn, a row at a time into the same buffer.
 * They take turns, so that a busy machine slows them alike, and each figure is a median.
 * Exits 1 if a ratio to ggml misses its target. */
#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

#include "formats/codecs/decoders.h"
#include "tests/formats/codecs/random.h"

enum { PORTABLE, BEST, LEVELS };

enum {
    ROW_WEIGHTS = 4096,
    SOURCE_WEIGHTS = 64 * ROW_WEIGHTS,
    BLOCK_WEIGHTS = 128 * 128,
    TILE_WEIGHTS = 16 * 16,
    ROUNDS = 101,
    SCREEN_BYTES = 128 << 20, /* more than a cache holds */
    SCREEN_ROUNDS = 5,
    MAX_LIBRARIES = 8,
    MAX_CONTESTANTS = LEVELS + MAX_LIBRARIES,
};

#define MEAN_TARGET 2
#define LOWEST_TARGET 0.95
#define TRELLIS_TARGET 0.7
#define AFFINE_TARGET 1

typedef void ggml_decode_fn(const void *source, float *values, int64_t weights);

struct bench {
    struct pt_decoders levels[LEVELS];
    void *libraries[MAX_LIBRARIES];
    int library_count;
    uint8_t *source;
    float *row; /* with room for an EXL3 block */
};

/* At most one of the two is set. */
struct contestant {
    pt_decode_fn *ours;
    ggml_decode_fn *theirs;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static double median(double *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_doubles);
    return samples[count / 2];
}

/* NULL if the library has no decoder for the type. */
static ggml_decode_fn *find_ggml_decoder(void *library, enum pt_type type)
{
    char symbol[64];
    snprintf(symbol, sizeof symbol, "dequantize_row_%s", pt_type_info(type)->name);
    for (char *letter = symbol; *letter; letter++) {
        if (*letter != 'K')
            *letter = (char)tolower((unsigned char)*letter);
    }
    void *address = dlsym(library, type == PT_F16    ? "ggml_fp16_to_fp32_row"
                                   : type == PT_BF16 ? "ggml_bf16_to_fp32_row"
                                                     : symbol);
    ggml_decode_fn *decode;
    memcpy(&decode, &address, sizeof decode);
    return decode;
}

static bool are_ordinary(const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i] != 0 && !(fabsf(values[i]) > 0x1p-64F && fabsf(values[i]) <= 0x1p64F))
            return false;
    }
    return true;
}

/* Random blocks, less those with NaNs, infinities or subnormals, which real weights lack and some processors
 * are slow at. Returns their size. */
static size_t fill_source(const struct bench *bench, enum pt_type type)
{
    const struct pt_type_info *info = pt_type_info(type);
    size_t size = (size_t)SOURCE_WEIGHTS / info->block_elements * info->block_bytes;
    uint64_t seed = type;
    for (size_t offset = 0; offset < size;) {
        fill_random(bench->source + offset, info->block_bytes, &seed);
        bench->levels[PORTABLE].decode[type](bench->source + offset, bench->row, 1);
        if (are_ordinary(bench->row, info->block_elements))
            offset += info->block_bytes;
    }
    return size;
}

/* G weights/s, or 0 for an absent contestant. */
static double time_decoder(const struct bench *bench, enum pt_type type, struct contestant contestant)
{
    if (!contestant.ours && !contestant.theirs)
        return 0;
    size_t row_blocks = ROW_WEIGHTS / pt_type_info(type)->block_elements;
    size_t row_bytes = row_blocks * pt_type_info(type)->block_bytes;
    double start = now();
    for (size_t row = 0; row < SOURCE_WEIGHTS / ROW_WEIGHTS; row++) {
        if (contestant.ours)
            contestant.ours(bench->source + row * row_bytes, bench->row, row_blocks);
        else
            contestant.theirs(bench->source + row * row_bytes, bench->row, ROW_WEIGHTS);
    }
    return 1e-9 * SOURCE_WEIGHTS / (now() - start);
}

/* GB/s over copies of the first `filled` bytes of the source, or 0 if the type needs no screen. */
static double time_screen(const struct bench *bench, enum pt_type type, size_t filled)
{
    pt_screen_fn *screen = bench->levels[BEST].may_be_nonfinite[type];
    if (!screen)
        return 0;
    size_t size = filled;
    for (; size + filled <= SCREEN_BYTES; size += filled)
        memcpy(bench->source + size, bench->source, filled);
    double rates[SCREEN_ROUNDS];
    for (int round = 0; round < SCREEN_ROUNDS; round++) {
        double start = now();
        screen(bench->source, size / pt_type_info(type)->block_bytes);
        rates[round] = 1e-9 * (double)size / (now() - start);
    }
    return median(rates, SCREEN_ROUNDS);
}

static void print_figure(double figure)
{
    if (figure > 0)
        printf(" %9.2f", figure);
    else
        printf(" %9s", "-");
}

/* Prints the type's line. Returns the best level's rate over the fastest library's, or 0 if none has the
 * type. */
static double bench_type(const struct bench *bench, enum pt_type type)
{
    struct contestant contestants[MAX_CONTESTANTS] = {0};
    int count = 0;
    for (int level = 0; level < LEVELS; level++)
        contestants[count++].ours = bench->levels[level].decode[type];
    for (int library = 0; library < bench->library_count; library++)
        contestants[count++].theirs = find_ggml_decoder(bench->libraries[library], type);

    size_t filled = fill_source(bench, type);
    double rates[MAX_CONTESTANTS][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < count; i++)
            rates[i][round] = time_decoder(bench, type, contestants[i]);
    }

    printf("%-12s", pt_type_info(type)->name);
    double theirs = 0;
    for (int i = 0; i < count; i++) {
        double rate = median(rates[i], ROUNDS);
        print_figure(rate);
        if (contestants[i].theirs)
            theirs = fmax(theirs, rate);
    }
    double ratio = theirs > 0 ? median(rates[BEST], ROUNDS) / theirs : 0;
    print_figure(ratio);
    print_figure(time_screen(bench, type, filled));
    printf("\n");
    return ratio;
}

static void print_contestants(const struct bench *bench)
{
    printf(" %9s %9s", pt_cpu_level_name(PT_CPU_PORTABLE), pt_cpu_level_name(pt_cpu_best_level()));
    for (int library = 0; library < bench->library_count; library++)
        printf("    ggml-%d", library + 1);
}

static void print_heading(const struct bench *bench, char **paths)
{
    for (int library = 0; library < bench->library_count; library++)
        printf("ggml-%d is %s\n", library + 1, paths[library]);
    printf("Decoders in G weights/s on one core; screens in GB/s from memory.\n\n%-12s", "type");
    print_contestants(bench);
    printf(" %9s %9s\n", "ratio", "screen");
}

/* A ratio of 0 was not measured. */
static bool meets(const char *name, double ratio, double target)
{
    bool missed = ratio > 0 && ratio < target;
    if (missed)
        printf("MISSED: %s is %.2f times ggml, under the target of %g\n", name, ratio, target);
    return !missed;
}

/* The summary is of the block types alone: ggml's fast conversions of plain floats are in another library. */
static bool bench_all_types(const struct bench *bench)
{
    double log_sum = 0, lowest = INFINITY;
    const char *lowest_name = "";
    int compared = 0;
    for (int type = 0; type < PT_TYPE_COUNT; type++) {
        double ratio = bench->levels[PORTABLE].decode[type] ? bench_type(bench, type) : 0;
        if (ratio == 0 || pt_type_info(type)->type_class != PT_CLASS_GGML_BLOCK)
            continue;
        log_sum += log(ratio);
        compared++;
        if (ratio < lowest) {
            lowest = ratio;
            lowest_name = pt_type_info(type)->name;
        }
    }
    if (compared == 0)
        return true;
    double mean = exp(log_sum / compared);
    printf("\ngeometric mean %.2f over %d block types; lowest %.2f (%s)\n", mean, compared, lowest,
           lowest_name);
    bool met = meets("the mean", mean, MEAN_TARGET);
    return meets(lowest_name, lowest, LOWEST_TARGET) && met;
}

/* Enough for SOURCE_WEIGHTS at up to 4 bits. */
struct planes {
    uint8_t codes[SOURCE_WEIGHTS / 2], zeros[SOURCE_WEIGHTS / PT_AFFINE_GRAIN];
    uint16_t scales[SOURCE_WEIGHTS / PT_AFFINE_GRAIN];
};

/* An encoding whose scales lie apart from its codes, so that it has no type. */
struct encoding {
    const char *name;
    void (*run)(const struct pt_decoders *decoders, const struct encoding *encoding,
                const struct planes *planes, float *values);
    enum pt_type rival; /* PT_TYPE_COUNT if there is none */
    enum pt_codebook codebook;
    unsigned rate, group;
};

static void run_trellis(const struct pt_decoders *decoders, const struct encoding *encoding,
                        const struct planes *planes, float *values)
{
    for (size_t first = 0; first < SOURCE_WEIGHTS; first += BLOCK_WEIGHTS) {
        struct pt_trellis_block block = {planes->codes + first / TILE_WEIGHTS * 2 * encoding->rate,
                                         encoding->rate, encoding->codebook, (const uint8_t *)planes->scales,
                                         (const uint8_t *)(planes->scales + 128)};
        decoders->trellis(&block, values);
    }
}

static void run_affine(const struct pt_decoders *decoders, const struct encoding *encoding,
                       const struct planes *planes, float *values)
{
    size_t groups = ROW_WEIGHTS / encoding->group;
    float scales[ROW_WEIGHTS / PT_AFFINE_GRAIN];
    for (size_t row = 0; row < SOURCE_WEIGHTS / ROW_WEIGHTS; row++) {
        decoders->decode[PT_BF16]((const uint8_t *)(planes->scales + row * groups), scales, groups);
        decoders->affine(planes->codes + row * ROW_WEIGHTS / 2, planes->zeros + row * groups, scales,
                         encoding->group, groups, values);
    }
}

static void run_round_trip(const struct pt_decoders *decoders, const struct encoding *encoding,
                           const struct planes *planes, float *values)
{
    for (size_t tile = 0; tile < SOURCE_WEIGHTS / TILE_WEIGHTS; tile++) {
        uint16_t states[TILE_WEIGHTS];
        decoders->trellis_states(planes->codes + tile * 2 * encoding->rate, encoding->rate, states);
        decoders->trellis_pack(states, encoding->rate, (uint8_t *)values);
    }
}

/* G weights/s */
static double time_encoding(const struct bench *bench, int level, const struct encoding *encoding,
                            const struct planes *planes)
{
    double start = now();
    encoding->run(&bench->levels[level], encoding, planes, bench->row);
    return 1e-9 * SOURCE_WEIGHTS / (now() - start);
}

static bool bench_encoding(const struct bench *bench, const struct encoding *encoding,
                           const struct planes *planes)
{
    bool has_rival = encoding->rival != PT_TYPE_COUNT;
    if (has_rival)
        fill_source(bench, encoding->rival);
    double ours[LEVELS][ROUNDS], theirs[MAX_LIBRARIES][ROUNDS] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (int level = 0; level < LEVELS; level++)
            ours[level][round] = time_encoding(bench, level, encoding, planes);
        for (int library = 0; has_rival && library < bench->library_count; library++) {
            struct contestant rival = {.theirs =
                                           find_ggml_decoder(bench->libraries[library], encoding->rival)};
            theirs[library][round] = time_decoder(bench, encoding->rival, rival);
        }
    }

    printf("%-20s", encoding->name);
    for (int level = 0; level < LEVELS; level++)
        print_figure(median(ours[level], ROUNDS));
    double fastest = 0;
    for (int library = 0; library < bench->library_count; library++) {
        double rate = median(theirs[library], ROUNDS);
        print_figure(rate);
        fastest = fmax(fastest, rate);
    }
    double ratio = fastest > 0 ? median(ours[BEST], ROUNDS) / fastest : 0;
    print_figure(ratio);
    printf(" %9s\n", has_rival ? pt_type_info(encoding->rival)->name : "-");
    return meets(encoding->name, ratio, encoding->run == run_trellis ? TRELLIS_TARGET : AFFINE_TARGET);
}

static bool bench_all_encodings(const struct bench *bench)
{
    static const struct encoding encodings[] = {
        {"exl3-3inst-k3", run_trellis, PT_Q6_K, PT_CODEBOOK_3INST, .rate = 48},
        {"exl3-3inst-k4", run_trellis, PT_Q6_K, PT_CODEBOOK_3INST, .rate = 64},
        {"exl3-mcg-k3", run_trellis, PT_Q6_K, PT_CODEBOOK_MCG, .rate = 48},
        {"exl3-mcg-k4", run_trellis, PT_Q6_K, PT_CODEBOOK_MCG, .rate = 64},
        {"exl3-mul1-k3", run_trellis, PT_Q6_K, PT_CODEBOOK_MUL1, .rate = 48},
        {"exl3-mul1-k4", run_trellis, PT_Q6_K, PT_CODEBOOK_MUL1, .rate = 64},
        {"exl3-round-trip-k3", run_round_trip, PT_TYPE_COUNT, .rate = 48},
        {"exl3-round-trip-k4", run_round_trip, PT_TYPE_COUNT, .rate = 64},
        {"affine4-g32", run_affine, PT_Q4_0, .group = 32},
        {"affine4-g128", run_affine, PT_Q4_0, .group = 128},
    };
    static struct planes planes;
    uint64_t seed = 1;
    fill_random(planes.codes, sizeof planes.codes, &seed);
    for (size_t i = 0; i < sizeof planes.zeros; i++) {
        uint64_t random = known_answer_splitmix64(&seed);
        planes.zeros[i] = (uint8_t)(random >> 60);
        planes.scales[i] = (uint16_t)(0x3800 | (random & 0x87FF)); /* ordinary as f16 and as bf16 */
    }

    printf("\nTo final float32 weights; a round trip is from bytes to states and back.\n\n%-20s", "encoding");
    print_contestants(bench);
    printf(" %9s %9s\n", "ratio", "against");
    bool met = true;
    for (size_t i = 0; i < sizeof encodings / sizeof *encodings; i++)
        met &= bench_encoding(bench, &encodings[i], &planes);
    return met;
}

int main(int argc, char **argv)
{
    struct bench bench = {.library_count = argc - 1};
    if (bench.library_count > MAX_LIBRARIES) {
        fprintf(stderr, "bench_decode: at most %d libraries\n", MAX_LIBRARIES);
        return 2;
    }
    for (int library = 0; library < bench.library_count; library++) {
        bench.libraries[library] = dlopen(argv[library + 1], RTLD_NOW | RTLD_LOCAL);
        if (!bench.libraries[library]) {
            fprintf(stderr, "bench_decode: %s\n", dlerror());
            return 2;
        }
    }
    pt_decoders_init(&bench.levels[PORTABLE], PT_CPU_PORTABLE);
    pt_decoders_init(&bench.levels[BEST], pt_cpu_best_level());

    _Alignas(64) float row[BLOCK_WEIGHTS];
    bench.row = row;
    bench.source = aligned_alloc(64, SCREEN_BYTES);
    if (!bench.source) {
        perror("bench_decode");
        return 2;
    }
    print_heading(&bench, argv + 1);
    bool met = bench_all_types(&bench);
    met &= bench_all_encodings(&bench);
    free(bench.source);
    return met ? 0 : 1;
}
