/* The files that an export copies from its source's folder. */
#include "base/text_file.h"
#include "formats/checkpoint/checkpoint.h"
#include "formats/safetensors/safetensors.h"

/* Python reads text files as UTF-8, and fails on a byte order mark or takes it for text. Leaves `text` empty
 * for a file that needs no change, or that cannot be decoded and that the user allowed. */
static bool decode_if_marked(const struct pt_pack *pack, const char *name, struct pt_text *text)
{
    struct pt_file file;
    char start[4];
    if (!pt_open_side(pack, name, &file))
        return false;
    size_t size = PT_MIN(file.size, sizeof start);
    bool ok = pt_file_read(&file, 0, start, size, pack->findings);
    pt_file_close(&file);
    if (!ok || pt_text_mark_size(start, size) == 0)
        return ok;
    text->data = pt_load_side(pack, name, &text->size);
    text->capacity = text->size + 1;
    return text->data || pt_findings_ok(pack->findings);
}

bool pt_plan_side_files(struct pt_plan *plan,
                        bool (*is_carried)(const struct pt_plan *plan, const char *name))
{
    static const char *const texts[] = {"*.json", "*.jinja", "*merges.txt", "*vocab.txt", NULL};
    const struct pt_file *const *sides = pt_list_sides(plan->pack, &plan->arena);
    bool ok = sides != NULL;
    for (; ok && *sides; sides++) {
        const struct pt_file *source = *sides;
        if (!is_carried(plan, source->name) || pt_equal(source->name, "config.json"))
            continue;
        bool is_wanted = true;
        ok = pt_judge_pickled_side(plan, source->name, &is_wanted);
        if (!ok || !is_wanted)
            continue;
        struct pt_text text = {.findings = plan->pack->findings};
        ok = !pt_matches_any(source->name, texts) || decode_if_marked(plan->pack, source->name, &text);
        bool is_copy = !text.data;
        struct pt_planned_file *added = ok ? pt_plan_add_file(plan, source->name, &text) : NULL;
        if (added && is_copy)
            *added = (struct pt_planned_file){source->name, .size = source->size, .copy_of = source};
        ok = added != NULL;
    }
    return ok;
}
