/* q4nx's header, the shapes that its config gives, the witnesses of its codecs, and its exports both ways. */
#include "formats/formats.h"
#include "tests/formats/q4nx/builder.h"
#include "tests/fuzz/entry.h"

void write_seeds(void)
{
    for (enum q4nx_kind kind = 0; kind < Q4NX_KIND_COUNT; kind++) {
        struct q4nx_options options = q4nx_least_options(
            (const char *[]){"llama", "qwen2", "qwen3"}[kind % 3], kind == Q4NX_INT8 ? Q4NX_AFFINE : kind);
        /* A seed must fit the longest input, so each matrix is one chunk, and only the head has 8 bits. */
        options.pad_mlp_to_512 = false;
        options.design.mlp_width = 32;
        options.design.vocabulary = 29;
        options.design.tied = kind % 2;
        struct q4nx_pack pack = q4nx_build(&options);
        if (kind == Q4NX_INT8)
            q4nx_requantise(&pack, "lm_head.weight", kind, Q4NX_HALF_ORDER);
        q4nx_write("pack", &pack);
        save_folder();
    }
}

bool run_entry(void)
{
    opening_policy.allowed[PT_UNLOADABLE] = true;
    struct opened *opened = open_pack("pack");
    if (!goes_deep(opened) || opened->pack.container)
        return opened->ok;
    bool imported = import_and_restore(opened);
    if (imported)
        export_as(open_pack("out.pack"), (struct pt_export_options){pt_writer_named("q4nx"), .path = "out"});
    return imported;
}
