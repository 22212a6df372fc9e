/* golden compressor and attention-keys. The interop checks run transformers against them at real width. */
#include <math.h>

#include "tests/pipeline/vectors/models.h"

static void set_values(struct forms *forms, const char *name, struct array values)
{
    const struct tensor *tensor = find_tensor(&forms->model, name);
    expect_count(tensor->size, 4 * values.count);
    for (size_t i = 0; i < values.count; i++)
        store_number(tensor->data + 4 * i, 4, bits_of((float)values.values[i]));
}

/* With wkv = [I 0] and wgate = [0 I], an input is a position's values followed by its scores. */
static void run_compressor(struct array values, struct array scores, struct array ape, struct array gain)
{
    uint64_t width = values.shape.dims[1];
    expect(width > 0);
    struct forms *forms = build_deepseek(2 * width, gain.count, 0);
    const char *layer = ape.shape.dims[0] == 4 ? "2" : "1";
    const char *prefix = text("layers.%s.attn.compressor.", layer);
    struct array x = new_array(SHAPE(values.shape.dims[0], 2 * width));
    for (uint64_t half = 0; half < 2; half++) {
        struct array picks = new_array(SHAPE(width, 2 * width));
        for (uint64_t row = 0; row < width; row++)
            picks.values[row * 2 * width + half * width + row] = 1;
        set_values(forms, text("%s%s.weight", prefix, half ? "wgate" : "wkv"), picks);
        for (size_t i = 0; i < values.count; i++)
            x.values[i / width * 2 * width + half * width + i % width] = (half ? scores : values).values[i];
    }
    set_values(forms, text("%sape", prefix), ape);
    set_values(forms, text("%snorm.weight", prefix), gain);
    write_pack("p", &forms->model, 1);
    write_array(INPUT, "x", "F32", x);
    expect_exit(golden("p", "compressor", "--layer", layer, "--input", INPUT, "-o", WANT), 0);
}

TEST(known_compressor_cases)
{
    const cJSON *known = known_answer("compressor");
    expect_count(cJSON_GetArraySize(json_at(known, "cases")), 2);
    for (const cJSON *each = json_at(known, "cases")->child; each; each = each->next) {
        begin_row("ratio %s", json_text(each, "ratio"));
        run_compressor(array_of_json(json_at(each, "val")), array_of_json(json_at(each, "score_before_ape")),
                       array_of_json(json_at(each, "ape")), array_of_json(json_at(each, "norm_weight")));
        expect_text(metadata_of(WANT, "epsilon"), json_text(each, "eps"));
        expect_close(read_array(WANT, "normalised"), array_of_json(json_at(each, "out_before_rope")),
                     number_at(known, "abs_tolerance"), 0);
    }
}

/* Row 1 of each group has three times the weight of the others, by its ape. 134 positions cross a block. */
TEST(an_entry_takes_the_lower_half_of_the_group_before)
{
    struct array values = new_array(SHAPE(134, 2));
    for (size_t position = 0; position < 134; position++) {
        values.values[2 * position] = (double)position;
        values.values[2 * position + 1] = 1000 + (double)position;
    }
    struct array ape = new_array(SHAPE(4, 2));
    ape.values[2] = ape.values[3] = log(3);
    run_compressor(values, new_array(values.shape), ape,
                   (struct array){.count = 1, .values = (double[]){-2.5}});
    struct array pooled = new_array(SHAPE(33));
    for (size_t entry = 0; entry < pooled.count; entry++) {
        double own = 1000 + 4 * (double)entry + 8.0 / 6;
        pooled.values[entry] = entry == 0 ? own : (own + own - 1004) / 2;
    }
    expect_close(read_array(WANT, "pooled"), pooled, 1e-6, 0);
    expect(fabs(read_array(WANT, "entries").values[32] + 2.5) < 1e-9);
}

TEST(known_rope_frequencies)
{
    const cJSON *known = known_answer("deepseek_v4_flash.rope_frequencies");
    write_all_forms(build_deepseek(6, 64, 64));
    for (size_t i = 0; i < 3 * COUNT(all_forms); i++) {
        name_row("%s, layer %zu", all_forms[i / 3], i % 3);
        expect_exit(golden(all_forms[i / 3], "attention-keys", "--layer", text("%zu", i % 3), "--length", "1",
                           "-o", WANT, "--force"),
                    0);
        expect_close(read_array(WANT, "frequencies"),
                     array_of_json(json_at(known, i % 3 ? "compressed_layers" : "ratio_0")), 0,
                     number_at(known, "rel_tolerance"));
    }
}

TEST(an_entry_is_rotated_for_its_groups_first_position)
{
    write_pack("p", &build_deepseek(6, 70, 64)->model, 1);
    expect_exit(golden("p", "attention-keys", "--length", "1", "-o", MINE), 0);
    const double *frequencies = read_array(MINE, "frequencies").values;
    static const double published[][2] = {
        {1, 0.68765602}, {16, 0.002265625}, {24, 1.953125e-05}, {31, 5.680529e-07}};
    for (size_t i = 0; i < COUNT(published); i++)
        expect(fabs(frequencies[(size_t)published[i][0]] / published[i][1] - 1) < 1e-7);

    expect_exit(golden("p", "compressor", "--length", "23", "-o", WANT), 0);
    struct array turned = read_array(WANT, "normalised");
    for (size_t entry = 0; entry < 5; entry++) {
        for (size_t pair = 0; pair < 32; pair++) {
            double *at = turned.values + 70 * entry + 6 + 2 * pair;
            double angle = atan2(at[1], at[0]) + 4 * (double)entry * frequencies[pair];
            double radius = hypot(at[0], at[1]);
            at[0] = radius * cos(angle);
            at[1] = radius * sin(angle);
        }
    }
    expect_close(read_array(WANT, "entries"), turned, 1e-12, 0);
    expect(!has_array(WANT, "pages"));
}

TEST(keys_on_both_sides_of_each_boundary)
{
    /* Of the last position: its first raw key, and its entries at the ratios 128 and 4. */
    static const uint64_t rows[][4] = {{127, 0, 0, 31},    {128, 0, 1, 32},    {129, 1, 1, 32},
                                       {511, 383, 3, 127}, {513, 385, 4, 128}, {1400, 1272, 10, 350}};
    write_pack("p", &build_deepseek(6, 8, 4)->model, 1);
    for (size_t i = 0; i < 3 * COUNT(rows); i++) {
        const void *mark = scratch_mark();
        uint64_t length = rows[i / 3][0];
        uint64_t ratio = (uint64_t[]){0, 128, 4}[i % 3];
        uint64_t entries = ratio ? rows[i / 3][1 + i % 3] : 0;
        name_row("length %" PRIu64 ", ratio %" PRIu64, length, ratio);
        expect_exit(golden("p", "attention-keys", "--layer", text("%zu", i % 3), "--length",
                           text("%" PRIu64, length), "-o", WANT, "--force"),
                    0);
        expect_count(read_array(WANT, "raw_first").values[length - 1], rows[i / 3][1]);
        expect_count(read_array(WANT, "raw_count").values[length - 1], length - rows[i / 3][1]);
        expect_count(read_array(WANT, "raw_positions").values[length - 1], length - 1);
        expect_count(read_array(WANT, "compressed_count").values[length - 1], entries);
        struct array positions = read_array(WANT, "compressed_positions");
        struct array mask = read_array(WANT, "mask");
        expect_count(positions.count, entries);
        expect_count(mask.count, length * (length + entries));
        for (uint64_t query = 0, at = 0; query < length; query++) {
            for (uint64_t key = 0; key < length; key++)
                expect(mask.values[at++] == (key <= query && query - key < 128));
            for (uint64_t entry = 0; entry < entries; entry++) {
                expect(positions.values[entry] == (double)(entry * ratio));
                expect(mask.values[at++] == (entry * ratio + ratio - 1 <= query));
            }
        }
        scratch_release(mark);
    }
}

TEST(the_indexer_discards_from_position_2051)
{
    write_pack("p", &build_deepseek(6, 8, 4)->model, 1);
    expect_exit(golden("p", "attention-keys", "--length", "8193", "-o", WANT), 0);
    expect(!has_array(WANT, "mask"));
    expect_count(read_array(WANT, "compressed_count").values[2050], 512);
    expect_count(read_array(WANT, "compressed_count").values[2051], 513);
    expect_count(read_array(WANT, "attended_count").values[2046], 511);
    expect_count(read_array(WANT, "attended_count").values[2051], 512);
    expect_count(read_array(WANT, "compressed_positions").values[2047], 8188);

    write_array(MINE, "raw_first", "I32", read_array(WANT, "raw_first"));
    expect_refusal(golden("p", "attention-keys", "--input", WANT, "--check", MINE), 1, "different",
                   "compressed_count is not there");
    expect_exit(golden("p", "attention-keys", "--input", WANT, "--check", MINE, "--layer", "0"), 0);
}

TEST(every_format_gives_the_same_file)
{
    static const char *const rows[][4] = {{"compressor", "--layer", "1"},
                                          {"compressor", "--threads", "3"},
                                          {"compressor", "--indexer", "--strict"},
                                          {"attention-keys", "--layer", "2"}};
    write_all_forms(build_deepseek(6, 512, 64));
    for (size_t i = 0; i < COUNT(rows) * COUNT(all_forms); i++) {
        const char *const *row = rows[i / COUNT(all_forms)];
        const char *form = all_forms[i % COUNT(all_forms)];
        name_row("%s %s from %s", row[0], row[1], form);
        expect_exit(golden(form, row[0], row[1], row[2], "--length", "133", "-o",
                           same(form, "p") ? WANT : MINE, "--force"),
                    0);
        if (same(form, "p"))
            expect_exit(golden("m.gguf", row[0], "--check", WANT), 0);
        else
            expect_same_files(MINE, WANT);
    }
}

static struct command *check_with(const char *name, struct array array, const char *other, const char *type,
                                  struct array more)
{
    struct model model = {0};
    add_array(&model, name, same(name, "pages") ? "U8" : "F64", array);
    if (other)
        add_array(&model, other, type, more);
    write_safetensors(MINE, &model);
    return golden("p", "compressor", "--input", WANT, "--precision", "bf16", "--check", MINE);
}

TEST(pages_are_judged_by_the_engines_own_entries)
{
    write_pack("p", &build_deepseek(6, 512, 64)->model, 1);
    expect_exit(golden("p", "compressor", "--length", "12", "--page-entries", "2", "-o", WANT), 0);
    struct array ours = read_array(WANT, "entries");
    struct array near = read_array(WANT, "entries");
    struct array far = read_array(WANT, "entries");
    for (size_t i = 0; i < ours.count; i++) {
        near.values[i] *= 1.01;
        far.values[i] *= i == 1030 ? -1 : 1;
    }
    struct array pages[2];
    struct array decoded[2];
    for (size_t i = 0; i < 2; i++) {
        write_array(INPUT, "entries", "F32", i ? far : near);
        expect_exit(
            golden("p", "fp8-ds-mla", "--input", INPUT, "--page-entries", "2", "-o", "encoded", "--force"),
            0);
        pages[i] = read_array("encoded", "pages");
        decoded[i] = read_array("encoded", "decoded");
    }
    expect(memcmp(pages[0].bytes.data, read_array(WANT, "pages").bytes.data, pages[0].bytes.size) != 0);

    expect_exit(check_with("pages", pages[0], NULL, NULL, ours), 0);
    expect_exit(check_with("pages", pages[0], "entries", "F32", near), 0);
    expect_exit(check_with("pages", pages[0], "decoded", "F32", decoded[0]), 0);
    expect_refusal(check_with("pages", pages[1], NULL, NULL, ours), 1, "different", "value 6 of entry 2");
    expect_refusal(check_with("pages", pages[0], "entries", "F32", ours), 1, "different", "tensor pages");
    expect_refusal(check_with("pages", pages[0], "decoded", "F32", decoded[1]), 1, "different",
                   "tensor decoded");

    write_array(MINE, "pages", "U8", pages[0]);
    expect_contains(
        expect_exit(packtool("golden", "p", "compressor", "--input", WANT, "--check", MINE), 1)->err,
        "Pages do not show the engine's precision");
    expect_exit(golden("p", "compressor", "--input", WANT, "--indexer", "-o", INPUT, "--force"), 0);
    expect_refusal(golden("p", "compressor", "--indexer", "--page-entries", "2", "-o", "no"), 3,
                   "not-applicable", "has no pages");

    /* One output saved over ours. */
    expect_exit(check_with("pages", pages[0], "entries", "F64", ours), 0);
    expect_exit(check_with("pages", pages[0], "decoded", "F32", read_array(WANT, "decoded")), 0);
    expect_exit(check_with("pages", read_array(WANT, "pages"), "entries", "F32", near), 0);

    struct command *command = check_with("normalised", far, "entries", "F32", far);
    expect_refusal(command, 1, "different", "tensor normalised");
    expect_json(command, "golden.outputs.4.status", "differs");
    expect_refusal(check_with("pooled", read_array(WANT, "pooled"), NULL, NULL, ours), 1, "different",
                   "entries is not there");
}

TEST(what_a_layer_does_not_have_is_refused)
{
    write_pack("p", &build_deepseek(6, 8, 4)->model, 1);
    expect_refusal(golden("p", "compressor", "--layer", "0", "-o", WANT), 3, "not-applicable",
                   "no compressor");
    expect_refusal(golden("p", "compressor", "--layer", "1", "--indexer", "-o", WANT), 3, "not-applicable",
                   "no indexer");
    expect_refusal(golden("p", "attention-keys", "--layer", "3", "-o", WANT), 2, "usage", "are 0 to 2");
    expect_refusal(golden("p", "compressor", "--layer", "1", "--length", "127", "-o", WANT), 2, "usage",
                   "from 128 positions");
    expect_refusal(golden("p", "ple-conv", "-o", WANT), 3, "not-applicable", "family is deepseek_v4");
    expect_refusal(golden("p", "compressor", "--no-family-rules", "-o", WANT), 3, "not-applicable",
                   "not applied");
    expect(!exists(WANT));
    expect_exit(golden("p", "compressor", "--layer", "1", "--length", "128", "-o", WANT), 0);
}

TEST(a_rope_that_golden_cannot_compute_is_refused)
{
#define YARN(more) "{\"type\": \"yarn\", \"factor\": 16, \"original_max_position_embeddings\": 65536" more "}"
    static const struct {
        const char *key, *json;
        int status;
        const char *says;
    } rows[] = {
        {"rope_scaling", "{\"type\": \"linear\", \"factor\": 2}", 3, "\"linear\""},
        {"rope_scaling", YARN(", \"attention_factor\": 1.3"), 3, "attention_factor"},
        {"rope_scaling", YARN(", \"truncate\": false"), 3, "truncate"},
        {"rope_scaling", YARN(", \"attention_factor\": 1.0, \"truncate\": true"), 0, NULL},
        {"rope_scaling", YARN(", \"beta_slow\": 0"), 1, "betas 32 and 0"},
        {"rope_scaling", NULL, 0, NULL},
        {"compress_rope_theta", "1", 1, "above 1"},
        {"compress_rope_theta", "\"50000\"", 1, "must be a number"},
        {"rope_scaling", "{\"compress\": " YARN(", \"truncate\": false") "}", 3, "truncate"},
        {"rms_norm_eps", "-1e-6", 1, "rms_norm_eps"},
        {"qk_rope_head_dim", "6", 3, "an entry only 4"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        begin_row("%s: %s", rows[i].key, rows[i].json ? rows[i].json : "none");
        struct forms *forms = build_deepseek(6, 8, 4);
        set_config(&forms->model, rows[i].key, rows[i].json);
        write_pack("p", &forms->model, 1);
        struct command *command =
            expect_exit(golden("p", "compressor", "--indexer", "-o", WANT), rows[i].status);
        if (rows[i].says)
            expect_refusal(command, rows[i].status, rows[i].status == 1 ? "bad-config" : "not-applicable",
                           rows[i].says);
    }
}

/* The angle's own error must not grow with the user's tolerance. */
TEST(a_given_tolerance_still_catches_a_wrong_rotation)
{
    write_pack("p", &build_deepseek(24, 20, 16)->model, 1);
    expect_exit(
        golden("p", "compressor", "--layer", "1", "--length", "384", "--tolerance", "0.03", "-o", WANT), 0);
    struct array entries = read_array(WANT, "entries");
    write_array(MINE, "entries", "F32", entries);
    expect_exit(
        golden("p", "compressor", "--layer", "1", "--length", "384", "--tolerance", "0.03", "--check", MINE),
        0);
    for (size_t i = 2 * 20 + 4; i < 2 * 20 + 6; i++)
        entries.values[i] = -entries.values[i];
    write_array(MINE, "entries", "F32", entries);
    expect_exit(
        golden("p", "compressor", "--layer", "1", "--length", "384", "--tolerance", "0.03", "--check", MINE),
        1);
}

RUN(CASE(known_compressor_cases), CASE(an_entry_takes_the_lower_half_of_the_group_before),
    CASE(known_rope_frequencies), CASE(an_entry_is_rotated_for_its_groups_first_position),
    CASE(keys_on_both_sides_of_each_boundary), CASE(the_indexer_discards_from_position_2051),
    CASE(every_format_gives_the_same_file), CASE(pages_are_judged_by_the_engines_own_entries),
    CASE(what_a_layer_does_not_have_is_refused), CASE(a_rope_that_golden_cannot_compute_is_refused),
    CASE(a_given_tolerance_still_catches_a_wrong_rotation))
