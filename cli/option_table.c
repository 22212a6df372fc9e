/* Every option, and how its value is read. */
#include "cli/option_table.h"

#include <ctype.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <strings.h>

#include "base/text.h"
#include "formats/formats.h"
#include "formats/rows/jobs.h"

/* Reports spell formats, types and devices in capitals, so any case is taken. */
static bool is_word(const char *value, const char *word)
{
    return strcasecmp(value, word) == 0;
}

static bool read_threads(struct pt_options *options, const char *value)
{
    uint64_t threads = 0;
    bool ok = pt_parse_count(value, 1, UINT64_MAX, &threads);
    options->threads = (unsigned)PT_MIN(threads, (uint64_t)PT_MAX_THREADS);
    return ok;
}

static bool read_verify(struct pt_options *options, const char *value)
{
    options->verify_full = is_word(value, "full");
    options->verify_sample = is_word(value, "sample");
    return options->verify_full || options->verify_sample;
}

static bool read_reference(struct pt_options *options, const char *value)
{
    options->reference = is_word(value, "cuda")  ? PT_CHOOSE_CUDA
                         : is_word(value, "cpu") ? PT_CHOOSE_CPU
                                                 : PT_CHOOSE_AUTO;
    return options->reference != PT_CHOOSE_AUTO || is_word(value, "auto");
}

static bool read_to(struct pt_options *options, const char *value)
{
    options->to = pt_writer_named(value);
    return options->to != NULL;
}

static bool read_pooling(struct pt_options *options, const char *value)
{
    static const char *const names[] = {[PT_POOLING_MEAN] = "mean",
                                        [PT_POOLING_FIRST] = "cls",
                                        [PT_POOLING_LAST] = "last",
                                        [PT_POOLING_RANK] = "rank"};
    options->pooling = PT_POOLING_RANK;
    while (options->pooling != PT_POOLING_NONE && !is_word(value, names[options->pooling]))
        options->pooling--;
    return options->pooling != PT_POOLING_NONE;
}

static bool add_type(struct pt_options *options, const char *name, size_t length)
{
    struct pt_chosen_type type = {0};
    if (length >= sizeof type.spelling)
        return false;
    type.recipe = pt_recipe_named(memcpy(type.spelling, name, length));
    size_t index = 0;
    while (index < options->type_count && options->types[index].recipe != type.recipe)
        index++;
    if (index == options->type_count && index < PT_MAX_TYPES)
        options->types[options->type_count++] = type;
    return type.recipe || is_word(type.spelling, "auto");
}

static bool read_type(struct pt_options *options, const char *value)
{
    static const char separators[] = ", ";
    bool any = false;
    for (size_t length = 0; *(value += strspn(value, separators)); value += length, any = true) {
        length = strcspn(value, separators);
        if (!add_type(options, value, length))
            return false;
    }
    return any;
}

static bool read_override(struct pt_options *options, const char *value)
{
    return options->override_count < PT_MAX_OVERRIDES &&
           pt_parse_override(&options->overrides[options->override_count++], value);
}

static bool add_edit(struct pt_options *options, const char *value)
{
    bool has_room = options->edit_count < PT_MAX_EDITS;
    if (has_room)
        options->edits[options->edit_count++] = value;
    return has_room;
}

static bool read_set(struct pt_options *options, const char *value)
{
    return *value != '=' && strchr(value, '=') && add_edit(options, value);
}

static bool read_unset(struct pt_options *options, const char *value)
{
    return !strchr(value, '=') && add_edit(options, value);
}

/* K, M, G and T are powers of 1000, as llama-gguf-split and huggingface_hub count them; KiB and so on are
 * powers of 1024. Gives 0 for any other text. */
static uint64_t parse_size(const char *value)
{
    static const char units[] = "KMGT";
    char *rest = NULL;
    double size = strtod(value, &rest);
    if (value + strspn(value, "0123456789.") != rest)
        return 0;
    rest += *rest == ' ';
    const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
    if (!unit || (rest[1] && !is_word(rest + 1, "B") && !is_word(rest + 1, "iB")))
        return 0;
    size = round(size * pow(is_word(rest + 1, "iB") ? 1024 : 1000, (double)(unit - units + 1)));
    return size < 0x1p53 ? (uint64_t)size : 0;
}

static bool read_split_size(struct pt_options *options, const char *value)
{
    options->split_size = parse_size(value);
    return options->split_size > 0;
}

/* A size with its unit, or a number of bytes. A small number has lost its unit. */
static bool read_bytes(const char *value, uint64_t *bytes)
{
    *bytes = parse_size(value);
    return *bytes > 0 || pt_parse_count(value, 1000, UINT64_C(1) << 53, bytes);
}

static bool read_size(struct pt_options *options, const char *value)
{
    return read_bytes(value, &options->size);
}

static bool read_fit(struct pt_options *options, const char *value)
{
    return read_bytes(value, &options->fit);
}

/* Contexts are named in powers of 1024: 32k is 32,768 tokens. */
static bool read_context(struct pt_options *options, const char *value)
{
    uint64_t count = 0;
    const char *unit = pt_parse_digits(value, &count);
    uint64_t each = !unit ? 0 : !*unit ? 1 : is_word(unit, "k") ? 1 << 10 : is_word(unit, "M") ? 1 << 20 : 0;
    options->context.given = each > 0 && count > 0 && count <= UINT32_MAX / each;
    options->context.value = count * each;
    return options->context.given;
}

static bool read_bits(struct pt_options *options, const char *value)
{
    char *rest = NULL;
    options->bits = strtod(value, &rest);
    return *rest == '\0' && options->bits >= 1 && options->bits <= 32;
}

static bool read_tolerance(struct pt_options *options, const char *value)
{
    char *rest = NULL;
    options->tolerance = strtod(value, &rest);
    options->tolerance_given = true;
    return *rest == '\0' && isfinite(options->tolerance) && options->tolerance >= 0;
}

static bool read_shard(struct pt_options *options, const char *value)
{
    uint64_t shard = 0;
    uint64_t count = 0;
    const char *rest = pt_parse_digits(value, &shard);
    if (!rest || *rest != '/' || shard < 1 || !pt_parse_count(rest + 1, shard, PT_MAX_BATCH_SHARDS, &count))
        return false;
    options->shard = (unsigned)shard;
    options->shard_count = (unsigned)count;
    return true;
}

static bool read_cpu(struct pt_options *options, const char *value)
{
    options->cpu = pt_cpu_best_level();
    for (enum pt_cpu_level level = 0; level < PT_CPU_LEVEL_COUNT; level++) {
        if (is_word(value, pt_cpu_level_name(level))) {
            options->cpu = level;
            return true;
        }
    }
    return is_word(value, "auto");
}

static bool read_allow(struct pt_options *options, const char *value)
{
    static const char separators[] = ", ";
    bool any = false;
    for (size_t length = 0; *(value += strspn(value, separators)); value += length, any = true) {
        char name[32];
        enum pt_code code = 0;
        length = strcspn(value, separators);
        snprintf(name, sizeof name, "%.*s", (int)PT_MIN(length, sizeof name), value);
        if (!pt_code_from_name(name, &code) || !pt_code_can_be_allowed(code))
            return false;
        options->policy.allowed[code] = true;
    }
    return any;
}

/* A second one must not silently take the first one's place. */
static bool read_adapter(struct pt_options *options, const char *value)
{
    bool is_first = !options->adapter;
    options->adapter = value;
    return is_first;
}

static bool read_family(struct pt_options *options, const char *value)
{
    size_t count = 0;
    while (options->family_files[count])
        count++;
    options->family_files[count] = count < PT_MAX_FAMILY_FILES ? value : NULL;
    return count < PT_MAX_FAMILY_FILES;
}

/* clang-format off */
static const struct pt_value_kind
    threads_kind = {read_threads, .wanted = "a whole number from 1 up"},
    verify_kind = {.read = read_verify},
    reference_kind = {.read = read_reference},
    device_kind = {.wanted = "a whole number from 0 up", .most = INT32_MAX},
    context_kind = {read_context, .wanted = "a whole number from 1 to 4294967295, or one such as 32k or 1M"},
    fit_kind = {read_fit, .wanted = "a size such as 8G or 24GiB, or bytes from 1000 up"},
    to_kind = {.read = read_to},
    pooling_kind = {.read = read_pooling},
    type_kind = {read_type, "auto, f32, f16, bf16, q8_0 or a recipe such as q4_k_m",
                 .advice = "The recipes are q6_k, q5_k_m, q5_k_s, q5_1, q5_0, q4_k_m, q4_k_s, q4_1, q4_0, iq4_nl, iq4_xs, "
                           "q3_k_l, q3_k_m, q3_k_s, iq3_m, iq3_s, iq3_xs, iq3_xxs, q2_k and q2_k_s."},
    override_kind = {read_override, "one PATTERN=TYPE, such as attn_v=q6_k",
                     .advice = "PATTERN is an extended regular expression, so write .* for *. TYPE is f32, f16, bf16, q8_0, "
                               "q6_k, q5_k, q5_1, q5_0, q4_k, q4_1, q4_0, iq4_nl, iq4_xs, q3_k, iq3_s, iq3_xxs or q2_k. "
                               "Repeat the option for more, up to 256 times."},
    set_kind = {read_set, .wanted = "KEY=VALUE, up to 256 times"},
    unset_kind = {read_unset, .wanted = "a key with no value, up to 256 times"},
    size_kind = {read_size, .wanted = "a size such as 7G or 500M, or bytes from 1000 up"},
    bits_kind = {read_bits, .wanted = "a number from 1 to 32, such as 4.5"},
    split_size_kind = {read_split_size, .wanted = "a number with K, M, G or T after it"},
    tolerance_kind = {read_tolerance, .wanted = "a number from 0 up"},
    count_kind = {.wanted = "a whole number from 0 up", .most = UINT64_MAX},
    length_kind = {.wanted = "a whole number from 1 to 16777216", .least = 1, .most = PT_MAX_VECTOR_LENGTH},
    page_entries_kind = {.wanted = "a whole number from 1 to 65536", .least = 1, .most = PT_MAX_PAGE_ENTRIES},
    shard_kind = {read_shard, .wanted = "I/N, with I from 1 to N and N at most 10000"},
    allow_kind = {read_allow, "the codes of findings that can be overruled, such as zero-run",
                  .advice = "A report says which of its errors can be overruled. docs/findings.md lists them all."},
    adapter_kind = {read_adapter, "one adapter", .advice = "To merge several, export once for each."},
    family_kind = {read_family, .wanted = "a file, up to 16 times"},
    cpu_kind = {.read = read_cpu};

#define FIELD(name) offsetof(struct pt_options, name), NULL
#define COUNT(name, kind) offsetof(struct pt_options, name), kind

const struct pt_option pt_known_options[] = {
    {"--output", "-o", "PATH", PT_OPTIONS_OUTPUT, FIELD(output), "where to write"},
    {"--force", NULL, NULL, PT_OPTIONS_OUTPUT | PT_OPTIONS_REPAIR, FIELD(force), "replace what is there, once the new one is whole"},
    {"--tensors", NULL, NULL, PT_OPTIONS_LISTING, FIELD(tensors), "list every tensor"},
    {"--metadata", NULL, NULL, PT_OPTIONS_LISTING, FIELD(metadata), "show its keys, configs and chat templates"},
    {"--keep-all", NULL, NULL, PT_OPTIONS_FILES, FIELD(keep_all), "take every file of the folder into the pack"},
    {"--context", NULL, "N", PT_OPTIONS_LISTING, 0, &context_kind, "give the cache's size for this many tokens"},
    {"--fit", NULL, "SIZE", PT_OPTIONS_LISTING, 0, &fit_kind, "say whether it runs in this much memory"},
    {"--family", NULL, "FILE", PT_OPTIONS_RULES, 0, &family_kind, "a description of a model family; may be repeated"},
    {"--no-family-rules", NULL, NULL, PT_OPTIONS_RULES, FIELD(no_family_rules), "do not check shapes against the family's rules"},
    {"--allow", NULL, "CODE,...", PT_OPTIONS_RULES, 0, &allow_kind, "overrule the refusals that have these codes"},
    {"--to", NULL, "gguf|safetensors|q4nx", PT_OPTIONS_EXPORT, 0, &to_kind, "the format to write"},
    {"--type", NULL, "TYPE", PT_OPTIONS_EXPORT, 0, &type_kind, "auto (the default), f16, q8_0, q4_k_m and so on"},
    {"--tensor-type", NULL, "PATTERN=TYPE", PT_OPTIONS_EXPORT, 0, &override_kind, "these tensors' type; may be repeated"},
    {"--size", NULL, "SIZE", PT_OPTIONS_EXPORT, 0, &size_kind, "the best mix of types within this, such as 7G"},
    {"--bits", NULL, "N", PT_OPTIONS_EXPORT, 0, &bits_kind, "the same, within so many bits a weight"},
    {"--no-estimate", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(no_estimate), "do not estimate importance from the weights"},
    {"--exact", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(exact), "round no value: use F32, or refuse"},
    {"--dry-run", NULL, NULL, PT_OPTIONS_EXPORT | PT_OPTIONS_REPAIR, FIELD(dry_run), "show the plan, and write nothing"},
    {"--split-size", NULL, "SIZE", PT_OPTIONS_EXPORT, 0, &split_size_kind, "the largest file, such as 500M or 4G"},
    {"--pre", NULL, "NAME", PT_OPTIONS_EXPORT, FIELD(pre), "llama.cpp's name for the pre-tokenizer"},
    {"--no-tokenizer", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(no_tokenizer), "leave it out; the model then runs on token ids"},
    {"--pooling", NULL, "mean|cls|last|rank", PT_OPTIONS_EXPORT, 0, &pooling_kind, "make an embedder or a reranker of the model"},
    {"--tokenizer", NULL, "PATH", PT_OPTIONS_EXPORT, FIELD(tokenizer), "take the tokenizer of this folder or model"},
    {"--chat-template", NULL, "FILE", PT_OPTIONS_EXPORT, FIELD(chat_template), "take the chat template from this Jinja file"},
    {"--set", NULL, "KEY=VALUE", PT_OPTIONS_EXPORT, 0, &set_kind, "a key of GGUF or config.json; may be repeated"},
    {"--unset", NULL, "KEY", PT_OPTIONS_EXPORT, 0, &unset_kind, "remove such a key; may be repeated"},
    {"--adapter", NULL, "PACK", PT_OPTIONS_EXPORT, 0, &adapter_kind, "merge this LoRA adapter into the weights"},
    {"--like", NULL, "FOLDER", PT_OPTIONS_EXPORT, FIELD(like), "FastFlowLM's stock model, for --to q4nx"},
    {"--float32-chunks", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(float32_chunks), "q4nx with exact scales, for the 1bit engine"},
    {"--base", NULL, "PACK", PT_OPTIONS_EXPORT, FIELD(base), "the model that an adapter's GGUF file is for"},
    {"--mmproj", NULL, "FILE", PT_OPTIONS_EXPORT, FIELD(mmproj), "join this vision projector to a GGUF model"},
    {"--no-mmproj", NULL, NULL, PT_OPTIONS_EXPORT, FIELD(no_mmproj), "leave the vision projector out"},
    {"--imatrix", NULL, "FILE", PT_OPTIONS_EXPORT | PT_OPTIONS_DIFF, FIELD(imatrix), "weigh errors by this importance matrix"},
    {"--shard", NULL, "I/N", PT_OPTIONS_BATCH, 0, &shard_kind, "take share I of N, counted from 1"},
    {"--lock", NULL, "FILE", PT_OPTIONS_BATCH, FIELD(lock), "record each pack there, and fail if it changes"},
    {"--update-lock", NULL, NULL, PT_OPTIONS_BATCH, FIELD(update_lock), "accept changes, and record them"},
    {"--junit", NULL, "FILE", PT_OPTIONS_BATCH, FIELD(junit), "also write a JUnit XML report"},
    {"--markdown", NULL, "FILE", PT_OPTIONS_BATCH, FIELD(markdown), "also write a Markdown summary"},
    {"--check", NULL, "FILE", PT_OPTIONS_GOLDEN, FIELD(golden.check), "compare an engine's outputs with the answers"},
    {"--input", NULL, "FILE", PT_OPTIONS_GOLDEN, FIELD(golden.input), "take the inputs from a safetensors file"},
    {"--tensor", NULL, "NAME", PT_OPTIONS_GOLDEN, FIELD(golden.tensor), "linear: the weight, or its module"},
    {"--expert", NULL, "N", PT_OPTIONS_GOLDEN, COUNT(golden.expert, &count_kind), "linear: which matrix of a stack (default 0)"},
    {"--layer", NULL, "N", PT_OPTIONS_GOLDEN, COUNT(golden.layer, &count_kind), "which layer, counted from 0"},
    {"--indexer", NULL, NULL, PT_OPTIONS_GOLDEN, FIELD(golden.indexer), "compressor: the indexer's own"},
    {"--tokens", NULL, "ID,ID,...", PT_OPTIONS_GOLDEN, FIELD(golden.tokens), "ngram-ids: the tokens to hash"},
    {"--length", NULL, "N", PT_OPTIONS_GOLDEN, COUNT(golden.length, &length_kind), "how many positions"},
    {"--seed", NULL, "N", PT_OPTIONS_GOLDEN, COUNT(golden.seed, &count_kind), "of the inputs (default 0)"},
    {"--page-entries", NULL, "N", PT_OPTIONS_GOLDEN, COUNT(golden.page_entries, &page_entries_kind), "how many entries a cache page holds"},
    {"--precision", NULL, "f32|f16|bf16", PT_OPTIONS_GOLDEN, FIELD(golden.precision), "the engine's, which sets the tolerance"},
    {"--tolerance", NULL, "ERROR", PT_OPTIONS_DIFF | PT_OPTIONS_GOLDEN, 0, &tolerance_kind, "the relative error that still passes"},
    {"--verify", NULL, "sample|full", PT_OPTIONS_PROOF, 0, &verify_kind, "values to compare (default: full on a GPU)"},
    {"--no-origin", NULL, NULL, PT_OPTIONS_ORIGIN, FIELD(no_origin), "skip the SHA-256 that the download recorded"},
    {"--against", NULL, "hf://ORG/NAME", PT_OPTIONS_AGAINST, FIELD(against), "compare its files with this Hub repository's"},
    {"--reference", NULL, "auto|cpu|cuda", PT_OPTIONS_PROOF, 0, &reference_kind, "where the reference decoder runs"},
    {"--device", NULL, "N", PT_OPTIONS_PROOF, COUNT(device, &device_kind), "which GPU, counted from 0"},
    {"--select", NULL, "NAME", PT_OPTIONS_COMMON, FIELD(select), "choose a folder's pack by a part of its name"},
    {"--state-dict", NULL, "KEY", PT_OPTIONS_COMMON, FIELD(state_dict), "choose the dict of a training checkpoint"},
    {"--strict", NULL, NULL, PT_OPTIONS_COMMON, FIELD(policy.strict), "treat warnings as errors"},
    {"--json", NULL, NULL, PT_OPTIONS_COMMON, FIELD(json), "print one JSON object, on failure too"},
    {"--quiet", "-q", NULL, PT_OPTIONS_COMMON, FIELD(quiet), "print only errors and warnings"},
    {"--verbose", "-v", NULL, PT_OPTIONS_COMMON, FIELD(verbose), "add the witnesses, the proofs and the plan"},
    {"--threads", NULL, "N", PT_OPTIONS_COMMON, 0, &threads_kind, "how many to use (default: one for each core)"},
    {"--cpu", NULL, "LEVEL", PT_OPTIONS_COMMON, 0, &cpu_kind, "force the codecs' instruction set"},
    {"--help", "-h", NULL, PT_OPTIONS_COMMON, FIELD(help), "show help, with examples"},
    {"--version", NULL, NULL, PT_OPTIONS_COMMON, FIELD(version), "show the version and what this build can do"},
    {0},
};
/* clang-format on */
_Static_assert(PT_COUNT(pt_known_options) <= PT_MAX_OPTIONS, "the parser has no room for them");

bool pt_option_applies(const struct pt_option *option, unsigned groups)
{
    return option->groups == PT_OPTIONS_COMMON || (option->groups & groups);
}

struct pt_option_words pt_option_value(const struct pt_option *option)
{
    struct pt_option_words words;
    snprintf(words.text, sizeof words.text, "%s", option->value ? option->value : "");
    return option->kind == &cpu_kind ? pt_option_choices(option) : words;
}

static void add_choice(struct pt_option_words *words, const char *choice)
{
    size_t used = strlen(words->text);
    snprintf(words->text + used, sizeof words->text - used, "|%s", choice);
}

struct pt_option_words pt_option_choices(const struct pt_option *option)
{
    struct pt_option_words words;
    snprintf(words.text, sizeof words.text, "%s",
             option->kind == &cpu_kind || option->kind == &type_kind ? "auto"
             : option->value && strchr(option->value, '|')           ? option->value
                                                                     : "");
    for (enum pt_cpu_level level = 0; option->kind == &cpu_kind && level < PT_CPU_LEVEL_COUNT; level++)
        add_choice(&words, pt_cpu_level_name(level));
    for (const struct pt_recipe *recipe = pt_recipes; option->kind == &type_kind && recipe->name; recipe++)
        add_choice(&words, recipe->name);
    return words;
}
