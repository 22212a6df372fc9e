#include "geometry/description/catalogue.h"

#include <fcntl.h>

#include "base/text_file.h"
#include "geometry/model.h"

static bool has_word(const char *words, const char *word)
{
    size_t size = word ? strlen(word) : 0;
    for (const char *at = words; size > 0 && !strchr(word, ' ') && (at = strstr(at, word)); at++) {
        if (at[-1] == ' ' && at[size] == ' ')
            return true;
    }
    return false;
}

static const struct pt_family *compile_built_in(const struct pt_built_in *built_in, struct pt_arena *arena)
{
    struct pt_description file = {built_in->name, built_in->text, NULL};
    struct pt_family *family = (struct pt_family *)pt_compile_family(&file, arena);
    if (family)
        family->is_supplied = false;
    return family;
}

const struct pt_family *pt_built_in_family(const char *name, struct pt_arena *arena)
{
    for (const struct pt_built_in *each = pt_built_ins; each->name; each++) {
        if (*each->model_types && pt_equal(each->name, name))
            return compile_built_in(each, arena);
    }
    return NULL;
}

const struct pt_family *pt_family_with(enum pt_tensor_role role, struct pt_arena *arena)
{
    for (const struct pt_built_in *each = pt_built_ins; each->name; each++) {
        const struct pt_family *family = *each->model_types ? compile_built_in(each, arena) : NULL;
        if (pt_family_group(family, role))
            return family;
    }
    return NULL;
}

static bool serves(const struct pt_family *family, const char *model_type, const char *inner_type)
{
    return family &&
           (pt_lists_word(family->model_types, model_type) ||
            (pt_lists_word(family->wrappers, model_type) && pt_lists_word(family->model_types, inner_type)));
}

void pt_choose_family(struct pt_pack *pack, const char *model_type, const char *inner_type)
{
    pack->rules = serves(pack->supplied, model_type, inner_type) ? pack->supplied : NULL;
    /* A wrapper comes first, as its type may also be that of a family. */
    const char *const sought[] = {inner_type, model_type};
    for (size_t i = 0; i < PT_COUNT(sought); i++) {
        for (const struct pt_built_in *each = pt_built_ins; !pack->rules && each->name; each++) {
            const struct pt_family *family =
                has_word(each->model_types, sought[i]) ? compile_built_in(each, &pack->arena) : NULL;
            pack->rules = serves(family, model_type, inner_type) ? family : NULL;
        }
    }
}

enum claim { NEVER, BY_DEFAULT, BY_FORMULA };

static enum claim claim_of(struct pt_pack *pack, const struct pt_family *family,
                           const struct pt_config *metadata)
{
    if (!family || !pt_lists_word(family->architectures, pt_config_text(metadata, "general.architecture")))
        return NEVER;
    if (!family->read_when)
        return BY_DEFAULT;
    struct pt_model model;
    if (!pt_model_begin(&model, pack, family, metadata))
        return NEVER;
    model.memory->is_quiet = true;
    bool holds = pt_is_true(pt_model_evaluate(&model, family->read_when));
    pt_model_free(&model);
    return holds ? BY_FORMULA : NEVER;
}

void pt_choose_gguf_family(struct pt_pack *pack, const struct pt_config *metadata)
{
    const char *architecture = pt_config_text(metadata, "general.architecture");
    enum claim best = claim_of(pack, pack->supplied, metadata) == NEVER ? NEVER : BY_FORMULA;
    pack->rules = best == NEVER ? NULL : pack->supplied;
    for (const struct pt_built_in *each = pt_built_ins; best != BY_FORMULA && each->name; each++) {
        const struct pt_family *family =
            has_word(each->architectures, architecture) ? compile_built_in(each, &pack->arena) : NULL;
        enum claim claim = claim_of(pack, family, metadata);
        pack->rules = claim > best ? family : pack->rules;
        best = PT_MAX(claim, best);
    }
}

const struct pt_description *pt_read_description(const char *path, struct pt_arena *arena)
{
    struct pt_findings *findings = arena->findings;
    struct pt_file file;
    if (!pt_file_open(&file, AT_FDCWD, path, findings))
        return NULL;
    struct pt_text text = {.findings = findings};
    struct pt_description description = {pt_last_name(path), NULL, NULL};
    if (file.size > PT_MAX_DESCRIPTION_BYTES)
        pt_report(findings, PT_BAD_DESCRIPTION, path, NULL, "has more than %d bytes, which is the limit",
                  PT_MAX_DESCRIPTION_BYTES);
    else if (pt_text_load(&text, &file, PT_BAD_DESCRIPTION) &&
             (strlen(pt_text_string(&text)) == text.size ||
              pt_fail(findings, PT_BAD_DESCRIPTION, path, NULL, "holds a NUL byte, so it is not text")))
        description.text = pt_arena_string(arena, pt_text_string(&text));
    pt_text_free(&text);
    pt_file_close(&file);
    return description.text && pt_compile_family(&description, arena)
               ? pt_arena_copy(arena, &description, 1, sizeof description)
               : NULL;
}
