#include "formats/container/entries.h"

_Static_assert(PT_END_MAGIC_BYTES == 16, "struct pt_file_ends holds 16 bytes of a file's end");
_Static_assert(sizeof(struct pt_seal) == PT_SEAL_DIGESTS * sizeof(struct pt_digest),
               "a seal is only digests");

void pt_plane_entry(const struct pt_tensor *tensor, const struct pt_plane *plane, struct pt_text *scratch,
                    struct pt_plane_entry *entry)
{
    /* A suffix keeps an outside reader from finding codes under a weight's name. A plain tensor gets one
     * only if a transform is pending, or its name could be taken for one of ours. */
    entry->name = tensor->name;
    if (tensor->codec != PT_CODEC_PLAIN || tensor->plus_one || strstr(tensor->name, "packtool.") ||
        pt_equal(tensor->name, "__metadata__")) {
        pt_text_clear(scratch);
        pt_text_format(scratch, "%s.packtool.%s", tensor->name, plane->name);
        if (tensor->slice)
            pt_text_format(scratch, "_%u", (unsigned)tensor->slice);
        entry->name = pt_text_string(scratch);
    }
    entry->shape = tensor->shape;
    if (plane->columns) {
        entry->dims[0] = plane->size / pt_type_info(plane->type)->block_bytes / plane->columns;
        entry->dims[1] = plane->columns;
        entry->shape = (struct pt_shape){2, entry->dims};
    }
}

void pt_seal_store(const struct pt_seal *seal, uint8_t *bytes)
{
    struct pt_digest digests[PT_SEAL_DIGESTS];
    memcpy(digests, seal, sizeof digests);
    for (size_t i = 0; i < PT_SEAL_DIGESTS; i++)
        pt_digest_store(digests[i], bytes + i * PT_DIGEST_BYTES);
}

struct pt_seal pt_seal_load(const uint8_t *bytes)
{
    struct pt_digest digests[PT_SEAL_DIGESTS];
    for (size_t i = 0; i < PT_SEAL_DIGESTS; i++)
        digests[i] = pt_digest_load(bytes + i * PT_DIGEST_BYTES);
    struct pt_seal seal;
    memcpy(&seal, digests, sizeof seal);
    return seal;
}
