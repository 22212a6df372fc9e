/* Protobuf, ONNX graphs, genai_config.json, and the NPU reader: its metadata, its scan and its export. */
#include "tests/fuzz/entry.h"

void write_seeds(void)
{
    for (unsigned number = 0; number < NPU_SAMPLES; number++) {
        struct npu_spec spec = npu_sample(number);
        spec.sparse = true;
        npu_build(&spec, "pack");
        save_folder();
    }
}

bool run_entry(void)
{
    opening_policy.allowed[PT_ZERO_RUN] = true;
    struct opened *opened = open_pack("pack");
    if (!goes_deep(opened) || opened->pack.container)
        return opened->ok;
    bool imported = import_and_restore(opened);
    if (imported)
        export_pack(opened, false, NULL);
    return imported;
}
