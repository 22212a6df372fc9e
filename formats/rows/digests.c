#include "formats/rows/digests.h"

struct pt_open_leaf {
    struct pt_open_leaf *next;
    uint32_t plane;
    uint64_t number;
    size_t filled;
    uint8_t bytes[PT_LEAF_BYTES];
};

/* Bytes [offset, offset + size) of a plane of `plane_size` bytes. */
struct stretch {
    uint32_t plane;
    uint64_t plane_size;
    const uint8_t *bytes;
    uint64_t offset, size;
};

bool pt_digester_init(struct pt_digester *digester, const struct pt_pack *pack)
{
    *digester = (struct pt_digester){.findings = pack->findings, .lock = PTHREAD_MUTEX_INITIALIZER};
    digester->planes = pt_alloc(pack->findings, pack->plane_count, sizeof *digester->planes);
    return digester->planes != NULL;
}

static void free_leaves(struct pt_open_leaf *leaf)
{
    while (leaf) {
        struct pt_open_leaf *next = leaf->next;
        free(leaf);
        leaf = next;
    }
}

void pt_digester_free(struct pt_digester *digester)
{
    free(digester->planes);
    free_leaves(digester->open);
    free_leaves(digester->spare);
}

/* Adds a stretch that lies within one leaf. The caller holds the lock. */
static bool add_fragment(struct pt_digester *digester, struct stretch fragment)
{
    if (fragment.size == 0)
        return true;
    uint64_t number = fragment.offset / PT_LEAF_BYTES;
    struct pt_open_leaf **link = &digester->open;
    while (*link && ((*link)->plane != fragment.plane || (*link)->number != number))
        link = &(*link)->next;
    struct pt_open_leaf *leaf = *link;
    if (!leaf) {
        leaf = digester->spare ? digester->spare : pt_alloc(digester->findings, 1, sizeof *leaf);
        if (!leaf)
            return false;
        digester->spare = leaf->next;
        leaf->next = NULL;
        leaf->plane = fragment.plane;
        leaf->number = number;
        leaf->filled = 0;
        *link = leaf;
    }
    memcpy(leaf->bytes + fragment.offset % PT_LEAF_BYTES, fragment.bytes, fragment.size);
    leaf->filled += fragment.size;
    if (leaf->filled == PT_MIN((uint64_t)PT_LEAF_BYTES, fragment.plane_size - number * PT_LEAF_BYTES)) {
        pt_digest_add(&digester->planes[fragment.plane], pt_leaf_sum(leaf->bytes, leaf->filled, number));
        *link = leaf->next;
        leaf->next = digester->spare;
        digester->spare = leaf;
    }
    return true;
}

static bool add_stretch(struct pt_digester *digester, struct stretch all)
{
    uint64_t end = all.offset + all.size;
    uint64_t whole_start = PT_MIN(pt_round_up(all.offset, PT_LEAF_BYTES), end);
    uint64_t whole_end = end == all.plane_size ? end : PT_MAX(end - end % PT_LEAF_BYTES, whole_start);
    struct stretch head = {all.plane, all.plane_size, all.bytes, all.offset, whole_start - all.offset};
    struct stretch tail = {all.plane, all.plane_size, all.bytes + (whole_end - all.offset), whole_end,
                           end - whole_end};
    struct pt_digest sum =
        pt_leaf_sum(all.bytes + head.size, whole_end - whole_start, whole_start / PT_LEAF_BYTES);

    pthread_mutex_lock(&digester->lock);
    pt_digest_add(&digester->planes[all.plane], sum);
    bool ok = add_fragment(digester, head) && add_fragment(digester, tail);
    pthread_mutex_unlock(&digester->lock);
    return ok;
}

bool pt_digester_add(struct pt_digester *digester, const struct pt_slab *slab)
{
    for (unsigned index = 0; index < slab->segment->tensor_count; index++) {
        const struct pt_piece *piece = &slab->pieces[index];
        struct pt_planes planes = pt_tensor_planes(piece->tensor);
        for (unsigned i = 0; i < planes.count; i++) {
            struct stretch stretch = {piece->tensor->first_plane + i, planes.items[i].size,
                                      piece->planes[i].bytes, piece->planes[i].offset, piece->planes[i].size};
            if (!piece->planes[i].repeated && !add_stretch(digester, stretch))
                return false;
        }
    }
    return true;
}

bool pt_digests_match(const struct pt_pack *pack, const struct pt_tensor *tensor,
                      const struct pt_digest *found, const struct pt_digest *recorded)
{
    struct pt_planes planes = pt_tensor_planes(tensor);
    bool ok = true;
    for (unsigned i = 0; i < planes.count; i++) {
        size_t plane = tensor->first_plane + i;
        char found_text[PT_DIGEST_TEXT_SIZE];
        char recorded_text[PT_DIGEST_TEXT_SIZE];
        if (!pt_digest_equal(found[plane], recorded[plane]))
            ok = pt_fail(pack->findings, PT_DIGEST_MISMATCH, pt_pack_file_of(pack, tensor), tensor->name,
                         "is damaged: the digest of its %s is %s, but %s was recorded", planes.items[i].name,
                         pt_digest_text(found[plane], found_text),
                         pt_digest_text(recorded[plane], recorded_text));
    }
    return ok;
}

static void append_digest(struct pt_text *text, struct pt_digest digest)
{
    uint8_t bytes[PT_DIGEST_BYTES];
    pt_digest_store(digest, bytes);
    pt_text_append(text, bytes, sizeof bytes);
}

static void append_string(struct pt_text *text, const char *string)
{
    pt_text_append(text, string, strlen(string) + 1);
}

static void append_number(struct pt_text *text, uint64_t number)
{
    pt_text_append(text, &number, sizeof number);
}

static bool hash_and_free(struct pt_text *text, struct pt_digest *digest)
{
    bool ok = !text->failed;
    *digest = pt_hash(pt_text_string(text), text->size);
    pt_text_free(text);
    return ok;
}

bool pt_content_id(const struct pt_pack *pack, const struct pt_digest *planes, struct pt_digest *id)
{
    struct pt_text record = {.findings = pack->findings};
    struct pt_text digests = {.findings = pack->findings};
    for (size_t index = 0; index < pack->tensors.count; index++) {
        const struct pt_tensor *tensor = pack->by_name[index].tensor;
        pt_text_clear(&record);
        append_string(&record, tensor->name);
        append_string(&record, pt_codec_name(tensor->codec));
        append_string(&record, pt_tensor_type_name(tensor));
        append_string(&record, pt_tensor_pending(tensor));
        append_number(&record, tensor->shape.rank);
        for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
            append_number(&record, tensor->shape.dims[axis]);
        uint64_t params[PT_MAX_CODEC_PARAMS];
        pt_text_append(&record, params, pt_tensor_params(tensor, params) * sizeof *params);
        unsigned plane_count = pt_tensor_planes(tensor).count;
        for (unsigned i = 0; i < plane_count; i++)
            append_digest(&record, planes[tensor->first_plane + i]);
        append_digest(&digests, pt_hash(pt_text_string(&record), record.size));
    }
    digests.failed |= record.failed;
    pt_text_free(&record);
    return hash_and_free(&digests, id);
}

bool pt_side_digest(const struct pt_pack *pack, struct pt_digest *digest)
{
    struct pt_text records = {.findings = pack->findings};
    bool ok = true;
    for (size_t i = 0; ok && i < pack->sides.count; i++) {
        const struct pt_side *side = &pack->sides.items[i];
        struct pt_digest sum = {0};
        ok = pt_file_leaf_sum(&pack->map.files.items[side->range.file], side->range.offset, side->range.size,
                              &sum, pack->findings);
        append_string(&records, side->name);
        append_number(&records, side->range.size);
        append_digest(&records, sum);
    }
    return hash_and_free(&records, digest) && ok;
}

bool pt_file_leaf_sum(const struct pt_file *file, uint64_t offset, uint64_t size, struct pt_digest *sum,
                      struct pt_findings *findings)
{
    uint8_t leaves[4 * PT_LEAF_BYTES];
    *sum = (struct pt_digest){0};
    for (uint64_t at = 0; at < size; at += sizeof leaves) {
        size_t taken = PT_MIN(size - at, sizeof leaves);
        if (!pt_file_read(file, offset + at, leaves, taken, findings))
            return false;
        pt_digest_add(sum, pt_leaf_sum(leaves, taken, at / PT_LEAF_BYTES));
    }
    return true;
}
