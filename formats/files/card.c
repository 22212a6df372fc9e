#include "formats/files/card.h"

#include <ctype.h>
#include <stdio.h>

#define BLANKS " \t"

static const char *end_of_line(const char *at)
{
    return at + strcspn(at, "\n");
}

static const char *next_line(const char *at)
{
    at = end_of_line(at);
    return at + (*at == '\n');
}

static bool is_mark(const char *line)
{
    const char *rest = pt_after_prefix(line, "---");
    return rest && rest + strspn(rest, BLANKS) == end_of_line(rest);
}

static const char *cut_out(char *card, const char **fault, struct pt_arena *arena)
{
    pt_unify_line_ends(card);
    const char *start = card + strspn(card, BLANKS "\n");
    if (!is_mark(start))
        return NULL;
    const char *end = start = next_line(start);
    while (*end && !is_mark(end))
        end = next_line(end);
    *fault = !*end                                       ? "has no closing ---"
             : !pt_is_utf8(start, (size_t)(end - start)) ? "is not UTF-8 text"
                                                         : NULL;
    return *fault ? NULL : pt_arena_format(arena, "%.*s", (int)(end - start), start);
}

const char *pt_front_matter(const struct pt_pack *pack, const char **fault, struct pt_arena *arena)
{
    *fault = NULL;
    if (!pt_has_side(pack, PT_CARD_FILE))
        return NULL;
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack view = *pack;
    view.findings = &quiet;
    size_t size = 0;
    char *card = pt_load_side(&view, PT_CARD_FILE, &size);
    if (pt_pass_on_machine_faults(&quiet, pack->findings) &&
        (!card || strlen(card) < PT_MIN(size, (size_t)4)))
        *fault = "is not UTF-8 text";
    const char *text = card && !*fault ? cut_out(card, fault, arena) : NULL;
    free(card);
    pt_findings_free(&quiet);
    return text;
}

/* One key's value, up to `end`. Once `is_other` is set, nothing more is read. */
struct reader {
    const char *at, *end;
    struct pt_text scalar;
    bool is_other;
};

/* Over comments too. */
static void skip_space(struct reader *reader)
{
    while (reader->at < reader->end && strchr(BLANKS "\n#", *reader->at))
        reader->at = *reader->at == '#' ? end_of_line(reader->at) : reader->at + 1;
}

static bool take(struct reader *reader, const char *mark)
{
    skip_space(reader);
    const char *rest = reader->at < reader->end ? pt_after_prefix(reader->at, mark) : NULL;
    reader->at = rest ? rest : reader->at;
    return rest != NULL;
}

/* Where the quoted text that starts at `at` closes, or else the end of all text. */
static const char *closing_quote(const char *at)
{
    char quote = *at++;
    for (; *at && (*at != quote || (quote == '\'' && at[1] == quote)); at++)
        at += *at == quote || (quote == '"' && *at == '\\' && at[1]);
    return at;
}

static void read_quoted(struct reader *reader)
{
    char quote = *reader->at;
    const char *close = closing_quote(reader->at);
    reader->is_other |= !*close || memchr(reader->at, '\n', (size_t)(close - reader->at));
    for (const char *at = reader->at + 1; !reader->is_other && at < close; at++) {
        bool is_escape = *at == (quote == '"' ? '\\' : quote);
        at += is_escape;
        reader->is_other |= is_escape && !strchr("\"'\\/", *at);
        pt_text_append(&reader->scalar, at, 1);
    }
    reader->at = reader->is_other ? reader->end : close + 1;
}

static void read_plain(struct reader *reader, const char *stops)
{
    const char *start = reader->at;
    const char *at = start;
    reader->is_other |= strchr("[]{}&*!|>%@`,", *at) ||
                        (strchr("-?", *at) && (strchr(BLANKS, at[1]) || strchr(stops, at[1])));
    for (; !reader->is_other && !strchr(stops, *at) && !(*at == '#' && strchr(BLANKS, at[-1])); at++)
        reader->is_other |= *at == ':' && (strchr(BLANKS, at[1]) || strchr(stops, at[1]));
    reader->at = at;
    while (at > start && strchr(BLANKS, at[-1]))
        at--;
    pt_text_append(&reader->scalar, start, (size_t)(at - start));
}

static cJSON *read_scalar(struct reader *reader, const char *stops)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    pt_text_clear(&reader->scalar);
    skip_space(reader);
    bool is_quoted = reader->at < reader->end && strchr("\"'", *reader->at);
    if (is_quoted)
        read_quoted(reader);
    else if (reader->at < reader->end)
        read_plain(reader, stops);
    const char *text = pt_text_string(&reader->scalar);
    return !is_quoted && pt_is_one_of(text, nulls) ? cJSON_CreateNull() : cJSON_CreateString(text);
}

static void add_item(struct reader *reader, cJSON *list, const char *stops)
{
    cJSON *item = read_scalar(reader, stops);
    reader->is_other |= !cJSON_IsString(item);
    if (!cJSON_AddItemToArray(list, item)) {
        cJSON_Delete(item);
        reader->scalar.failed = true;
    }
}

static size_t column_of(const char *at)
{
    size_t column = 0;
    while (*--at != '\n')
        column++;
    return column;
}

static cJSON *read_value(struct reader *reader, const char *key)
{
    const char *second_line = next_line(reader->at);
    skip_space(reader);
    if (pt_equal(key, "model-index")) {
        reader->is_other = !take(reader, "- name: ");
        reader->end = reader->is_other ? reader->end : end_of_line(reader->at);
        return read_scalar(reader, "\n");
    }
    bool is_block =
        reader->at >= second_line && reader->at < reader->end && pt_after_prefix(reader->at, "- ");
    if (!is_block && !take(reader, "["))
        return read_scalar(reader, "\n");
    cJSON *list = cJSON_CreateArray();
    for (size_t column = is_block ? column_of(reader->at) : 0;
         is_block && !reader->is_other && take(reader, "- ");) {
        reader->is_other |= column_of(reader->at - 2) != column;
        add_item(reader, list, "\n");
    }
    for (bool may_go_on = true; !is_block && !reader->is_other && !take(reader, "]");) {
        reader->is_other |= !may_go_on;
        add_item(reader, list, "\n,[]{}");
        may_go_on = take(reader, ",");
    }
    return list;
}

/* The length of the key that starts the line, or 0. */
static size_t key_length(const char *line)
{
    size_t length = 0;
    while (isalnum((unsigned char)line[length]) || line[length] == '_' ||
           (length > 0 && line[length] && strchr("-.", line[length])))
        length++;
    const char *colon = line + length + strspn(line + length, BLANKS);
    return *colon == ':' && strchr(BLANKS "\n", colon[1]) ? length : 0;
}

/* A quoted text may go on in lines that look like keys. */
static const char *end_of_value(const char *at)
{
    at += strspn(at, BLANKS);
    at = next_line(*at == '"' || *at == '\'' ? closing_quote(at) : at);
    while (*at && (strchr(BLANKS "\n#-]", *at) || !memchr(at, ':', strcspn(at, "\n"))))
        at = next_line(at);
    return at;
}

cJSON *pt_parse_front_matter(const char *text, struct pt_findings *findings)
{
    cJSON *card = cJSON_CreateObject();
    struct reader reader = {.scalar.findings = findings};
    bool ok = card != NULL;
    for (const char *line = text; ok && *line;) {
        char key[64];
        size_t length = key_length(line);
        if (length == 0 || length >= sizeof key) {
            line = end_of_value(line);
            continue;
        }
        snprintf(key, sizeof key, "%.*s", (int)length, line);
        reader.at = strchr(line, ':') + 1;
        reader.end = line = end_of_value(reader.at);
        reader.is_other = false;
        cJSON *value = read_value(&reader, key);
        skip_space(&reader);
        if (value && (reader.is_other || reader.at < reader.end)) {
            cJSON_Delete(value);
            value = cJSON_CreateFalse();
        }
        ok = !reader.scalar.failed && cJSON_AddItemToObject(card, key, value);
        if (!ok)
            cJSON_Delete(value);
    }
    pt_text_free(&reader.scalar);
    if (ok)
        return card;
    pt_report_no_memory(findings);
    cJSON_Delete(card);
    return NULL;
}

static bool is_stock_word(const char *word)
{
    static const char *const words[] = {
        "",          "model",     "models", "checkpoint",  "checkpoints", "ckpt",
        "ckpts",     "final",     "last",   "latest",      "best",        "merged",
        "merge",     "fused",     "output", "outputs",     "out",         "result",
        "results",   "run",       "runs",   "step",        "steps",       "global",
        "epoch",     "iter",      "hf",     "huggingface", "export",      "exported",
        "save",      "saves",     "saved",  "weights",     "trainer",     "train",
        "training",  "trained",   "tuned",  "finetuned",   "finetune",    "fine",
        "sft",       "lora",      "qlora",  "adapter",     "adapters",    "full",
        "actor",     "converted", "tmp",    "temp",        "dir",         "snapshots",
        "main",      "of",        "index",  "json",        "bit",         "f",
        "fp",        "bf",        "v",      "safetensors", "pytorch",     "data",
        "artifacts", NULL};
    return pt_matches_any(word, words);
}

bool pt_is_stock_name(const char *name)
{
    enum { SHORTEST_HASH = 12 };
    size_t length = strlen(name);
    if (length >= SHORTEST_HASH && strspn(name, "0123456789abcdef-") == length)
        return true;
    for (size_t size = 0; *name; name += size + (name[size] != '\0')) {
        char word[16];
        size = strcspn(name, "0123456789-_. ");
        snprintf(word, sizeof word, "%.*s", (int)PT_MIN(size, sizeof word), name);
        if (!is_stock_word(word))
            return false;
    }
    return true;
}

bool pt_is_repository_id(const char *text)
{
    char parts[2][97] = {"", ""};
    int end = 0;
    sscanf(text, "%96[A-Za-z0-9._-]%n/%96[A-Za-z0-9._-]%n", parts[0], &end, parts[1], &end);
    return end > 0 && !text[end] && isalnum((unsigned char)*text) &&
           (!pt_is_stock_name(parts[0]) || pt_after_prefix(text, "huggingface/")) &&
           (!*parts[1] || !pt_is_stock_name(parts[1]));
}

bool pt_is_no_path(const char *text)
{
    return !strchr("/~", *text) && !pt_after_prefix(text, "./") && !pt_after_prefix(text, "../") &&
           !strstr(text, ":/") && !strchr(text, '\\');
}

bool pt_is_public_link(const char *text)
{
    return (pt_after_prefix(text, "https://") || pt_after_prefix(text, "http://")) && !strpbrk(text, "@? ");
}
