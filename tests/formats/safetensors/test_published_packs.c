/* Published checkpoints, rebuilt at full size as sparse files from ../shared/vectors/manifests. */
#include <zlib.h>

#include "base/json.h"
#include "tests/support/command.h"
#include "tests/support/gguf.h"
#include "tests/support/packs.h"
#include "tests/support/safetensors.h"

static const struct published {
    const char *manifest;
    uint64_t tensors, payload;
    const char *rules;       /* the family whose rules must have applied */
    const char *conventions; /* of quantised safetensors */
} published[] = {
    {"deepseek-v3.json.gz", 91991, 688574839360, "deepseek_v3", "fp8"},
    {"deepseek-v4-flash-0731-exl3-tp4.json.gz", 451373, 106769585560, "deepseek_v4", "fp8+mxfp4+exl3"},
    {"deepseek-v4-flash-0731-reap160.json.gz", 45821, 107803320952, "deepseek_v4", "fp8+mxfp4"},
    {"deepseek-v4-flash-0731.json.gz", 72317, 166878536440, "deepseek_v4", "fp8+mxfp4"},
    {"deepseek-v4-flash-gguf-iq2xxs.json", 1328, 86714775900, "deepseek_v4", NULL},
    {"deepseek-v4-flash.json.gz", 69187, 159609485896, "deepseek_v4", "fp8+mxfp4"},
    {"deepseek-v4-pro.json.gz", 145116, 864704792696, "deepseek_v4", "fp8+mxfp4"},
    {"gemma3-1b-gguf.json", 340, 799525120, "gemma3_text", NULL},
    {"gemma3-medgemma-27b.json", 1247, 54864813280, "gemma3", NULL},
    {"gpt-oss-20b.json", 459, 13761264768, "gpt_oss", "mxfp4"},
    {"gpt2.json", 160, 548090880, "gpt2", NULL},
    {"llama-3.2-1b-gguf.json", 147, 1313251456, "llama", NULL},
    {"llama-pygmalion-7b.json", 323, 13476835328, "llama", NULL},
    {"mistral-7b-gguf.json", 291, 4372054016, "llama", NULL},
    {"mistral-devstral-small-2507.json", 363, 47144806400, "mistral", NULL},
    {"phi3-3prymmal-3b.json", 195, 7642159104, "phi3", NULL},
    {"qwen2-r1-distill-1.5b-gguf.json", 339, 1111370240, "qwen2", NULL},
    {"qwen2.5-7b-instruct.json", 339, 15231233024, "qwen2", NULL},
    {"qwen3-0.6b.json", 311, 1503264768, "qwen3", NULL},
    {"qwen3-8b-gguf.json", 399, 5219418112, "qwen3", NULL},
    {"qwen4exp-flash-next-gguf-ud-iq1s.json", 1224, 72535436800, "qwen4_exp", NULL},
    {"qwen4exp-flash-next.json", 1658, 359999963128, "qwen4_exp", NULL},
};

/* A manifest's tensors, by file. */
struct manifest {
    cJSON *json;
    bool is_gguf;
    struct {
        const char *name;
        struct model model;
    } files[256];
    size_t file_count;
};

static void free_manifest(void *manifest)
{
    cJSON_Delete(((struct manifest *)manifest)->json);
}

static cJSON *parse_file(const char *path)
{
    const void *mark = scratch_mark();
    gzFile file = gzopen(path, "rb"); /* which reads plain files too */
    expect(file);
    struct bytes json = {0};
    char piece[1 << 16];
    for (int size = 0; (size = gzread(file, piece, sizeof piece)) > 0;)
        add_bytes(&json, piece, (size_t)size);
    gzclose(file);
    cJSON *root = cJSON_Parse((const char *)json.data);
    scratch_release(mark);
    expect(root);
    return root;
}

static const char *member_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(object, key));
}

/* The few tensors whose values `measure` reads get those of the release. */
static void fill_witness(struct tensor *tensor)
{
    static const uint64_t multipliers[] = {23703573157769, 20109073645365, 8052911324071};
    static const uint64_t above_base[] = {3,  23, 33,  47,  59,  63,  69,  77,
                                          81, 93, 107, 147, 153, 159, 161, 171};
    uint64_t values[COUNT(above_base)] = {0xCBAC1FED};
    if (pt_ends_with(tensor->name, ".layer_multipliers")) {
        memcpy(values, multipliers, sizeof multipliers);
    } else if (pt_ends_with(tensor->name, ".ngram_heads_vocab_sizes")) {
        for (size_t i = 0; i < COUNT(values); i++)
            values[i] = 20000000 + above_base[i];
    } else if (pt_ends_with(tensor->name, ".ngram_heads_offsets")) {
        for (size_t i = 0; i < COUNT(values); i++)
            values[i] = i ? values[i - 1] + 20000000 + above_base[i - 1] : 0;
    } else if (!pt_ends_with(tensor->name, ".mcg")) {
        return;
    }
    tensor->data = copy_bytes(values, tensor->size).data;
}

static struct manifest *read_manifest(const char *path)
{
    struct manifest *manifest = scratch_object(sizeof *manifest, free_manifest);
    manifest->json = parse_file(path);
    manifest->is_gguf = pt_equal(member_text(manifest->json, "container"), "gguf");
    for (const cJSON *item = json_at(manifest->json, "tensors")->child; item; item = item->next) {
        const char *file = member_text(item, "file") ? member_text(item, "file") : "weights.safetensors";
        size_t n = 0;
        while (n < manifest->file_count && !pt_equal(manifest->files[n].name, file))
            n++;
        expect(n < COUNT(manifest->files));
        manifest->file_count += n == manifest->file_count;
        manifest->files[n].name = file;
        manifest->files[n].model.hollow = true;

        const cJSON *dims = cJSON_GetObjectItemCaseSensitive(item, "shape");
        struct shape shape = {.rank = (unsigned)cJSON_GetArraySize(dims)};
        for (unsigned axis = 0; axis < shape.rank; axis++)
            shape.dims[manifest->is_gguf ? shape.rank - 1 - axis : axis] =
                (uint64_t)cJSON_GetArrayItem(dims, (int)axis)->valuedouble;
        struct tensor *added =
            add_tensor(&manifest->files[n].model, item->string, member_text(item, "dtype"), shape);
        fill_witness(added);
    }
    return manifest;
}

/* A disk that discards freed blocks one by one takes minutes to remove a file in which each marker has a
 * block of its own. */
static struct model with_data_first(const struct model *model)
{
    struct model sorted = {.hollow = true};
    for (int hollow = 0; hollow < 2; hollow++) {
        for (size_t i = 0; i < model->count; i++) {
            if ((model->tensors[i].data == NULL) == hollow)
                append_tensor(&sorted, model->tensors[i]);
        }
    }
    return sorted;
}

static void write_as_safetensors(const struct manifest *manifest)
{
    struct bytes index = {0};
    for (size_t n = 0; n < manifest->file_count; n++) {
        const struct model *model = &manifest->files[n].model;
        struct model sorted = with_data_first(model);
        write_safetensors(text("p/%s", manifest->files[n].name), &sorted);
        for (size_t i = 0; i < model->count; i++)
            add_text(&index, "%s\"%s\":\"%s\"", index.size ? "," : "{\"weight_map\":{",
                     model->tensors[i].name, manifest->files[n].name);
    }
    add_text(&index, "}}");
    write_file("p/" INDEX_NAME, index);
    write_text("p/config.json", json_text(manifest->json, "config"));
}

static struct gguf_key scalar_key(const char *name, const cJSON *value)
{
    uint64_t count = 0;
    if (cJSON_IsString(value))
        return (struct gguf_key){name, GGUF_STRING, .string = value->valuestring};
    if (cJSON_IsBool(value))
        return (struct gguf_key){name, GGUF_BOOL, .bits = cJSON_IsTrue(value) != 0};
    if (pt_json_count(value, &count))
        return (struct gguf_key){name, count > UINT32_MAX ? GGUF_U64 : GGUF_U32, .bits = count};
    float real = (float)cJSON_GetNumberValue(value);
    return (struct gguf_key){name, GGUF_F32, .bits = load_number((const uint8_t *)&real, 4)};
}

/* NULL unless all are whole numbers. */
static const uint64_t *counts_of(const cJSON *array)
{
    size_t count = (size_t)cJSON_GetArraySize(array);
    uint64_t *counts = scratch_alloc(count * sizeof *counts);
    return pt_json_counts(array, counts, count, &count) ? counts : NULL;
}

static void write_as_gguf(const struct manifest *manifest, uint64_t tensors)
{
    struct gguf gguf = {0};
    for (const cJSON *item = json_at(manifest->json, "config")->child; item; item = item->next) {
        struct gguf_key key = scalar_key(item->string, cJSON_IsArray(item) ? item->child : item);
        if (cJSON_IsArray(item)) {
            key.items = counts_of(item);
            key.item_kind = key.kind;
            key.kind = GGUF_ARRAY;
            key.count = (uint64_t)cJSON_GetArraySize(item);
        }
        add_gguf_key(&gguf, key);
    }
    /* A split manifest's first part holds only the keys. */
    size_t parts = manifest->file_count > 1 ? manifest->file_count + 1 : 1;
    for (size_t number = 1; number <= parts; number++) {
        struct gguf part = parts > 1 ? gguf_part(&gguf, number, parts) : gguf;
        if (parts > 1)
            set_gguf_u32(&part, "split.tensors.count", tensors);
        if (parts == 1 || number > 1)
            part.model = manifest->files[parts - number].model;
        write_gguf(parts > 1 ? gguf_part_name("p/m", number, parts) : "p/m.gguf", &part);
    }
}

/* The publishers give 671 B with 37 B active, and 284 B with 13 B. */
static const char *const parameter_lines[][2] = {
    {"deepseek-v3.json.gz", "671.0 G, 37.6 G active"},
    {"deepseek-v4-flash.json.gz", "284.3 G, 13.8 G active"},
    {"deepseek-v4-flash-gguf-iq2xxs.json", "284.3 G, 13.8 G active"},
};

static void check_text_report(const struct published *row)
{
    const char *report = expect_exit(packtool("measure", "p", "--context", "1048576"), 0)->out;
    size_t lines = 0;
    for (const char *at = report; *at; at++)
        lines += *at == '\n';
    expect(lines <= 48);
    expect_contains(report, "1,048,576 tokens: ");
    for (size_t i = 0; i < COUNT(parameter_lines); i++) {
        if (pt_equal(parameter_lines[i][0], row->manifest))
            expect_contains(report, parameter_lines[i][1]);
    }
}

static void measures_with_the_published_totals(void **state)
{
    const struct published *row = *state;
    const char *path = shared_file(text("vectors/manifests/%s", row->manifest));
    const void *mark = scratch_mark();
    const struct manifest *manifest = read_manifest(path);
    if (manifest->is_gguf)
        write_as_gguf(manifest, row->tensors);
    else
        write_as_safetensors(manifest);
    scratch_release(mark);

    struct outcome *outcome = expect_codes(measure("p"), "");
    if (row->conventions)
        expect_text(outcome->pack.variant, row->conventions);
    expect_count(outcome->findings.status, PT_STATUS_OK);
    expect_count(outcome->pack.stored_tensor_count, row->tensors);
    uint64_t payload = 0;
    for (size_t i = 0; i < outcome->pack.map.segments.count; i++)
        payload += pt_segment_bytes(&outcome->pack.map.segments.items[i]);
    for (size_t i = 0; i < outcome->pack.overhead.count; i++) /* EXL3's markers */
        payload += pt_equal(outcome->pack.overhead.items[i].name, "metadata")
                       ? outcome->pack.overhead.items[i].bytes
                       : 0;
    expect_count(payload, row->payload);
    expect_text(notes_of(outcome), "");
    expect_text(outcome->pack.family_rules ? outcome->pack.family : NULL, row->rules);
    check_text_report(row);
}

int main(void)
{
    struct CMUnitTest tests[COUNT(published)];
    for (size_t i = 0; i < COUNT(published); i++)
        tests[i] = (struct CMUnitTest){published[i].manifest, measures_with_the_published_totals, begin_test,
                                       end_test, (void *)&published[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
