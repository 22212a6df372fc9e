#include "geometry/description/catalogue.h"

#include <fcntl.h>

#include "base/text_file.h"
#include "geometry/description/compiler.h"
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
    const char *name = PT_ROLE_NAMES;
    for (enum pt_tensor_role earlier = PT_FOR_NOTHING; earlier < role; earlier++)
        name = strchr(name, ' ') + 1;
    for (const struct pt_built_in *each = pt_built_ins; each->name; each++) {
        bool names_it =
            *each->model_types && memmem(each->text, strlen(each->text), name, strcspn(name, " "));
        const struct pt_family *family = names_it ? compile_built_in(each, arena) : NULL;
        if (pt_family_group(family, role))
            return family;
    }
    return NULL;
}

enum claim { NEVER, BY_DEFAULT, BY_FORMULA };

/* A pack that looks for its family. One that is not GGUF has types. */
struct seeker {
    struct pt_pack *pack;
    const struct pt_config *config;
    const char *architecture, *model_type, *inner_type;
};

static enum claim claim_of(const struct seeker *seeker, const struct pt_family *family)
{
    if (!family || pt_is_projector(family) != seeker->pack->as_projector)
        return NEVER;
    bool wraps = pt_lists_word(family->wrappers, seeker->model_type) &&
                 pt_lists_word(family->model_types, seeker->inner_type);
    if (!wraps && !pt_lists_word(family->model_types, seeker->model_type) &&
        !pt_lists_word(family->architectures, seeker->architecture))
        return NEVER;
    const char *formula = seeker->architecture ? family->read_when : family->serves_when;
    if (!formula)
        return wraps ? BY_FORMULA : BY_DEFAULT;
    struct pt_model model;
    if (!pt_model_begin(&model, seeker->pack, family, seeker->config))
        return NEVER;
    model.memory->is_quiet = !family->is_supplied;
    bool holds = pt_is_true(pt_model_evaluate(&model, formula));
    model.memory->is_quiet = true;
    if (!holds && !seeker->architecture) {
        struct pt_text text = {.findings = seeker->pack->findings};
        struct pt_scope scope = pt_model_scope(&model);
        pt_text_format(&text, " unless %s (here ", formula);
        pt_spell_formula(&scope, formula, true, &text);
        seeker->pack->unserved = pt_arena_format(&seeker->pack->arena, "%s)", pt_text_string(&text));
        pt_text_free(&text);
    }
    pt_model_free(&model);
    return holds ? BY_FORMULA : NEVER;
}

static void choose(const struct seeker *seeker)
{
    struct pt_pack *pack = seeker->pack;
    pack->rules = pack->supplied;
    while (pack->rules && claim_of(seeker, pack->rules) == NEVER)
        pack->rules = pack->rules->next;
    enum claim best = pack->rules ? BY_FORMULA : NEVER;
    for (const struct pt_built_in *each = pt_built_ins; best != BY_FORMULA && each->name; each++) {
        const char *types = pack->as_projector ? each->projects : each->model_types;
        bool may_serve = has_word(pack->as_projector ? types : each->architectures, seeker->architecture) ||
                         has_word(types, seeker->model_type) || has_word(types, seeker->inner_type);
        const struct pt_family *family = may_serve ? compile_built_in(each, &pack->arena) : NULL;
        enum claim claim = claim_of(seeker, family);
        pack->rules = claim > best ? family : pack->rules;
        best = PT_MAX(claim, best);
    }
    pack->unserved = pack->rules ? NULL : pack->unserved;
}

void pt_choose_family(struct pt_pack *pack, const char *model_type, const struct pt_config *config)
{
    static const struct pt_config none;
    config = config ? config : &none;
    choose(
        &(struct seeker){pack, config, NULL, model_type, pt_config_text(config, "text_config.model_type")});
}

void pt_choose_gguf_family(struct pt_pack *pack, const struct pt_config *metadata)
{
    choose(
        &(struct seeker){pack, metadata, .architecture = pt_config_text(metadata, "general.architecture")});
}

bool pt_supply_families(struct pt_pack *pack, const struct pt_description *files)
{
    for (const struct pt_family **end = &pack->supplied; files; files = files->next) {
        struct pt_description *alone = pt_arena_copy(
            &pack->arena, &(struct pt_description){files->name, files->text, NULL}, 1, sizeof *alone);
        struct pt_family *family = alone ? (struct pt_family *)pt_compile_family(alone, &pack->arena) : NULL;
        if (!family)
            return false;
        *end = family;
        end = &family->next;
    }
    return true;
}

struct pt_description *pt_read_description(const char *path, struct pt_arena *arena)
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
