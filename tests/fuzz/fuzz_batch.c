/* What steers a run: the command line, a batch's list, its lock file and its records, and the journal of a
 * killed run. They are only parsed, as they may name any path. What packtool writes of one must read back the
 * same. */
#include <fcntl.h>
#include <stdlib.h>

#include "base/output_merge.h"
#include "cli/batch/list.h"
#include "cli/batch/lock_file.h"
#include "cli/batch/record.h"
#include "cli/options.h"
#include "tests/fuzz/entry.h"

#define DIGEST "'0123456789abcdef0123456789abcdef'"
#define IDS "'content_id':" DIGEST ",'side_digest':" DIGEST
#define RECORD_START \
    "{'packtool_record':1,'source':'../m','relative_place':" DIGEST ",'absolute_place':" DIGEST

enum { MOST_WORDS = 32 };

static void save_bytes(const char *name, struct bytes bytes)
{
    struct bytes seed = {0};
    put_bytes(&seed, name, 0, bytes);
    save_seed(seed);
}

void write_seeds(void)
{
    static const char *const texts[][2] = {
        {"arguments", "batch list -o out --shard 2/3 --lock l --update-lock --junit j --threads=2 --json"},
        {"arguments", "export m --to gguf --type q8_0 --split-size 2GB --force -o m.gguf --cpu portable"},
        {"arguments", "diff --tolerance 1e-3 -- a b"},
        {"arguments", "golden m linear --tensor w --length 2 -o v --quiet"},
        {"arguments", "verify m --verify full --reference cpu --select a --strict"},
        {"list", "\xEF\xBB\xBF# models\r\na\n  'b c' \n\n\xC2\xA0org/name\r"},
        {"lock", "{'packtool_lock':1,'packs':{'b':{'source':'b'," IDS "},'a\\u00e9':{" IDS
                 ",'side_files':{'config.json':" DIGEST ",'a/b':" DIGEST "}}}}"},
        {"record", RECORD_START "}"},
        {"record", RECORD_START
         ",'options':'o','checks':3," IDS ",'rest':" DIGEST ",'padded':false,'source_stamp':" DIGEST
         ",'output_stamp':" DIGEST ",'output_bytes':12,'files':{'m.pack':" DIGEST
         "},'findings':[{'code':'truncated','file':'f','tensor':null,'text':'is %s'}]}"},
    };
    for (size_t i = 0; i < COUNT(texts); i++)
        save_bytes(texts[i][0], copy_bytes(quoted(texts[i][1]), strlen(texts[i][1])));
    save_bytes("list", copy_bytes("\xFF\xFEm\0\xE9\0\r\0\n\0n\0", 12));
    static const char journal[] = "12 34 a\0"
                                  "56 78 b/c";
    save_bytes("journal", copy_bytes(journal, sizeof journal));
}

static bool parse_arguments(struct opened *opened, const struct pt_file *file)
{
    char *words[MOST_WORDS + 1] = {text("packtool")};
    int count = 1;
    for (char *rest = read_text(file->name); rest && count < MOST_WORDS;)
        words[count++] = text("%s", strsep(&rest, " \n"));
    struct pt_options options;
    return judge(pt_parse_options(count, words, &options, &opened->findings), opened);
}

static bool parse_list(struct opened *opened, const struct pt_file *file)
{
    struct bytes list = read_file(file->name);
    pt_paths paths = {0};
    bool ok = judge(pt_parse_list((char *)list.data, list.size, "list", &paths, &opened->pack.arena), opened);
    for (size_t i = 0; ok && i < paths.count; i++)
        insist(*paths.items[i] && !strpbrk(paths.items[i], "\r\n"), "a path is within a line", opened);
    free(paths.items);
    return ok;
}

static bool copy_lock(struct opened *opened, const struct pt_file *file, struct pt_text *copy)
{
    pt_locked_packs packs = {0};
    bool ok = judge(pt_parse_lock(file, &packs, &opened->pack.arena), opened);
    if (ok)
        pt_format_lock(&packs, copy);
    free(packs.items);
    return ok;
}

static bool copy_record(struct opened *opened, const struct pt_file *file, struct pt_text *copy)
{
    struct pt_record record = {0};
    bool ok = pt_parse_record(file, &record, &opened->pack.arena);
    judge(true, opened);
    if (ok)
        pt_format_record(&record, copy);
    pt_record_free(&record);
    return ok;
}

static bool copy_twice(struct opened *opened, const struct pt_file *file,
                       bool (*copy)(struct opened *, const struct pt_file *, struct pt_text *))
{
    struct pt_text first = {.findings = &opened->findings};
    struct pt_text second = first;
    bool ok = copy(opened, file, &first);
    if (ok) {
        struct pt_file written;
        write_text("written", first.data);
        insist(pt_file_open(&written, AT_FDCWD, "written", &opened->findings) &&
                   copy(opened, &written, &second) && pt_equal(first.data, second.data),
               "what packtool writes reads back the same", opened);
        pt_file_close(&written);
    }
    pt_text_free(&first);
    pt_text_free(&second);
    return ok;
}

static bool parse_lock(struct opened *opened, const struct pt_file *file)
{
    return copy_twice(opened, file, copy_lock);
}

static bool parse_record(struct opened *opened, const struct pt_file *file)
{
    return copy_twice(opened, file, copy_record);
}

static bool follow_journal(struct opened *opened, const struct pt_file *file)
{
    struct pt_aside aside;
    insist(pt_aside_init(&aside, "out", "", &opened->pack.arena), "the aside has a name", opened);
    copy_file(file->name, text("out/%smoving/journal", aside.stem));
    write_text(text("out/%smoving/0.old", aside.stem), "earlier");
    write_text("out/mine", "mine");
    bool ok = judge(pt_undo_killed_merge(&aside), opened);
    insist(is_file("out/mine") && pt_equal(read_text("out/mine"), "mine"), "other files stay", opened);
    return ok;
}

bool run_entry(void)
{
    static const struct {
        const char *path;
        bool (*parse)(struct opened *opened, const struct pt_file *file);
    } parsers[] = {{"pack/arguments", parse_arguments},
                   {"pack/list", parse_list},
                   {"pack/lock", parse_lock},
                   {"pack/record", parse_record},
                   {"pack/journal", follow_journal}};
    bool accepted = false;
    for (size_t i = 0; i < COUNT(parsers); i++) {
        if (!is_file(parsers[i].path))
            continue;
        struct opened *opened = start_opening();
        struct pt_file file;
        insist(pt_file_open(&file, AT_FDCWD, parsers[i].path, &opened->findings), "the input opens", opened);
        accepted |= parsers[i].parse(opened, &file);
        pt_file_close(&file);
    }
    return accepted;
}
