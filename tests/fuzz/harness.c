#include "tests/fuzz/harness.h"

#include <stdio.h>
#include <sys/stat.h>

#include "formats/container/entries.h"
#include "formats/formats.h"
#include "tests/fuzz/entry.h"

#define DEEP_BYTES (512 * PT_KIB)

static void (*take_seed)(unsigned number, struct bytes seed);
static bool running_seed, deep;

void for_each_seed(void (*take)(unsigned number, struct bytes seed))
{
    take_seed = take;
    running_seed = true;
    write_seeds();
    scratch_release(NULL);
}

void save_seed(struct bytes seed)
{
    static unsigned count;
    remove_tree(".");
    take_seed(count++, seed);
}

void save_folder(void)
{
    struct bytes seed = {0};
    put_folder(&seed, "pack");
    save_seed(seed);
}

bool run_input(const uint8_t *data, size_t size, bool is_seed)
{
    const void *mark = scratch_mark();
    running_seed = is_seed;
    deep = is_seed || pt_hash(data, size).low % 4 == 0;
    write_input("pack", data, size);
    bool accepted = run_entry();
    scratch_release(mark);
    remove_tree(".");
    return accepted;
}

bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static void close_opened(void *memory)
{
    struct opened *opened = memory;
    pt_proof_free(&opened->proof);
    pt_pack_free(&opened->pack);
    pt_findings_free(&opened->findings);
}

struct opened *open_pack(const char *path)
{
    return open_pack_with(path, (struct pt_open_options){0});
}

struct pt_policy opening_policy;

struct opened *start_opening(void)
{
    struct pt_decoders *decoders = scratch_alloc(sizeof *decoders);
    pt_decoders_init(decoders, pt_cpu_best_level());
    struct opened *opened = scratch_object(sizeof *opened, close_opened);
    opened->run = (struct pt_run){.threads = 1, .decoders = decoders};
    pt_findings_init(&opened->findings, &opening_policy);
    pt_pack_init(&opened->pack, &opened->findings);
    return opened;
}

struct opened *open_pack_with(const char *path, struct pt_open_options options)
{
    struct opened *opened = start_opening();
    opened->ok = judge(pt_open_pack(&opened->pack, path, options, &opened->findings), opened);
    return opened;
}

static void show_findings(const struct opened *opened, enum pt_severity least)
{
    for (const struct pt_finding *finding = opened->findings.first; finding; finding = finding->next) {
        if (finding->severity <= least)
            fprintf(stderr, "  %s: %.400s\n", pt_code_info(finding->code)->name, finding->message);
    }
}

void insist(bool holds, const char *claim, const struct opened *opened)
{
    if (holds)
        return;
    fprintf(stderr, "not so: %s\n", claim);
    show_findings(opened, PT_SEVERITY_NOTE);
    abort();
}

bool judge(bool ok, const struct opened *opened)
{
    insist(ok == pt_findings_ok(&opened->findings), "a failure has a finding, and a success has none",
           opened);
    for (const struct pt_finding *finding = opened->findings.first; finding; finding = finding->next)
        insist(finding->code != PT_ROUND_TRIP_MISMATCH && finding->code != PT_VALUE_MISMATCH &&
                   finding->code != PT_SOURCE_CHANGED && finding->code != PT_OUT_OF_MEMORY,
               "bad input is not blamed on packtool or the machine", opened);
    if (!ok && running_seed)
        show_findings(opened, PT_SEVERITY_ERROR);
    return ok;
}

bool is_small(const struct opened *opened)
{
    return opened->ok && pt_file_map_bytes(pt_source_map(&opened->pack)) <= DEEP_BYTES;
}

bool is_deep(void)
{
    return deep;
}

bool goes_deep(const struct opened *opened)
{
    return deep && is_small(opened);
}

bool import_and_restore(struct opened *opened)
{
    uint64_t size = 0;
    if (!judge(pt_import_pack(&opened->pack, &opened->run, "out.pack", false, &opened->proof, &size), opened))
        return false;
    struct opened *container = open_pack("out.pack");
    insist(container->ok && pt_restore_pack(&container->pack, &container->run, "restored", false),
           "what imports also restores", container);
    for (size_t i = 0; i < opened->pack.map.files.count; i++) {
        const struct pt_file *file = &opened->pack.map.files.items[i];
        struct bytes source = copy_bytes(NULL, file->size);
        struct bytes restored = read_file(text("restored/%s", file->name));
        insist(pt_file_read(file, 0, source.data, source.size, &opened->findings) &&
                   source.size == restored.size && memcmp(source.data, restored.data, source.size) == 0,
               "the restored files are the source's", container);
    }
    return true;
}

bool export_as(struct opened *opened, struct pt_export_options options)
{
    options.no_tokenizer =
        options.writer->stores_blocks && !pt_has_side(&opened->pack, "tokenizer_config.json");
    options.model_name = "model";
    options.cpu = pt_cpu_best_level();
    struct pt_plan plan;
    bool ok = pt_plan_export(&plan, &opened->pack, &opened->run, options) &&
              (!options.path || pt_write_export(&plan, &opened->proof));
    pt_plan_free(&plan);
    return judge(ok, opened);
}

bool export_pack(struct opened *opened, bool to_gguf, const char *path)
{
    return export_as(
        opened, (struct pt_export_options){pt_writer_named(to_gguf ? "gguf" : "safetensors"), .path = path});
}

bool quantise_pack(struct opened *opened, const char *path)
{
    struct pt_export_options options = {pt_writer_named("gguf"), .path = path};
    if (opened->pack.tensors.count % 2)
        options.recipe = pt_recipe_named("q4_k_m");
    else
        options.size = UINT32_MAX;
    return export_as(opened, options);
}

bool read_further(struct opened *opened)
{
    return goes_deep(opened) && !opened->pack.container ? import_and_restore(opened) : opened->ok;
}
