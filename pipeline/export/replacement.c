#include "pipeline/export/replacement.h"

#include <inttypes.h>

#include "base/hub/repository.h"
#include "formats/formats.h"
#include "formats/model/config_tree.h"
#include "formats/tokenizer/listing.h"
#include "formats/tokenizer/template_file.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/open_pack.h"

#define WHAT_IS_TAKEN \
    "--tokenizer takes a folder with a tokenizer's files under their usual names, one of those files, or a " \
    "model that has a tokenizer."

static bool is_default_template(const char *name)
{
    return pt_equal(name, PT_TEMPLATE_FILE) || pt_equal(name, "chat_template.json");
}

static bool is_named_template(const char *name)
{
    return pt_after_prefix(name, PT_TEMPLATE_FOLDER "/") && pt_is_side_name(name);
}

static bool is_vocabulary(const char *name)
{
    return !strchr(name, '/') && pt_companion_kind(name) == PT_COMPANION_VOCABULARY;
}

static bool is_tokenizer_file(const char *name)
{
    return is_named_template(name) ||
           (!strchr(name, '/') && (pt_is_of_tokenizer(pt_companion_kind(name)) ||
                                   pt_matches_any(name, PT_PATTERNS("tokeniz*.py"))));
}

static bool add_input(struct pt_replacement *replacement, const struct pt_file *file)
{
    return PT_PUSH(&replacement->inputs, replacement->pack.findings,
                   (struct pt_file){.fd = -1, .device = file->device, .inode = file->inode});
}

/* Closes the file. */
static bool take_file(struct pt_replacement *replacement, struct pt_file *file)
{
    bool ok = pt_overlay_file(&replacement->pack, file, &replacement->arena) && add_input(replacement, file);
    pt_file_close(file);
    return ok;
}

/* NOLINTNEXTLINE(misc-no-recursion): only into the folder of templates */
static bool take_folder(struct pt_replacement *replacement, const struct pt_folder *folder,
                        const char *prefix)
{
    struct pt_findings *findings = replacement->pack.findings;
    bool ok = true;
    for (size_t i = 0; ok && i < folder->entries.count; i++) {
        const struct pt_entry *entry = &folder->entries.items[i];
        const char *name = pt_arena_format(&replacement->arena, "%s%s", prefix, entry->name);
        struct pt_folder inner;
        struct pt_file file;
        if (!name)
            return false;
        if (entry->kind == PT_ENTRY_FOLDER && pt_equal(name, PT_TEMPLATE_FOLDER)) {
            ok = pt_folder_open_inner(&inner, folder, name, &replacement->arena) &&
                 take_folder(replacement, &inner, PT_TEMPLATE_FOLDER "/");
            pt_folder_close(&inner);
        } else if (entry->kind != PT_ENTRY_FOLDER && is_tokenizer_file(name)) {
            ok = pt_folder_open_file(folder, entry->name, &file, findings);
            file.name = name;
            ok = ok && take_file(replacement, &file);
        }
    }
    return ok;
}

static bool has_vocabulary(const struct pt_folder *folder)
{
    for (size_t i = 0; i < folder->entries.count; i++) {
        if (is_vocabulary(folder->entries.items[i].name))
            return true;
    }
    return false;
}

/* What its weights lack is of no account here. */
static bool open_donor(struct pt_replacement *replacement, const char *path)
{
    struct pt_findings *findings = replacement->pack.findings;
    struct pt_pack *donor = &replacement->donor;
    struct pt_findings own;
    pt_findings_init(&own, &(struct pt_policy){.purpose = PT_PURPOSE_LOOK});
    bool ok =
        pt_open_pack(donor, path, (struct pt_open_options){.no_family_rules = true, .no_origin = true}, &own);
    const struct pt_finding *error = pt_first_finding(&own, PT_SEVERITY_ERROR);
    if (error && pt_pass_on_machine_faults(&own, findings))
        pt_report_advised(findings, PT_BAD_EDIT, WHAT_IS_TAKEN, NULL, NULL,
                          "--tokenizer gives no tokenizer: %s", error->message);
    pt_findings_free(&own);
    donor->findings = donor->arena.findings = findings;
    for (size_t i = 0; ok && i < donor->map.files.count; i++)
        ok = add_input(replacement, &donor->map.files.items[i]);
    return ok;
}

static bool take_donor(struct pt_replacement *replacement, const char *path, bool is_dry)
{
    const struct pt_pack *donor = &replacement->donor;
    if (!open_donor(replacement, path))
        return false;
    replacement->is_in_donors_header = pt_has_config_in_header(donor);
    const struct pt_file *const *sides = pt_list_sides(donor, &replacement->arena);
    /* A digest covers the whole file, so a header that was fetched can be checked only with all of it. */
    bool ok = sides && (!replacement->is_in_donors_header || is_dry ||
                        pt_check_listed_digest(donor->map.files.items, donor->findings));
    for (struct pt_file file; ok && !replacement->is_in_donors_header && *sides; sides++)
        ok = !is_tokenizer_file((*sides)->name) ||
             (pt_open_side(donor, (*sides)->name, &file) && take_file(replacement, &file));
    return ok;
}

/* A file that loaders look for stands for its folder. Any other is a pack's, or a mistake. */
static bool take_tokenizer(struct pt_replacement *replacement, const char *given, bool is_dry)
{
    static const char *const usual_names[] = {"tokenizer.json",
                                              "tokenizer_config.json",
                                              "tokenizer.model",
                                              "special_tokens_map.json",
                                              "added_tokens.json",
                                              "vocab.json",
                                              "vocab.txt",
                                              "merges.txt",
                                              "tekken.json",
                                              "tiktoken.model",
                                              "spiece.model",
                                              "sentencepiece.bpe.model",
                                              NULL};
    const char *path = pt_resolve_path(given, &replacement->arena);
    if (!path)
        return false;
    struct pt_folder folder;
    bool ok = pt_folder_open(&folder, path, &replacement->arena);
    if (ok && (!folder.named || pt_is_one_of(folder.named, usual_names)) && has_vocabulary(&folder))
        ok = take_folder(replacement, &folder, "");
    else if (ok)
        ok = take_donor(replacement, path, is_dry);
    pt_folder_close(&folder);
    return ok;
}

static bool hide_files(struct pt_replacement *replacement, bool (*is_replaced)(const char *name),
                       const struct pt_reason *reason)
{
    const struct pt_file *const *sides = pt_list_sides(&replacement->pack, &replacement->arena);
    bool ok = sides != NULL;
    for (; ok && *sides; sides++)
        ok = !is_replaced((*sides)->name) ||
             pt_hide_side(&replacement->pack, (*sides)->name, reason, &replacement->arena);
    return ok;
}

/* Gives `pack` the tokenizer of the holder's header as files. A checkpoint's defaults of generation stay. */
static bool unfold_header(struct pt_pack *pack, const struct pt_pack *holder, struct pt_arena *arena)
{
    pt_made_files files = {0};
    bool ok = holder->source_reader->make_tokenizer_files(holder, &files);
    for (size_t i = 0; i < files.count; i++) {
        struct pt_made_file *file = &files.items[i];
        if (ok && (pt_has_config_in_header(pack) || !pt_has_side(pack, file->name)))
            ok = pt_overlay_side(pack, file->name, file->bytes.data, file->bytes.size, arena);
        pt_text_free(&file->bytes);
    }
    free(files.items);
    return ok;
}

static bool has_file(struct pt_replacement *replacement, bool (*is_wanted)(const char *name))
{
    const struct pt_file *const *sides = pt_list_sides(&replacement->pack, &replacement->arena);
    while (sides && *sides && !is_wanted((*sides)->name))
        sides++;
    return sides && *sides;
}

static bool has_template(const struct pt_pack *pack)
{
    struct pt_config header = {0};
    bool has = pt_has_side(pack, PT_TEMPLATE_FILE) || pt_has_side(pack, "chat_template.json") ||
               (pt_has_config_in_header(pack) && pt_load_config(pack, &header) &&
                pt_config_find(&header, "tokenizer.chat_template"));
    pt_config_free(&header);
    cJSON *config = has ? NULL : pt_peek_at_side(pack, PT_TOKENIZER_CONFIG);
    has |= pt_config_value(config, "chat_template") != NULL;
    cJSON_Delete(config);
    return has;
}

static bool names_special_tokens(const struct pt_pack *pack)
{
    return pt_has_config_in_header(pack) || pt_has_side(pack, PT_TOKENIZER_CONFIG) ||
           pt_has_side(pack, "special_tokens_map.json") || pt_has_side(pack, "tekken.json") ||
           pt_has_side(pack, "tokenizer.model");
}

/* Findings go to the arena's. */
static bool list_tokens(struct pt_token_listing *listing, const struct pt_pack *pack, struct pt_arena *arena)
{
    struct pt_pack view = *pack;
    view.findings = arena->findings;
    bool has_files = !pt_has_config_in_header(pack) || unfold_header(&view, &view, arena);
    return pt_list_tokens(listing, &view, 0) && has_files;
}

/* Only the user knows which of the two tokenizers the weights were trained with. */
static void note_other_tokens(const struct pt_pack *before, const struct pt_pack *after)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_arena arena = {.findings = &quiet};
    struct pt_token_listing old;
    struct pt_token_listing new;
    bool has_both = list_tokens(&old, before, &arena);
    has_both &= list_tokens(&new, after, &arena);
    const struct pt_token *were = old.reading.vocabulary.tokens;
    const struct pt_token *are = new.reading.vocabulary.tokens;
    uint64_t count = 0;
    uint64_t first = 0;
    for (uint64_t id = has_both ? PT_MIN(old.count, new.count) : 0; id-- > 0;) {
        if (were[id].type == PT_TOKEN_NORMAL && are[id].text && !pt_equal(were[id].text, are[id].text) &&
            !pt_after_prefix(were[id].text, "[PAD")) {
            first = id;
            count++;
        }
    }
    if (count)
        pt_report(before->findings, PT_EDITED, NULL, NULL,
                  "the new tokenizer gives %" PRIu64
                  " id%s another text, such as \"%.60s\" for \"%.60s\"; the "
                  "model works only if it was trained so",
                  count, pt_plural(count), are[first].text, were[first].text);
    uint64_t lost = new.count;
    while (
        has_both && lost < old.count &&
        (!were[lost].text || were[lost].type == PT_TOKEN_UNUSED || pt_after_prefix(were[lost].text, "[PAD")))
        lost++;
    if (has_both && lost < old.count)
        pt_report(before->findings, PT_EDITED, NULL, NULL,
                  "the new tokenizer ends before the old one's token %" PRIu64 ", \"%.60s\"", lost,
                  were[lost].text);
    pt_token_listing_free(&old);
    pt_token_listing_free(&new);
    pt_arena_free(&arena);
    pt_pass_on_machine_faults(&quiet, before->findings);
    pt_findings_free(&quiet);
}

/* From the files of `before`, and from its tokenizer's config. */
static bool keep_templates(struct pt_replacement *replacement, struct pt_pack before)
{
    struct pt_pack *pack = &replacement->pack;
    struct pt_arena *arena = &replacement->arena;
    if (pt_has_config_in_header(&before) && !unfold_header(&before, &before, arena))
        return false;
    const struct pt_file *const *sides = pt_list_sides(&before, arena);
    bool ok = sides != NULL;
    for (struct pt_file file; ok && *sides; sides++)
        ok = !(is_default_template((*sides)->name) || is_named_template((*sides)->name)) ||
             (pt_open_side(&before, (*sides)->name, &file) && pt_hide_side(pack, file.name, NULL, arena) &&
              take_file(replacement, &file));
    cJSON *old = pt_peek_at_side(&before, PT_TOKENIZER_CONFIG);
    const cJSON *member = pt_config_value(old, "chat_template");
    cJSON *config = !member ? NULL
                    : pt_has_side(pack, PT_TOKENIZER_CONFIG)
                        ? pt_parse_side(pack, PT_TOKENIZER_CONFIG, PT_BAD_SIDE_FILE)
                        : cJSON_CreateObject();
    if (ok && member)
        ok = pt_findings_ok(pack->findings) &&
             pt_config_set(pack->findings, config, "chat_template", cJSON_Duplicate(member, true)) &&
             pt_overlay_config(pack, PT_TOKENIZER_CONFIG, config, arena);
    cJSON_Delete(config);
    cJSON_Delete(old);
    return ok;
}

/* A header's stops belong to the weights, as a checkpoint's do. The old tokenizer may be replaced because it
 * has no form as files, so that is no fault. */
static void keep_stops(struct pt_replacement *replacement)
{
    struct pt_findings quiet = PT_FINDINGS_INIT;
    struct pt_pack view = replacement->pack;
    view.findings = &quiet;
    if (unfold_header(&view, &view, &replacement->arena))
        replacement->pack.overlay = view.overlay;
    pt_pass_on_machine_faults(&quiet, replacement->pack.findings);
    pt_findings_free(&quiet);
}

static bool replace_tokenizer(struct pt_replacement *replacement, const struct pt_export_options *options)
{
    static const struct pt_reason reason = {"of the tokenizer that was replaced", NULL};
    struct pt_pack *pack = &replacement->pack;
    const struct pt_pack before = *pack;
    bool writes_files = options->writer->format->config_place != PT_CONFIG_IN_HEADER;
    if (writes_files && pt_has_config_in_header(pack))
        keep_stops(replacement);
    if (!hide_files(replacement, is_tokenizer_file, &reason) ||
        !take_tokenizer(replacement, options->tokenizer, pt_is_dry(options)))
        return false;
    if (replacement->is_in_donors_header && writes_files) {
        replacement->is_in_donors_header = false;
        if (!unfold_header(pack, &replacement->donor, &replacement->arena))
            return false;
    }
    if (!replacement->is_in_donors_header && !has_file(replacement, is_vocabulary))
        return pack->findings->status != PT_STATUS_ERROR &&
               pt_fail_advised(pack->findings, PT_BAD_EDIT, WHAT_IS_TAKEN, options->tokenizer, NULL,
                               "has no tokenizer that the output can take");
    /* Only the overlay counts, and not the header that it replaces. */
    struct pt_pack files = *pack;
    files.source_reader = pt_format_named(NULL);
    const struct pt_pack *after = replacement->is_in_donors_header ? &replacement->donor : &files;
    note_other_tokens(&before, after);
    if (!replacement->is_in_donors_header && names_special_tokens(&before) && !names_special_tokens(after))
        pt_report_advised(pack->findings, PT_DROPPED_FILE, "Put that file beside the new vocabulary.", NULL,
                          NULL,
                          "the new tokenizer has no " PT_TOKENIZER_CONFIG
                          ", so nothing says which of its tokens ends a text");
    if (options->chat_template || !has_template(&before) || has_template(after))
        return true;
    if (options->keeps_template) {
        pt_report(pack->findings, PT_ASSUMED_SETTING, NULL, NULL,
                  "the adapter has no chat template, so the base's stays; --chat-template gives another");
        return keep_templates(replacement, before);
    }
    pt_report(
        pack->findings, PT_LEFT_OUT, NULL, NULL,
        "the new tokenizer has no chat template, so the output has none; give one with --chat-template");
    return true;
}

/* `templates` is a list of {"name", "template"}, or an object of texts. */
static bool set_default(struct pt_replacement *replacement, cJSON *templates)
{
    struct pt_findings *findings = replacement->pack.findings;
    if (cJSON_IsObject(templates))
        return pt_config_set(findings, templates, "default", cJSON_CreateString(replacement->template));
    cJSON *entry = templates->child;
    while (entry && !pt_json_says(entry, "name", "default"))
        entry = entry->next;
    entry = entry ? entry : pt_config_set(findings, templates, NULL, cJSON_CreateObject());
    return pt_config_set(findings, entry, "name", cJSON_CreateString("default")) &&
           pt_config_set(findings, entry, "template", cJSON_CreateString(replacement->template));
}

/* Older loaders know only this place, so the old template may not stay there. */
static bool replace_member(struct pt_replacement *replacement, const char *name, bool *has_named)
{
    struct pt_pack *pack = &replacement->pack;
    cJSON *config = pt_peek_at_side(pack, name);
    cJSON *member = cJSON_GetObjectItemCaseSensitive(config, "chat_template");
    bool ok = true;
    *has_named = member && member->child;
    if (member) {
        ok = *has_named ? set_default(replacement, member)
                        : pt_config_set(pack->findings, config, "chat_template",
                                        cJSON_CreateString(replacement->template)) != NULL;
        ok = ok && pt_overlay_config(pack, name, config, &replacement->arena);
    }
    cJSON_Delete(config);
    return ok;
}

/* Templates with other names stay. A file would hide those that a config lists. */
static bool replace_template(struct pt_replacement *replacement, const struct pt_export_options *options)
{
    static const struct pt_reason reason = {"the chat template that was replaced", NULL};
    struct pt_pack *pack = &replacement->pack;
    struct pt_file file;
    if (!pt_open_named_file(&file, options->chat_template, pack->findings))
        return false;
    const char *text = replacement->template = pt_read_template_file(&file, &replacement->arena);
    pt_file_close(&file);
    bool has_folder = has_file(replacement, is_named_template);
    bool has_files = has_folder || pt_has_side(pack, PT_TEMPLATE_FILE);
    bool has_list = false;
    bool ok = text && add_input(replacement, &file) &&
              hide_files(replacement, is_default_template, &reason) &&
              replace_member(replacement, "processor_config.json", &has_list) &&
              replace_member(replacement, PT_TOKENIZER_CONFIG, &has_list) &&
              ((has_list && !has_files) ||
               pt_overlay_side(pack, PT_TEMPLATE_FILE, text, strlen(text), &replacement->arena));
    if (ok && (has_files ? has_folder : has_list))
        pt_note_named_templates(pack->findings);
    return ok;
}

bool pt_replace_sides(struct pt_replacement **replacement, const struct pt_pack *pack,
                      const struct pt_export_options *options)
{
    static const struct pt_reason unused = {"of a tokenizer that the output does not take from it", NULL};
    bool has_tokenizer = options->tokenizer && !options->no_tokenizer;
    *replacement = NULL;
    bool must_unfold = options->writer->reads_tokenizer && pt_has_config_in_header(pack);
    if (!has_tokenizer && !options->chat_template && !options->edit_count && !must_unfold)
        return true;
    struct pt_replacement *made = *replacement = pt_alloc(pack->findings, 1, sizeof *made);
    if (!made)
        return false;
    *made = (struct pt_replacement){*pack, .arena.findings = pack->findings, .has_tokenizer = has_tokenizer};
    pt_pack_init(&made->donor, pack->findings);
    bool ok = true;
    if (has_tokenizer)
        ok = replace_tokenizer(made, options);
    else if (pt_has_config_in_header(pack) && options->writer->format->config_place != PT_CONFIG_IN_HEADER)
        ok = hide_files(made, is_tokenizer_file, &unused) && unfold_header(&made->pack, pack, &made->arena);
    return (!options->chat_template || replace_template(made, options)) && ok;
}
