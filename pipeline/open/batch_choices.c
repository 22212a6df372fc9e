/* What a search for many packs takes of all that it found, and what it says of the rest. */
#include "formats/files/companions.h"
#include "formats/files/paths.h"
#include "pipeline/open/choice.h"

static bool has_config(const struct pt_folder *root, const struct pt_choice *choice, struct pt_arena *arena)
{
    return pt_look_in(root, choice->folder, "config.json", arena).kind == PT_ENTRY_FILE;
}

static const char *why_passed_over(const struct pt_choice *choice, bool is_stray)
{
    if (choice->rank == PT_RANK_UNFINISHED)
        return "is an unfinished download";
    if (is_stray)
        return PT_IS_STRAY "; name it to take it";
    return choice->is_older ? "is in an older snapshot, and is left out; name it to take it"
                            : "lies beside a model's own weights, and is left out; name it to take it";
}

bool pt_list_batch_choices(const struct pt_folder *folder, const char *path, bool with_outputs,
                           pt_choices *choices, pt_passed_over_list *passed, struct pt_arena *arena)
{
    bool ok = pt_search_for_many(folder, path, with_outputs, choices, passed, arena);
    for (size_t i = 0; ok && i < choices->count; i++) {
        struct pt_choice *choice = &choices->items[i];
        bool unfinished = choice->rank == PT_RANK_UNFINISHED;
        bool is_stray = choice->rank == PT_RANK_OTHER_PICKLE && choice->best && !choice->is_secondary;
        /* Without a config, nothing says that a file is a form of its neighbour. */
        bool may_be_a_model = with_outputs && !choice->offered && choice->rank >= PT_RANK_EXTRA &&
                              !choice->is_secondary && !has_config(folder, choice, arena);
        choice->offered |= (with_outputs && choice->rank == PT_RANK_CONTAINER) ||
                           (may_be_a_model && choice->rank == PT_RANK_PLAIN);
        if (choice->offered || choice->is_spare_archive || (choice->is_tagged && choice->is_secondary) ||
            (choice->rank < PT_RANK_PLAIN && !is_stray && !may_be_a_model &&
             (!unfinished || choice->is_secondary)))
            continue;
        const char *label = pt_arena_format(arena, "%s%s", choice->folder, choice->file);
        enum pt_code code = unfinished ? pt_judge_unfinished(folder, label, arena) : PT_LEFT_OUT;
        ok = pt_pass_over(passed, label, why_passed_over(choice, is_stray), code, arena->findings);
    }
    return ok;
}

/* The first model that has its folder to itself, or NULL. */
static const struct pt_choice *find_owner(const struct pt_folder *root, const pt_choices *choices,
                                          struct pt_arena *arena)
{
    for (size_t i = 0; i < choices->count; i++) {
        const struct pt_choice *choice = &choices->items[i];
        const struct pt_format *format = choice->format;
        if (choice->offered && format && format->config_place != PT_CONFIG_IN_HEADER &&
            !format->is_own_output && (format->claims || has_config(root, choice, arena)))
            return choice;
    }
    return NULL;
}

/* Whether it is a container or an archive in the folder of `model`, which may be NULL. */
static bool is_copy_beside(const struct pt_choice *choice, const struct pt_choice *model)
{
    return model && (choice->is_archive || choice->rank == PT_RANK_CONTAINER) &&
           pt_equal(choice->folder, model->folder);
}

bool pt_holds_more(const struct pt_folder *folder, const char *path, bool has_one, struct pt_arena *arena)
{
    if (pt_folder_look(folder, PT_ADAPTER_CONFIG).kind == PT_ENTRY_FILE)
        return false; /* its subfolders are its checkpoints */
    pt_choices choices = {0};
    pt_passed_over_list passed = {0};
    bool ok = pt_list_batch_choices(folder, path, true, &choices, &passed, arena);
    const struct pt_choice *owner = find_owner(folder, &choices, arena);
    size_t packs = 0;
    for (size_t i = 0; i < choices.count; i++) {
        const struct pt_choice *choice = &choices.items[i];
        packs += (choice->offered || choice->is_spare_archive) && !is_copy_beside(choice, owner);
    }
    size_t others = 0;
    for (size_t i = 0; i < passed.count; i++)
        others += passed.items[i].code == PT_MISSING_FILE || passed.items[i].may_be_another;
    free(choices.items);
    free(passed.items);
    return ok && (packs + others > 1 || packs > (size_t)has_one);
}
