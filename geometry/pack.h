/* The pack model: what every reader produces and every command consumes. */
#ifndef PT_GEOMETRY_PACK_H
#define PT_GEOMETRY_PACK_H

#include "base/correlation.h"
#include "base/folder.h"
#include "geometry/container.h"
#include "geometry/file_map.h"
#include "geometry/ledger.h"
#include "geometry/stored_findings.h"
#include "geometry/tensor.h"

#define PT_MAX_TENSORS ((uint64_t)4000000)
enum { PT_MAX_NAME_BYTES = 65535, PT_MAX_FILES = 100000, PT_MAX_UNITS = 3 };

struct pt_named_tensor {
    const char *name;
    struct pt_tensor *tensor;
};

struct pt_named_bytes {
    const char *name;
    uint64_t bytes;
};

struct pt_left_out {
    const char *name;
    uint64_t bytes;
    bool second_copy; /* of the weights */
};

/* One record of the block that repeats for each layer, in a format that has such a block. */
struct pt_block_record {
    const char *name;
    uint64_t offset, bytes, tiles;
};

/* Bytes that describe the model, such as a config or a tokenizer. */
struct pt_side {
    const char *name;
    struct pt_range range;
};

/* The CRC-32 that a file states for a range of itself, which is not empty. */
struct pt_checksum {
    struct pt_range range;
    uint32_t stated, found; /* the proving pass sets the second */
};

struct pt_pack {
    struct pt_findings *findings;
    struct pt_arena arena;

    /* NULL until a reader takes the pack. The two differ only for a container. */
    const struct pt_format *reader, *source_reader;
    /* For weights that lie beside the model's own, in any format. It gives NULL for a name of none. */
    const struct pt_format *(*reader_by_name)(const char *name);
    const char *format;  /* as reports name it: the reader's name, or one of its other names */
    const char *variant; /* may be NULL, like the family */
    const char *family;
    const struct pt_family *rules;    /* its description, if there is one, whether or not it was applied */
    const struct pt_family *supplied; /* the user's, for whichever packs they serve; may be NULL */
    const char *unserved;             /* " unless ...", if its type has rules only under other settings */
    bool family_rules;                /* the shapes were checked against the family's rules */
    bool rules_waived;                /* the user asked that they not be */
    bool as_projector;                /* its rules are sought among those of projectors */
    bool incomplete;                  /* a weight file could not be read, so a missing tensor is no news */

    PT_LIST(struct pt_tensor) tensors;
    struct pt_named_tensor *by_name; /* sorted bytewise; see pt_pack_index() */
    uint64_t stored_tensor_count;
    uint32_t plane_count;
    const char *tied_head, *tied_embedding; /* if the config ties them and both are stored */
    struct pt_correlation tie;              /* of samples of those two, if the reader took any */

    struct pt_file_map map;
    struct pt_ledger ledger;
    struct pt_stored_findings stored_findings;
    PT_LIST(struct pt_checksum) checksums; /* by file and offset */
    PT_LIST(struct pt_side) sides;
    PT_LIST(struct pt_named_bytes) overhead; /* kinds of residue; what they leave over is padding */
    PT_LIST(struct pt_left_out) left_out;    /* files that no reader used */
    PT_LIST(struct pt_block_record) block_map;
    const char *units[PT_MAX_UNITS]; /* such as "attention tiles" */

    struct pt_container *container; /* what a container records of its source; NULL for other formats */
    const struct pt_origin *origin; /* what the download recorded of each file of the map; may be NULL */
    const char *on_hub;             /* its name there, with the commit that is read; NULL for a local pack */
    const struct pt_survey *survey; /* in place of all else, for a path of several packs; may be NULL */
    const struct pt_overlay *overlay; /* other side files, in a copy of a pack; may be NULL */
    /* For a model with an adapter merged: its base, whose files it shares, and whose tensors have the same
     * indexes. Those that only the adapter gives follow them, and lie in no segment. */
    const struct pt_pack *unmerged;
};

/* The pack whose segments hold the tensors. */
static inline const struct pt_pack *pt_unmerged(const struct pt_pack *pack)
{
    return pack->unmerged ? pack->unmerged : pack;
}

void pt_pack_init(struct pt_pack *pack, struct pt_findings *findings);
void pt_pack_free(struct pt_pack *pack);

/* The files that the model was saved in: the pack's own, or those that a container was imported from. */
static inline const struct pt_file_map *pt_source_map(const struct pt_pack *pack)
{
    return pack->container ? &pack->container->source : &pack->map;
}

/* Opens `name`, which must outlive the pack, as the next file of the map. */
bool pt_pack_open_file(struct pt_pack *pack, const struct pt_folder *folder, const char *name,
                       uint32_t *index);

/* Adds a tensor, for the segment that is added next. Its strings and shape must outlive the pack. */
bool pt_pack_add_tensor(struct pt_pack *pack, const struct pt_tensor *tensor);
/* Adds a segment that feeds the last `tensor_count` tensors. Its parts are copied. */
bool pt_pack_add_segment(struct pt_pack *pack, struct pt_file_map *map, struct pt_segment segment);

struct pt_fact *pt_add_fact(struct pt_pack *pack, const char *name);
bool pt_pack_add_side(struct pt_pack *pack, const char *name, struct pt_range range);
/* Keeps a source's small side files in memory, since they are parsed, digested and copied in turn. */
bool pt_pack_hold_sides(const struct pt_pack *pack);
bool pt_pack_add_overhead(struct pt_pack *pack, const char *kind, uint64_t bytes);

/* Sorts the names and numbers the planes; call it again after either changes. A name that occurs twice is
 * reported. False only if memory ran out. */
bool pt_pack_index(struct pt_pack *pack);
struct pt_tensor *pt_pack_find(const struct pt_pack *pack, const char *name);
/* The same for a name from the user: one that is not there is reported, with what they may have meant. */
const struct pt_tensor *pt_pack_need(const struct pt_pack *pack, const char *name);
/* The run of `by_name` whose names start with `prefix`. */
const struct pt_named_tensor *pt_pack_find_prefix(const struct pt_pack *pack, const char *prefix,
                                                  size_t *count);

static inline size_t pt_pack_index_of(const struct pt_pack *pack, const struct pt_tensor *tensor)
{
    return (size_t)(tensor - pack->tensors.items);
}

/* A pass over a large pack mostly waits for memory. These give item `i` of the tensors, of `by_name` and of
 * the segments, and prefetch what later turns will read. */

static inline struct pt_tensor *pt_tensor_in_turn(const struct pt_pack *pack, size_t i)
{
    struct pt_tensor *tensor = &pack->tensors.items[i];
    if (i + 2 * (size_t)PT_PREFETCH_ITEMS < pack->tensors.count) {
        pt_prefetch(&tensor[2 * (size_t)PT_PREFETCH_ITEMS].name);
        pt_prefetch(&tensor[2 * (size_t)PT_PREFETCH_ITEMS].first_plane);
        pt_prefetch_name(tensor[PT_PREFETCH_ITEMS].name);
    }
    return tensor;
}

static inline const struct pt_named_tensor *pt_name_in_turn(const struct pt_pack *pack, size_t i)
{
    if (i + PT_PREFETCH_ITEMS < pack->tensors.count)
        pt_prefetch_name(pack->by_name[i + PT_PREFETCH_ITEMS].name);
    return &pack->by_name[i];
}

static inline const struct pt_segment *pt_segment_in_turn(const struct pt_file_map *map, size_t i)
{
    const struct pt_segment *segment = &map->segments.items[i];
    if (i + 2 * (size_t)PT_PREFETCH_ITEMS < map->segments.count) {
        pt_prefetch(&segment[2 * (size_t)PT_PREFETCH_ITEMS]);
        pt_prefetch(&segment[2 * (size_t)PT_PREFETCH_ITEMS].parts);
        pt_prefetch(segment[PT_PREFETCH_ITEMS].parts);
    }
    return segment;
}

/* The file that holds the tensor, or its first part. */
const char *pt_pack_file_of(const struct pt_pack *pack, const struct pt_tensor *tensor);
uint64_t pt_pack_elements(const struct pt_pack *pack);
/* Canonical tensors: the slices of one count once. */
size_t pt_pack_tensor_count(const struct pt_pack *pack);

/* These take a tensor's first entry. */
size_t pt_pack_slices(const struct pt_pack *pack, const struct pt_tensor *tensor);
uint64_t pt_pack_bytes_of(const struct pt_pack *pack, const struct pt_tensor *tensor);
/* What it takes in the pack's files. A segment's padding counts, and is shared among its matrices. A view
 * takes nothing. */
uint64_t pt_pack_source_bytes_of(const struct pt_pack *pack, const struct pt_tensor *tensor);
/* Whether its slices lie side by side along one axis and cover it. */
bool pt_pack_slices_fit(const struct pt_pack *pack, const struct pt_tensor *tensor);

#endif
