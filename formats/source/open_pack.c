/* From a path to one pack, read by its format's reader. */
#include "formats/pack_io.h"
#include "formats/source/choice.h"
#include "formats/source/file_names.h"
#include "formats/source/hub_cache.h"

struct opening {
    struct pt_pack *pack;
    const char *given, *path; /* as the user wrote it, and as it lies on disk */
    struct pt_open_options options;
    const struct pt_folder *root;
};

static void open_path(struct opening opening);

static void read_file(const struct opening *opening, const struct pt_folder *folder,
                      const struct pt_choice *choice)
{
    struct pt_pack *pack = opening->pack;
    if (pt_is_unfinished_name(choice->file)) {
        pt_report(pack->findings, PT_UNFINISHED_DOWNLOAD, choice->file, NULL,
                  "is an unfinished download, by its name");
        return;
    }
    const struct pt_format *format =
        choice->format ? choice->format : pt_format_of_file(folder, choice->file, pack->findings);
    if (!format)
        return;
    bool keep_all = opening->options.keep_all;
    struct pt_source source = {folder, choice->file, !folder->named || keep_all, keep_all};
    pack->format = format->name;
    format->read(pack, &source);
    if (!pack->by_name)
        pack->tensors.count = 0; /* the reader gave up before it could index them */
}

/* NOLINTNEXTLINE(misc-no-recursion): an archive in an archive has no path that opens */
static void read_choice(struct opening opening, const struct pt_choice *choice)
{
    struct pt_arena *arena = &opening.pack->arena;
    if (choice->is_archive) {
        opening.given = opening.path =
            pt_arena_format(arena, "%s/%s%s", opening.path, choice->folder, choice->file);
        opening.options.select = NULL;
        if (opening.path)
            open_path(opening);
    } else if (choice->rank == PT_RANK_UNREADABLE) {
        pt_report(arena->findings, PT_UNSUPPORTED_FORMAT, opening.given, NULL,
                  "holds weights only in a format that packtool does not read: %s is %s", choice->label,
                  pt_other_format(choice->file));
    } else if (!*choice->folder) {
        read_file(&opening, opening.root, choice);
    } else {
        const char *name = pt_arena_format(arena, "%.*s", (int)strlen(choice->folder) - 1, choice->folder);
        if (!name)
            return;
        struct pt_folder inner;
        if (pt_folder_open_inner(&inner, opening.root, name, arena))
            read_file(&opening, &inner, choice);
        pt_folder_close(&inner);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): see read_choice() */
static void read_folder(const struct opening *opening)
{
    struct pt_pack *pack = opening->pack;
    const char *select = opening->options.select;
    pt_choices choices = {0};
    bool ok = pt_list_choices(opening->root, opening->given, select != NULL, &choices, &pack->arena);
    if (ok && choices.count == 0)
        ok = pt_fail(pack->findings, PT_NOT_A_PACK, opening->given, NULL, PT_HOLDS_NO_PACK);
    ok = ok && (!select || pt_select_choices(&choices, opening->given, select, pack->findings));
    if (ok && pt_count_offered(&choices) > 1) {
        pt_report_several(&choices, opening->given, select, pack->findings);
        ok = false;
    }
    for (size_t i = 0; ok && i < choices.count; i++) {
        if (choices.items[i].offered)
            read_choice(*opening, &choices.items[i]);
    }
    free(choices.items);
}

/* NOLINTNEXTLINE(misc-no-recursion): see read_choice() */
static void open_path(struct opening opening)
{
    struct pt_folder root;
    opening.root = &root;
    bool ok = pt_folder_open(&root, opening.path, &opening.pack->arena);
    if (ok && !root.named)
        read_folder(&opening);
    else if (ok && opening.options.select)
        pt_report(opening.pack->findings, PT_USAGE, opening.given, NULL,
                  "is a file, and --select chooses within a folder");
    else if (ok)
        read_file(&opening, &root, &(struct pt_choice){.folder = "", .file = root.named});
    pt_folder_close(&root);
}

bool pt_open_pack(struct pt_pack *pack, const char *path, struct pt_open_options options,
                  struct pt_findings *findings)
{
    pt_pack_init(pack, findings);
    pack->rules_waived = options.no_family_rules;
    const char *resolved = pt_resolve_path(path, &pack->arena);
    if (resolved)
        open_path((struct opening){pack, path, resolved, options, NULL});
    return pt_findings_ok(findings) && pt_check_segments(pack, &pack->map, PT_SIZE_MISMATCH);
}
