#include "pipeline/open/comparison.h"

#include <inttypes.h>

#include "formats/files/companions.h"
#include "formats/files/file_names.h"
#include "formats/files/format.h"
#include "formats/files/part_name.h"
#include "pipeline/open/file_digest.h"
#include "pipeline/open/hub_cache.h"
#include "pipeline/open/needs.h"

enum { SHORT_COMMIT = 12, LISTED_FILES = 6, LARGEST_TEXT = 32 << 20 };

#define NO_SUCH_FILE "has neither the name nor the content of a file of %s"
#define NAME_THE_FILE \
    "Check the repository and its revision. If the file was renamed, name both: FILE --against " \
    "hf://ORG/NAME/FILE."

static bool check_place(const struct pt_download *download, const char *path, struct pt_findings *findings)
{
    if (download->folder.archive)
        return pt_fail_advised(findings, PT_UNSUPPORTED_ARCHIVE, "Unpack it, and repair that folder.", path,
                               NULL, "is an archive, and files cannot be replaced within one");
    return !download->is_ollama ||
           pt_fail_advised(findings, PT_UNKNOWN_ORIGIN, "Run `ollama rm` and then `ollama pull`.", path, NULL,
                           "is Ollama's, which does not download from the Hub's repositories");
}

/* A revision that the user gives comes first, and then the commit of the record. */
static bool choose_name(struct pt_comparison *comparison, const char *path, const char *against,
                        struct pt_hub_name *name)
{
    const struct pt_download *download = &comparison->download;
    *name = (struct pt_hub_name){download->repository, NULL, ""};
    if (against && !pt_is_hub_name(against))
        return pt_fail_advised(comparison->arena.findings, PT_USAGE, "Put hf:// before ORG/NAME.", NULL, NULL,
                               "--against takes hf://ORG/NAME or a URL of the Hub, not \"%s\"", against);
    if (!against && !download->repository && pt_is_hub_cache(&download->folder))
        return pt_fail_advised(comparison->arena.findings, PT_UNKNOWN_ORIGIN,
                               "Run `packtool verify` on it, which gives the command for each damaged one.",
                               path, NULL, "is a cache of several repositories, and a repair takes one");
    if (!against && !download->repository)
        return pt_fail(comparison->arena.findings, PT_UNKNOWN_ORIGIN, path, NULL, "%s",
                       download->commit ? "records the commit that it came from, and not the repository"
                                        : "has no record of where it came from");
    const char *text =
        against ? against : pt_arena_format(&comparison->arena, "hf://%s", download->repository);
    if (!text || !pt_parse_hub_name(text, name, &comparison->arena))
        return false;
    comparison->is_pinned = !name->revision && download->commit;
    name->revision = comparison->is_pinned ? download->commit : name->revision;
    return true;
}

/* A browser numbers a name that is taken, as in "model (1).bin"; wget adds ".1", and keeps a URL's query. */
static const char *plain_name(const char *name, struct pt_arena *arena)
{
    char *plain = pt_arena_format(arena, "%.*s", (int)strcspn(name, "?"), name);
    if (!plain)
        return name;
    for (const char *const *suffix = pt_unfinished_suffixes; *suffix; suffix++) {
        if (pt_ends_with(plain, *suffix))
            plain[strlen(plain) - strlen(*suffix)] = '\0';
    }
    uint64_t number = 0;
    char *dot = strrchr(plain, '.');
    if (dot && pt_parse_count(dot + 1, 1, 99, &number))
        *dot = '\0';
    char *open = strrchr(plain, '(');
    const char *rest = open ? pt_after_prefix(pt_parse_digits(open + 1, &number), ")") : NULL;
    if (rest)
        memmove(open - (open > plain && open[-1] == ' '), rest, strlen(rest) + 1);
    return plain;
}

/* A browser drops a file's folder, and a user may keep one part of a pipeline. So the folder stands for the
 * one of the repository that has most of its files; a tie goes to that of its own name, and then to the top.
 */
static const char *guess_prefix(struct pt_comparison *comparison)
{
    const struct pt_download *download = &comparison->download;
    const struct pt_hub_repository *repository = comparison->repository;
    struct pt_arena *arena = &comparison->arena;
    const char *own = pt_arena_format(arena, "%s/", pt_last_name(download->where));
    const char *best = "";
    const char *last = NULL;
    size_t best_score = 0;
    for (size_t i = 0; own && i < repository->files.count; i++) {
        const char *path = repository->files.items[i].path;
        size_t length = (size_t)(pt_last_name(path) - path);
        if (last && strlen(last) == length && pt_after_prefix(path, last))
            continue;
        struct pt_arena scratch = {.findings = arena->findings};
        last = pt_arena_format(arena, "%.*s", (int)length, path);
        size_t score = 0;
        for (size_t j = 0; last && j < download->folder.entries.count; j++) {
            const struct pt_entry *entry = &download->folder.entries.items[j];
            const char *name = pt_arena_format(&scratch, "%s%s", last, plain_name(entry->name, &scratch));
            const struct pt_hub_file *file = name ? pt_hub_find(repository, name) : NULL;
            size_t weight = download->named && pt_equal(download->named, entry->name) ? 1000 : 4;
            score += file ? weight * (1 + (file->size == entry->size)) : 0;
        }
        pt_arena_free(&scratch);
        score += !score ? 0 : pt_ends_with(last, own) ? 2 : !*last;
        best = score > best_score ? last : best;
        best_score = PT_MAX(best_score, score);
    }
    return best;
}

static const char *find_prefix(struct pt_comparison *comparison, const char *path,
                               const struct pt_hub_file *named)
{
    if (comparison->download.inner)
        return comparison->download.inner;
    if (named)
        return pt_arena_format(&comparison->arena, "%.*s", (int)(pt_last_name(path) - path), path);
    return *path ? pt_arena_format(&comparison->arena, "%s%s", path, pt_ends_with(path, "/") ? "" : "/")
                 : guess_prefix(comparison);
}

static bool list_files(struct pt_comparison *comparison, const char *prefix)
{
    const struct pt_download *download = &comparison->download;
    bool ok = true;
    for (size_t i = 0; ok && i < comparison->repository->files.count; i++) {
        const struct pt_hub_file *listed = &comparison->repository->files.items[i];
        struct pt_compared_file file = {pt_after_prefix(listed->path, prefix), .listed = listed};
        /* A repository must not reach into the records of its download. */
        if (!file.name ||
            pt_matches_any(file.name, PT_PATTERNS(".git/*", "*/.git/*", ".cache/*", ".huggingface/*")))
            continue;
        pt_traces traces = {0};
        if (pt_folder_look(&download->folder, file.name).kind == PT_ENTRY_FILE)
            file.local = file.name;
        else
            ok = pt_list_traces(&comparison->finder, file.name, listed->digest, &traces);
        file.trace = traces.count ? traces.items[0] : NULL;
        free(traces.items);
        ok = ok && PT_PUSH(&comparison->files, comparison->arena.findings, file);
    }
    return ok;
}

static bool digest_entry(struct pt_comparison *comparison, const char *name, struct pt_sha_text *digest)
{
    struct pt_findings *findings = comparison->arena.findings;
    struct pt_file file;
    bool ok = pt_folder_open_file(&comparison->download.folder, name, &file, findings) &&
              pt_digest_file(&file, (struct pt_digest_request){.run = &(struct pt_run){0}}, digest, findings);
    pt_file_close(&file);
    return ok;
}

/* Weights in one file load under any name, and a part under any with its number. An index or a config needs
 * its own. */
static bool loads_as(const struct pt_compared_file *file, const char *name)
{
    struct pt_part_name part;
    struct pt_part_name own;
    return pt_names_weights(file->name) &&
           (!pt_parse_part_name(file->name, &part) ||
            (pt_parse_part_name(name, &own) && own.number == part.number && own.total == part.total));
}

/* By a name that a browser changed, by a blob's name, and then by size. The file is read only if its size
 * leaves a doubt. */
static struct pt_compared_file *find_renamed(struct pt_comparison *comparison, struct pt_entry entry,
                                             bool is_named)
{
    const char *plain = plain_name(entry.name, &comparison->arena);
    struct pt_compared_file *sized = NULL;
    size_t sized_count = 0;
    for (size_t i = 0; i < comparison->files.count; i++) {
        struct pt_compared_file *file = &comparison->files.items[i];
        if (pt_equal(file->name, plain) || pt_equal(file->listed->digest, plain))
            return file;
        if ((is_named || !file->local) && file->listed->size == entry.size && pt_names_weights(file->name) &&
            (is_named || pt_names_weights(plain))) {
            sized = file;
            sized_count++;
        }
    }
    struct pt_sha_text digest;
    if (!sized || (sized_count == 1 && (is_named || loads_as(sized, entry.name))))
        return sized;
    if (!digest_entry(comparison, entry.name, &digest))
        return NULL;
    for (size_t i = 0; i < comparison->files.count; i++) {
        if (pt_equal(comparison->files.items[i].listed->digest, digest.text))
            return &comparison->files.items[i];
    }
    return NULL;
}

static void take_renamed(struct pt_compared_file *file, const char *name, bool is_named)
{
    bool keeps_name =
        !pt_is_unfinished_name(name) && (loads_as(file, name) || (is_named && pt_names_weights(file->name)));
    *(keeps_name || pt_equal(name, file->name) ? &file->local : &file->trace) = name;
}

static struct pt_compared_file *find_file(const struct pt_comparison *comparison, const char *name)
{
    return name ? pt_search(&name, comparison->files.items, comparison->files.count,
                            sizeof *comparison->files.items, pt_compare_names)
                : NULL;
}

/* A config of the same name does not make a folder the repository's, and must not be replaced by its. */
static bool check_is_same_model(const struct pt_comparison *comparison)
{
    const struct pt_folder *folder = &comparison->download.folder;
    for (size_t i = 0; i < comparison->files.count; i++) {
        if (comparison->files.items[i].need && pt_names_weights(comparison->files.items[i].name))
            return true;
    }
    for (size_t i = 0; !comparison->download.inner && !comparison->named && i < folder->entries.count; i++) {
        const char *name = folder->entries.items[i].name;
        if (pt_names_weights(name) && !find_file(comparison, name))
            return pt_fail_advised(comparison->arena.findings, PT_UNKNOWN_ORIGIN, NAME_THE_FILE, name, NULL,
                                   NO_SUCH_FILE, comparison->title);
    }
    return true;
}

static bool match_files(struct pt_comparison *comparison, const char *given, const char *path)
{
    const struct pt_download *download = &comparison->download;
    const struct pt_folder *folder = &download->folder;
    struct pt_findings *findings = comparison->arena.findings;
    const struct pt_hub_file *listed = pt_hub_find(comparison->repository, path);
    const char *prefix = find_prefix(comparison, path, listed);
    if (!prefix || !list_files(comparison, prefix))
        return false;
    struct pt_compared_file *named = listed ? find_file(comparison, pt_after_prefix(path, prefix)) : NULL;
    if (comparison->files.count == 0 || (listed && !named))
        return pt_fail(findings, PT_NOT_ON_HUB, NULL, NULL, "%s has no %s \"%s\"%s", comparison->title,
                       listed ? "file" : "file or folder", *path ? path : prefix,
                       listed ? " in the folder that was named" : "");
    if (download->named) {
        named = named ? named : find_file(comparison, download->named);
        named = named ? named : find_renamed(comparison, pt_folder_look(folder, download->named), true);
        if (!named)
            return pt_fail_advised(findings, PT_UNKNOWN_ORIGIN, NAME_THE_FILE, given, NULL, NO_SUCH_FILE,
                                   comparison->title);
        if (pt_folder_look(folder, download->named).kind == PT_ENTRY_FILE)
            take_renamed(named, download->named, true);
    }
    /* A downloader keeps the repository's names, so another name in its folder is the user's own file. */
    for (size_t i = 0; !download->inner && i < folder->entries.count; i++) {
        struct pt_entry entry = folder->entries.items[i];
        bool is_taken =
            find_file(comparison, entry.name) ||
            (download->named && (pt_equal(entry.name, download->named) || pt_names_weights(entry.name)));
        struct pt_compared_file *file =
            entry.kind == PT_ENTRY_FILE && !is_taken ? find_renamed(comparison, entry, false) : NULL;
        if (file && !file->local)
            take_renamed(file, entry.name, false);
    }
    return pt_find_needs(comparison, named) && check_is_same_model(comparison);
}

static bool compare(struct pt_comparison *comparison, const char *path, const char *select,
                    const char *against, bool to_mend)
{
    struct pt_findings *findings = comparison->arena.findings;
    const struct pt_download *download = &comparison->download;
    struct pt_hub_name name;
    if (pt_is_hub_name(path))
        return pt_fail_advised(findings, PT_USAGE, "For a model in the cache, write ORG/NAME without hf://.",
                               NULL, NULL, "%s takes a pack on this machine, not one on the Hub",
                               to_mend ? "repair" : "--against");
    if (!pt_find_download(&comparison->download, path, select, &comparison->arena) ||
        (to_mend && !check_place(download, path, findings)) || !choose_name(comparison, path, against, &name))
        return false;
    comparison->repository = pt_hub_open(name, findings);
    for (struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->code == PT_OFFLINE)
            finding->advice = "Unset it: the digests and the files come from the Hub.";
        if (finding->code == PT_NOT_ON_HUB && comparison->is_pinned)
            finding->advice =
                "Check the repository's name. The commit is the one that the download recorded; "
                "for another, give --against hf://ORG/NAME@REVISION.";
    }
    if (!comparison->repository)
        return false;
    const char *commit = comparison->repository->commit;
    if (to_mend && download->inner && download->keeper == PT_KEEPER_HUB_CACHE &&
        !pt_equal(commit, download->commit))
        return pt_fail_advised(findings, PT_USAGE, "Leave the revision out.", path, NULL,
                               "is the cache's snapshot of commit %s, and cannot take the files of %s",
                               download->commit, commit);
    comparison->title =
        pt_arena_format(&comparison->arena, "%s@%.*s", comparison->repository->name, SHORT_COMMIT, commit);
    return comparison->title && match_files(comparison, path, name.path);
}

struct pt_comparison *pt_compare_with_hub(const char *path, const char *select, const char *against,
                                          bool to_mend, struct pt_findings *findings)
{
    struct pt_comparison *comparison = pt_alloc(findings, 1, sizeof *comparison);
    if (!comparison)
        return NULL;
    comparison->arena.findings = findings;
    comparison->finder = (struct pt_trace_finder){&comparison->download, .arena = &comparison->arena};
    if (compare(comparison, path, select, against, to_mend))
        return comparison;
    pt_comparison_free(comparison);
    return NULL;
}

void pt_comparison_free(struct pt_comparison *comparison)
{
    if (!comparison)
        return;
    pt_close_download(&comparison->download);
    pt_hub_close(comparison->repository);
    free(comparison->files.items);
    free(comparison->finder.places.items);
    pt_arena_free(&comparison->arena);
    free(comparison);
}

static const struct pt_compared_file *find_local(const struct pt_comparison *comparison, const char *name)
{
    const struct pt_compared_file *file = find_file(comparison, name);
    for (size_t i = 0; name && !file && i < comparison->files.count; i++) {
        const struct pt_compared_file *other = &comparison->files.items[i];
        if ((other->local && pt_equal(other->local, name)) || (other->trace && pt_equal(other->trace, name)))
            file = other;
    }
    return file;
}

void pt_take_hub_records(struct pt_pack *pack, const struct pt_comparison *comparison, const char *where)
{
    size_t count = pack->map.files.count;
    struct pt_origin *origin = pt_arena_alloc(&pack->arena, 1, sizeof *origin);
    struct pt_origin_record *records = pt_arena_alloc(&pack->arena, count, sizeof *records);
    const bool *companions = pack->container ? NULL : pt_find_companions(pack, &pack->arena);
    if (!origin || !records)
        return;
    *origin = (struct pt_origin){.records = records, .repository = comparison->title};
    pack->origin = origin;
    const char *inner = pt_after_prefix(where, comparison->download.where);
    inner = inner ? inner + (*inner == '/') : NULL;
    for (size_t i = 0; i < count; i++) {
        const char *name = pack->map.files.items[i].name;
        const struct pt_compared_file *file =
            inner ? find_local(comparison,
                               pt_arena_format(&pack->arena, "%s%s%s", inner,
                                               !*inner || pt_ends_with(inner, "/") ? "" : "/", name))
                  : NULL;
        if (file)
            comparison->files.items[file - comparison->files.items].is_hashed = true;
        if (file)
            records[i] = pt_record_of_etag(file->listed->digest, PT_KEEPER_HUB);
        else if ((!companions || !companions[i] || pt_names_weights(name)) && !pt_names_index(name))
            pt_report_advised(pack->findings, PT_UNKNOWN_ORIGIN, NAME_THE_FILE, name, NULL, NO_SUCH_FILE,
                              comparison->title);
        else if (pt_companion_kind(name) >= PT_COMPANION_CODE || pt_names_index(name))
            pt_report_advised(pack->findings, PT_CHANGED_SIDE_FILE, "Unless you added it, move it away.",
                              name, NULL, "is no file of %s, so it was not compared", comparison->title);
    }
}

static bool was_reported(const struct pt_findings *findings, const char *name)
{
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->severity != PT_SEVERITY_NOTE && finding->file &&
            pt_equal(pt_last_name(finding->file), pt_last_name(name)) &&
            (pt_ends_with(name, finding->file) || pt_ends_with(finding->file, name)))
            return true;
    }
    return false;
}

static void report_absent_files(const struct pt_comparison *comparison, struct pt_findings *findings)
{
    struct pt_text others = {.findings = findings};
    size_t other_count = 0;
    for (size_t i = 0; i < comparison->files.count; i++) {
        const struct pt_compared_file *file = &comparison->files.items[i];
        if (file->local || (file->need && was_reported(findings, file->name)))
            continue;
        if (file->need)
            pt_report(findings, file->need == PT_NEED_REQUIRED ? PT_MISSING_FILE : PT_CHANGED_SIDE_FILE,
                      file->name, NULL, "is missing; %s has it%s%s", comparison->title,
                      file->trace ? ", and some or all of it may be in " : "",
                      file->trace ? file->trace : "");
        else if (++other_count <= LISTED_FILES)
            pt_text_format(&others, "%s%s", others.size ? ", " : "", file->name);
    }
    if (other_count)
        pt_report(findings, PT_LEFT_OUT, NULL, NULL,
                  "%s has %zu more file%s, which the pack does not need: %s%s", comparison->title,
                  other_count, pt_plural(other_count), pt_text_string(&others),
                  other_count > LISTED_FILES ? ", and more that --json lists" : "");
    pt_text_free(&others);
}

/* A text file that only differs may have been edited, and is a warning. One that stops within the Hub's is
 * cut. */
static bool is_cut_text(const struct pt_comparison *comparison, const struct pt_compared_file *file,
                        struct pt_findings *findings)
{
    struct pt_file own = {.fd = -1};
    struct pt_file whole = {.fd = -1};
    bool ok = file->listed->size <= LARGEST_TEXT &&
              pt_folder_open_file(&comparison->download.folder, file->local, &own, findings) &&
              own.size < file->listed->size &&
              pt_hub_open_file(comparison->repository, file->listed, &whole, findings);
    char *own_bytes = ok ? pt_file_load(&own, 0, own.size, findings) : NULL;
    char *whole_bytes = own_bytes ? pt_file_load(&whole, 0, whole.size, findings) : NULL;
    bool is = whole_bytes && memcmp(own_bytes, whole_bytes, own.size) == 0;
    free(own_bytes);
    free(whole_bytes);
    pt_file_close(&own);
    pt_file_close(&whole);
    return is;
}

void pt_report_comparison(const struct pt_comparison *comparison, struct pt_findings *findings)
{
    bool was_opened = pt_findings_ok(findings);
    report_absent_files(comparison, findings);
    size_t unhashed = 0;
    for (size_t i = 0; was_opened && i < comparison->files.count; i++) {
        const struct pt_compared_file *file = &comparison->files.items[i];
        if (!file->local || *pt_last_name(file->name) == '.')
            continue;
        uint64_t size = pt_folder_look(&comparison->download.folder, file->local).size;
        bool is_loaded = pt_companion_kind(file->name) >= PT_COMPANION_CODE && !pt_names_weights(file->name);
        if (file->is_hashed ? is_loaded && is_cut_text(comparison, file, findings)
                            : size != file->listed->size)
            pt_report(findings, file->is_hashed ? PT_TRUNCATED : PT_CHANGED_SIDE_FILE, file->local, NULL,
                      "has %" PRIu64 " bytes, and that of %s has %" PRIu64 "%s", size, comparison->title,
                      file->listed->size, file->is_hashed ? "" : "; it is no part of this pack");
        else
            unhashed += !file->is_hashed;
    }
    if (unhashed)
        pt_report(findings, PT_LEFT_OUT, NULL, NULL,
                  "%zu file%s of %s, outside this pack, had only %s size compared", unhashed,
                  pt_plural(unhashed), comparison->title, unhashed == 1 ? "its" : "their");
}
