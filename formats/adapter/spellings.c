#include "formats/adapter/spellings.h"

/* The name without its wrappers. The outermost may also be named after the family. */
static const char *make_bare(struct pt_spellings *spellings, const char *name)
{
    static const char *const wrappers[] = {"model.", "language_model.", "vision_model.", NULL};
    const char *family = spellings->pack->family;
    const char *inner = pt_after_prefix(pt_after_prefix(name, family ? family : "transformer"), ".");
    name = inner ? inner : name;
    inner = pt_after_prefix(name, "transformer.");
    char *bare = pt_arena_string(&spellings->arena, inner ? inner : name);
    for (char *part = bare; part && strchr(part, '.');) {
        const char *const *wrapper = wrappers;
        while (*wrapper && !pt_after_prefix(part, *wrapper))
            wrapper++;
        char *next = strchr(part, '.') + 1;
        /* Where nothing else comes before it, that part is all that tells a tower from the language model. */
        if (*wrapper && (part > bare || !pt_equal(*wrapper, "vision_model.")))
            memmove(part, next, strlen(next) + 1);
        else
            part = next;
    }
    return bare;
}

static bool make_index(struct pt_spellings *spellings)
{
    const struct pt_pack *pack = spellings->pack;
    spellings->arena.findings = pack->findings;
    spellings->bare = pt_arena_alloc(&spellings->arena, pack->tensors.count, sizeof *spellings->bare);
    for (size_t i = 0; spellings->bare && i < pack->tensors.count; i++) {
        struct pt_tensor *tensor = &pack->tensors.items[i];
        const char *name = tensor->slice ? NULL : make_bare(spellings, tensor->name);
        if (name)
            spellings->bare[spellings->count++] = (struct pt_named_tensor){name, tensor};
    }
    pt_sort(spellings->bare, spellings->count, sizeof *spellings->bare, pt_compare_names);
    return spellings->bare != NULL;
}

const struct pt_tensor *pt_find_respelt(struct pt_spellings *spellings, const char *name)
{
    const struct pt_tensor *tensor = pt_pack_find(spellings->pack, name);
    if (tensor || !(spellings->bare || make_index(spellings)))
        return tensor;
    const char *bare = make_bare(spellings, name);
    const struct pt_named_tensor *all = spellings->bare;
    const struct pt_named_tensor *found =
        bare ? pt_search(&bare, all, spellings->count, sizeof *all, pt_compare_names) : NULL;
    bool is_alone = found && (found == all || !pt_equal(found[-1].name, bare)) &&
                    (found + 1 == all + spellings->count || !pt_equal(found[1].name, bare));
    return is_alone ? found->tensor : NULL;
}

void pt_spellings_free(struct pt_spellings *spellings)
{
    pt_arena_free(&spellings->arena);
}
