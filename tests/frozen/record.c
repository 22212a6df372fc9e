#include "tests/frozen/record.h"

static const char *hex(struct pt_digest digest)
{
    return pt_digest_text(digest, scratch_alloc(PT_DIGEST_TEXT_SIZE));
}

static struct pt_digest hash(struct bytes bytes)
{
    return pt_hash(bytes.data, bytes.size);
}

static const char *digest_of_values(const struct outcome *outcome)
{
    struct pt_digest sum = {0};
    for (size_t i = 0; i < outcome->pack.tensors.count; i++) {
        const struct pt_tensor *tensor = &outcome->pack.tensors.items[i];
        if (!pt_tensor_is_decodable(tensor) || tensor->slice > 0)
            continue;
        struct bytes values = values_of(outcome, tensor->name);
        add_text(&values, "%s", tensor->name);
        for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
            add_number(&values, 8, tensor->shape.dims[axis], false);
        pt_digest_add(&sum, hash(values));
    }
    return hex(sum);
}

const char *record_of(struct outcome *proved, const char *folder)
{
    struct bytes record = {0};
    add_text(&record, "content id %s\nside digest %s\nvalues %s\n", content_id(proved),
             hex(proved->proof.side_digest), digest_of_values(proved));
    char *names = list_files(folder);
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " "))
        add_text(&record, "file %s %s\n", hex(hash(read_file(text("%s/%s", folder, name)))), name);
    return (const char *)record.data;
}
