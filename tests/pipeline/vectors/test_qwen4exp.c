/* golden ngram-ids and ple-conv. The interop checks run transformers against them at real width. */
#include <math.h>
#include <stdlib.h>

#include "geometry/ngram.h"
#include "tests/pipeline/vectors/models.h"

static const uint64_t *numbers_of(const cJSON *list)
{
    uint64_t *numbers = scratch_alloc((size_t)cJSON_GetArraySize(list) * sizeof *numbers);
    size_t count = 0;
    for (const cJSON *item = list->child; item; item = item->next)
        numbers[count++] =
            cJSON_IsString(item) ? strtoull(item->valuestring, NULL, 10) : (uint64_t)item->valuedouble;
    return numbers;
}

static struct ngram_design design_of(const cJSON *known)
{
    static const char *const keys[] = {"vocab_size",
                                       "eos_token_id",
                                       "seed",
                                       "ngram_size",
                                       "heads_per_ngram",
                                       "ngram_vocab_size_base",
                                       "make_ngram_vocab_size_divisible_by"};
    uint64_t n[COUNT(keys)];
    for (size_t i = 0; i < COUNT(keys); i++)
        n[i] = (uint64_t)number_at(known, keys[i]);
    return (struct ngram_design){n[0],
                                 n[1],
                                 n[2],
                                 n[3],
                                 n[4],
                                 n[5],
                                 n[6],
                                 n[6],
                                 numbers_of(json_at(known, "layer_multipliers")),
                                 numbers_of(json_at(known, "head_vocab_sizes")),
                                 numbers_of(json_at(known, "head_offsets")),
                                 true};
}

static void hash_tokens(const char *pack, const cJSON *tokens)
{
    write_array(INPUT, "tokens", "I32", array_of_json(tokens));
    expect_exit(golden(pack, "ngram-ids", "--input", INPUT, "-o", WANT, "--force"), 0);
}

TEST(known_splitmix64)
{
    for (const cJSON *pair = known_answer("ple.splitmix64.in_out")->child; pair; pair = pair->next)
        expect_count(pt_splitmix64(numbers_of(pair)[0]), numbers_of(pair)[1]);
}

/* A model's second table is reached through GGUF, which states its constants, once they are recomputed. */
TEST(known_ids)
{
    const cJSON *cases = known_answer("ple.cases");
    expect_count(cJSON_GetArraySize(cases), 5);
    for (const cJSON *each = cases->child; each; each = each->next) {
        begin_row("%s", json_text(each, "name"));
        struct ngram_design design = design_of(each);
        uint64_t table = (uint64_t)number_at(each, "ple_index");
        struct pt_ngram again = {design.vocabulary, .size = design.order,
                                 .heads = (design.order - 1) * design.heads_per_order};
        pt_ngram_set_multipliers(&again, design.seed, table);
        pt_ngram_set_primes(&again, design.prime_base, table);
        expect(memcmp(again.multipliers, design.multipliers, again.size * sizeof(uint64_t)) == 0);
        expect(memcmp(again.primes, design.sizes, again.heads * sizeof(uint64_t)) == 0);
        expect(memcmp(again.offsets, design.offsets, again.heads * sizeof(uint64_t)) == 0);
        expect_count(again.used_rows, number_at(each, "used_rows"));

        struct forms *forms = build_qwen(&design);
        write_pack("p", &forms->model, 1);
        write_gguf("m.gguf", &forms->gguf);
        for (size_t form = table > 0; form < 2; form++) {
            hash_tokens(all_forms[form], json_at(each, "tokens"));
            expect_equal(read_array(WANT, "ids"), array_of_json(json_at(each, "ids")));
            expect_text(metadata_of(WANT, "table_rows"), json_text(each, "padded_rows"));
        }
    }
}

TEST(known_contexts_and_refusals)
{
    const cJSON *known = known_answer("ple");
    struct forms *forms = build_qwen(&tiny_ngrams);
    write_pack("p", &forms->model, 1);
    hash_tokens("p", json_at(known, "context.tokens"));
    expect_equal(read_array(WANT, "context"), array_of_json(json_at(known, "context.c")));

    expect_count(cJSON_GetArraySize(json_at(known, "must_refuse.inputs")), 5);
    for (const cJSON *each = json_at(known, "must_refuse.inputs")->child; each; each = each->next) {
        const cJSON *tokens = json_at(each, "tokens");
        set_config(&forms->model, "eos_token_id", tokens ? "5" : json_text(each, "eos_token_id"));
        write_pack("p", &forms->model, 1);
        write_array(INPUT, "tokens", "I64",
                    array_of_json(tokens ? tokens : json_at(known, "context.tokens")));
        expect_refusal(golden("p", "ngram-ids", "--input", INPUT, "-o", MINE), tokens ? 2 : 1,
                       tokens ? "bad-vectors" : "bad-config",
                       tokens ? text("tokens is %s at element 1", json_text(tokens, "1")) : "eos_token_id");
    }
}

/* Each head's ids lie between its published first row and the next head's. */
TEST(known_shards)
{
    const cJSON *known = known_answer("ple.released_shards");
    struct ngram_design design = design_of(known_answer("ple.cases.0"));
    expect_count(design.shards, number_at(known, "parts"));
    write_pack("p", &build_qwen(&design)->model, 1);
    expect_exit(golden("p", "ngram-ids", "-o", WANT), 0);
    expect_text(metadata_of(WANT, "multipliers"), "23703573157769, 20109073645365, 8052911324071");
    expect_text(metadata_of(WANT, "shard_rows"), json_text(known, "rows_per_shard"));
    uint64_t rows = (uint64_t)number_at(known, "rows_per_shard");
    struct array ids = read_array(WANT, "ids");
    struct array shard = read_array(WANT, "shard");
    struct array row = read_array(WANT, "row");
    for (size_t i = 0; i < ids.count; i++) {
        const uint64_t *first = numbers_of(json_at(known, text("head_first_shard_row.%zu", i % 16)));
        uint64_t past_first = first[1] + (uint64_t)ids.values[i] - design.offsets[i % 16];
        expect_count(shard.values[i], first[0] + past_first / rows);
        expect_count(row.values[i], past_first % rows);
    }
    const uint64_t *last = numbers_of(json_at(known, "last_used_shard_row"));
    expect_count(last[0] * rows + last[1], design.offsets[15] + design.sizes[15] - 1);
}

TEST(every_format_gives_the_published_ids_and_their_rows)
{
    double ids[] = {13, 31, 54, 119, 18, 26, 72, 101, 18, 35, 53, 100, 18, 50, 59, 98};
    write_all_forms(build_qwen(&tiny_ngrams));
    for (size_t form = 0; form < COUNT(all_forms); form++) {
        name_row("%s", all_forms[form]);
        expect_exit(
            golden(all_forms[form], "ngram-ids", "--tokens", "7,8, 5,9", "--strict", "-o", WANT, "--force"),
            0);
        expect_equal(read_array(WANT, "ids"), ((struct array){.count = COUNT(ids), .values = ids}));
        expect_count(read_array(WANT, "shard").values[3], form % 2 ? 0 : 11);
        expect_count(read_array(WANT, "row").values[3], form % 2 ? 119 : 9);
        struct array rows = new_array(SHAPE(COUNT(ids), QWEN_ROW_WIDTH));
        for (size_t i = 0; i < rows.count; i++)
            rows.values[i] = 8 * ids[i / QWEN_ROW_WIDTH] + (double)(i % QWEN_ROW_WIDTH);
        expect_equal(read_array(WANT, "embedding"), rows);
        expect_exit(golden(all_forms[form], "ngram-ids", "--check", WANT), 0);

        expect_exit(golden(all_forms[form], "ple-conv", "-o", form ? MINE : INPUT, "--force"), 0);
        expect_equal(read_array(form ? MINE : INPUT, "y"), read_array(INPUT, "y"));
    }
}

/* Rows `first` on of an array. */
static struct array rows_from(struct array array, uint64_t first, uint64_t count)
{
    uint64_t width = array.count / array.shape.dims[0];
    array.values += first * width;
    array.shape.dims[0] = count;
    array.count = count * width;
    return array;
}

TEST(carried_state_makes_pieces_equal_the_whole)
{
    static const struct {
        const char *operation, *input, *type, *carried, *result;
    } rows[] = {{"ngram-ids", "tokens", "I64", "history", "ids"}, {"ple-conv", "x", "F32", "state", "y"}};
    write_pack("p", &build_qwen(&tiny_ngrams)->model, 1);
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_exit(golden("p", rows[i].operation, "--length", "21", "-o", WANT, "--force"), 0);
        struct array carried = read_array(WANT, rows[i].carried);
        for (uint64_t first = 0, count = 1; first < 21; first += count++) {
            name_row("%s from %" PRIu64, rows[i].operation, first);
            struct model model = {0};
            add_array(&model, rows[i].input, rows[i].type,
                      rows_from(read_array(WANT, rows[i].input), first, count));
            add_array(&model, rows[i].carried, rows[i].type, carried);
            if (has_array(WANT, "mask"))
                add_array(&model, "mask", "BOOL", rows_from(read_array(WANT, "mask"), first, count));
            write_safetensors(INPUT, &model);
            expect_exit(golden("p", rows[i].operation, "--input", INPUT, "-o", MINE, "--force"), 0);
            expect_equal(read_array(MINE, rows[i].result),
                         rows_from(read_array(WANT, rows[i].result), first, count));
            carried = read_array(MINE, text("next_%s", rows[i].carried));
        }
    }
}

/* Channel k has only tap k. */
static void expect_impulse_response(double impulse, const uint64_t *positions, double response)
{
    struct forms *forms = build_qwen(&tiny_ngrams);
    const struct tensor *weights = find_tensor(&forms->model, QWEN_PLE "conv1d.weight");
    memset(weights->data, 0, weights->size);
    struct array x = new_array(SHAPE(12, QWEN_CHANNELS));
    struct array y = new_array(x.shape);
    for (size_t tap = 0; tap < QWEN_TAPS; tap++) {
        store_number(weights->data + 4 * (tap * QWEN_TAPS + tap), 4, bits_of(1));
        x.values[tap] = impulse;
        y.values[positions[tap] * QWEN_CHANNELS + tap] = response;
    }
    write_pack("p", &forms->model, 1);
    write_array(INPUT, "x", "F32", x);
    expect_exit(golden("p", "ple-conv", "--input", INPUT, "-o", WANT), 0);
    expect_close(read_array(WANT, "y"), y, 0, 1e-7);
}

TEST(the_known_impulse_response)
{
    const cJSON *known = known_answer("ple.conv");
    expect_impulse_response(number_at(known, "impulse_at_t0"),
                            numbers_of(json_at(known, "response_position_of_each_unit_tap")),
                            number_at(known, "response"));
    expect_text(metadata_of(WANT, "taps"), json_text(known, "kernel"));
    expect_text(metadata_of(WANT, "dilation"), json_text(known, "dilation"));
    expect_text(metadata_of(WANT, "state_length"), json_text(known, "state_length"));
}

TEST(a_mask_hides_a_positions_input_and_not_its_output)
{
    expect_impulse_response(-1, (const uint64_t[]){9, 6, 3, 0}, -1 / (1 + exp(1)));
    struct array x = read_array(WANT, "x");
    struct array mask = read_array(WANT, "mask");
    mask.values[3] = 0;
    x.values[3 * QWEN_CHANNELS] = x.values[3 * QWEN_CHANNELS + 2] = x.values[3 * QWEN_CHANNELS + 3] = 50;
    struct model model = {0};
    add_array(&model, "x", "F32", x);
    add_array(&model, "mask", "I64", mask);
    write_safetensors(INPUT, &model);
    expect_exit(golden("p", "ple-conv", "--input", INPUT, "-o", MINE), 0);
    expect_equal(read_array(MINE, "y"), read_array(WANT, "y"));
    expect_equal(read_array(MINE, "next_state"), read_array(WANT, "next_state"));
}

TEST(a_kernel_of_one_tap_has_no_state)
{
    struct forms *forms = build_qwen(&tiny_ngrams);
    set_config(&forms->model, "ple_conv_kernel_size", "1");
    remove_tensor(&forms->model, QWEN_PLE "conv1d.weight");
    const float *weights =
        floats_of(add_tensor(&forms->model, QWEN_PLE "conv1d.weight", "F32", SHAPE(QWEN_CHANNELS, 1, 1)));
    write_pack("p", &forms->model, 1);
    expect_exit(golden("p", "ple-conv", "--length", "2", "-o", WANT), 0);
    struct array y = read_array(WANT, "x");
    for (size_t i = 0; i < y.count; i++) {
        double sum = y.values[i] * weights[i % QWEN_CHANNELS];
        y.values[i] = sum / (1 + exp(-sum));
    }
    expect_close(read_array(WANT, "y"), y, 0, 1e-14);
    expect_count(read_array(WANT, "next_state").count, 0);
    expect_exit(golden("p", "ple-conv", "--check", WANT), 0);
}

TEST(bad_tokens_masks_and_states_are_refused)
{
    struct forms *forms = build_qwen(&tiny_ngrams);
    write_pack("p", &forms->model, 1);
    expect_refusal(golden("p", "ngram-ids", "--tokens", "7,64", "-o", WANT), 2, "bad-vectors",
                   "64 at element 1, and must be a token id");
    expect_refusal(golden("p", "ngram-ids", "--tokens", "7,-1", "-o", WANT), 2, "bad-vectors",
                   "from 0 to 63");
    expect_refusal(golden("p", "ngram-ids", "--tokens", "7,", "-o", WANT), 2, "usage", "commas");
    expect_refusal(golden("p", "ngram-ids", "--tokens", "7.5", "-o", WANT), 2, "usage", "commas");
    expect_refusal(golden("p", "ngram-ids", "--layer", "0", "-o", WANT), 3, "not-applicable",
                   "has one is layer 1");
    expect_refusal(golden("p", "compressor", "-o", WANT), 3, "not-applicable", "operation of deepseek_v4");
    const struct {
        const char *operation, *name;
        struct array array;
        const char *says;
    } rows[] = {
        {"ngram-ids", "history", {.shape = SHAPE(2), 2, (double[]){0, 0.5}}, "history is 0.5 at element 1"},
        {"ple-conv", "mask", {.shape = SHAPE(2), 2, (double[]){1, 2}}, "true or false"},
        {"ple-conv", "mask", new_array(SHAPE(3)), "[3], and must be [2]"},
        {"ple-conv", "state", new_array(SHAPE(QWEN_CHANNELS, 9)), "[10, 9], and must be [9, 10]"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        struct model model = {0};
        add_array(&model, "tokens", "I64", new_array(SHAPE(2)));
        add_array(&model, "x", "F32", new_array(SHAPE(2, QWEN_CHANNELS)));
        add_array(&model, rows[i].name, "F32", rows[i].array);
        write_safetensors(INPUT, &model);
        expect_refusal(golden("p", rows[i].operation, "--input", INPUT, "-o", WANT), 2, "bad-vectors",
                       rows[i].says);
    }
    expect(!exists(WANT));
    expect_exit(golden("p", "ngram-ids", "--tokens", "0,63", "--layer", "1", "-o", WANT), 0);

    for (size_t i = forms->model.count; i > 0; i--) {
        if (strstr(forms->model.tensors[i - 1].name, ".ple."))
            remove_tensor(&forms->model, forms->model.tensors[i - 1].name);
    }
    set_config(&forms->model, "ple_layer_ids", NULL);
    write_pack("p", &forms->model, 1);
    expect_refusal(golden("p", "ple-conv", "-o", MINE), 3, "not-applicable", "no layer with an n-gram table");
}

RUN(CASE(known_splitmix64), CASE(known_ids), CASE(known_contexts_and_refusals), CASE(known_shards),
    CASE(every_format_gives_the_published_ids_and_their_rows),
    CASE(carried_state_makes_pieces_equal_the_whole), CASE(the_known_impulse_response),
    CASE(a_mask_hides_a_positions_input_and_not_its_output), CASE(a_kernel_of_one_tap_has_no_state),
    CASE(bad_tokens_masks_and_states_are_refused))
