#include "tests/fuzz/input.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/text.h"
#include "tests/support/safetensors.h"

#define MARK "\n@@ "
#define LARGEST_FILE ((uint64_t)1 << 24)
enum { MOST_PARTS = 400, FILLED_BYTES = 1 << 18, SPELLED_BYTES = 600, ZERO_RUN = 96 };

static const struct type *safetensors_type(const char *name)
{
    const struct type *type = all_types;
    while (type->name && !(type->in_safetensors && pt_equal(type->name, name)))
        type++;
    return type->name ? type : NULL;
}

static void fill(struct tensor *tensor, const char *hex)
{
    size_t count = strlen(hex) / 2;
    tensor->data = scratch_alloc(tensor->size);
    if (count == 0)
        random_blocks(tensor->type, tensor->data, tensor->size, tensor->size);
    for (size_t i = 0; count > 0 && i < tensor->size; i++)
        tensor->data[i] = i < count ? (uint8_t)strtoul((char[]){hex[2 * i], hex[2 * i + 1], 0}, NULL, 16)
                                    : tensor->data[i - count];
}

struct model parse_tensors(char *list)
{
    struct model model = {0};
    uint64_t total = 0;
    for (char *hex = strsep(&list, "\n"); hex; hex = strsep(&list, "\n")) {
        char *words = strsep(&hex, "=");
        struct tensor tensor = {.name = strsep(&words, " ")};
        tensor.type = words ? safetensors_type(strsep(&words, " ")) : NULL;
        while (words && *words && tensor.shape.rank < COUNT(tensor.shape.dims))
            tensor.shape.dims[tensor.shape.rank++] = strtoull(strsep(&words, " "), NULL, 10);
        if (!tensor.type)
            continue;
        tensor.size = shape_elements(tensor.shape) / tensor.type->block_elements * tensor.type->block_bytes;
        if (tensor.size > LARGEST_FILE - total)
            continue;
        total += tensor.size;
        if (total <= FILLED_BYTES)
            fill(&tensor, hex ? hex : "");
        append_tensor(&model, tensor);
    }
    return model;
}

/* Names may collide, so any of this may fail. */
static void write_at(const char *path, uint64_t offset, const void *bytes, size_t size)
{
    int fd = offset <= LARGEST_FILE ? open(path, O_WRONLY | O_CREAT, 0666) : -1;
    if (fd < 0)
        return;
    if (size > 0 ? pwrite(fd, bytes, size, (off_t)offset) != (ssize_t)size
                 : lseek(fd, 0, SEEK_END) < (off_t)offset && ftruncate(fd, (off_t)offset) != 0)
        die("cannot write %s", path);
    close(fd);
}

static void write_header(const char *path, struct bytes header)
{
    uint64_t end = 0;
    for (const char *at = (char *)header.data; (at = strstr(at, "data_offsets")) && (at = strchr(at, ','));) {
        uint64_t offset = strtoull(++at, NULL, 10);
        end = offset > end && offset < LARGEST_FILE ? offset : end;
    }
    struct bytes file = {0};
    add_number(&file, 8, header.size, false);
    add_bytes(&file, header.data, header.size);
    write_at(path, 0, file.data, file.size);
    write_at(path, file.size + end, NULL, 0);
}

static void write_tensors(const char *path, char *list)
{
    struct model model = parse_tensors(list);
    const char *header = safetensors_header(&model);
    struct bytes file = {0};
    add_number(&file, 8, strlen(header), false);
    add_text(&file, "%s", header);
    for (size_t i = 0; i < model.count && model.tensors[i].data; i++)
        add_bytes(&file, model.tensors[i].data, model.tensors[i].size);
    write_at(path, 0, file.data, file.size);
    write_at(path, 8 + strlen(header) + model_bytes(&model), NULL, 0);
}

struct link {
    const char *path, *target;
};

/* A link is only noted. */
static void write_part(const char *folder, struct bytes part, struct link *link)
{
    char *rest = (char *)part.data;
    char *how = strsep(&rest, "\n");
    const char *name = strsep(&how, " ");
    if (!rest || !how || strlen(name) > 200 || !pt_is_safe_name(name))
        return;
    struct bytes bytes = {(uint8_t *)rest, part.size - (size_t)(rest - (char *)part.data), 0};
    const char *path = text("%s/%s", folder, name);
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/'))
        mkdir(text("%s/%.*s", folder, (int)(slash - name), name), 0777);
    if (pt_equal(how, "link"))
        *link = (struct link){path, rest};
    else if (pt_equal(how, "header"))
        write_header(path, bytes);
    else if (pt_equal(how, "tensors"))
        write_tensors(path, rest);
    else
        write_at(path, strtoull(how, NULL, 10), bytes.data, bytes.size);
}

/* Links come last, so that nothing is written through one; and none stays that leads out of the folder. */
static void make_links(const char *folder, struct link *links, size_t count)
{
    char top[PATH_MAX];
    char reached[PATH_MAX];
    bool any = false;
    for (size_t i = 0; i < count; i++) {
        if (links[i].path && symlink(links[i].target, links[i].path) != 0)
            links[i].path = NULL;
        any |= links[i].path != NULL;
    }
    if (!any || !realpath(folder, top))
        return;
    for (size_t i = 0; i < count; i++) {
        if (links[i].path && realpath(links[i].path, reached) &&
            !pt_after_prefix(text("%s/", reached), text("%s/", top)))
            unlink(links[i].path);
    }
}

void write_input(const char *folder, const uint8_t *data, size_t size)
{
    make_folder(folder);
    struct link links[MOST_PARTS] = {0};
    size_t count = 0;
    const uint8_t *end = data + size;
    const uint8_t *part = memmem(data, size, MARK, strlen(MARK));
    while (part && count < MOST_PARTS) {
        part += strlen(MARK);
        const uint8_t *next = memmem(part, (size_t)(end - part), MARK, strlen(MARK));
        write_part(folder, copy_bytes(part, (size_t)((next ? next : end) - part)), &links[count++]);
        part = next;
    }
    make_links(folder, links, count);
}

void put_bytes(struct bytes *seed, const char *name, uint64_t offset, struct bytes bytes)
{
    add_text(seed, MARK "%s %" PRIu64 "\n", name, offset);
    add_bytes(seed, bytes.data, bytes.size);
}

void put_text(struct bytes *seed, const char *name, const char *string)
{
    add_text(seed, MARK "%s 0\n%s", name, string);
}

void put_file(struct bytes *seed, const char *name, struct bytes bytes, size_t kept)
{
    size_t size = bytes.size < kept ? bytes.size : kept;
    size_t end = 0;
    for (size_t start = 0; start < size; start++) {
        if (!bytes.data[start])
            continue;
        end = start;
        for (size_t at = start; at < size && at < end + ZERO_RUN; at++)
            end = bytes.data[at] ? at + 1 : end;
        put_bytes(seed, name, start, copy_bytes(bytes.data + start, end - start));
        start = end;
    }
    if (end < bytes.size || bytes.size == 0)
        put_bytes(seed, name, bytes.size, (struct bytes){0});
}

void put_header(struct bytes *seed, const char *name, const char *header)
{
    add_text(seed, MARK "%s header\n%s", name, header);
}

void put_folder(struct bytes *seed, const char *folder)
{
    char *names = list_files(folder);
    for (const char *name = strsep(&names, " "); name; name = strsep(&names, " ")) {
        char target[PATH_MAX];
        ssize_t length = readlink(text("%s/%s", folder, name), target, sizeof target);
        struct bytes file = read_file(text("%s/%s", folder, name));
        if (length > 0)
            add_text(seed, MARK "%s link\n%.*s", name, (int)length, target);
        else if (pt_ends_with(name, ".safetensors"))
            put_header(seed, name, text("%.*s", (int)load_number(file.data, 8), (char *)file.data + 8));
        else
            put_file(seed, name, file, SIZE_MAX);
    }
}

char *list_tensors(const struct model *model)
{
    struct bytes list = copy_bytes("", 0);
    for (const struct tensor *tensor = model->tensors; tensor < model->tensors + model->count; tensor++) {
        add_text(&list, "%s %s ", tensor->name, tensor->type->name);
        for (unsigned axis = 0; axis < tensor->shape.rank; axis++)
            add_text(&list, "%" PRIu64 " ", tensor->shape.dims[axis]);
        /* A reader may parse small integers, and scalars. */
        bool spelled = tensor->size <= (strchr("IU", tensor->type->name[0]) ? SPELLED_BYTES : 8);
        for (size_t i = 0; spelled && i < tensor->size; i++)
            add_text(&list, "%s%02x", i ? "" : "=", tensor->data[i]);
        add_text(&list, "\n");
    }
    return (char *)list.data;
}

void put_model(struct bytes *seed, const struct model *model)
{
    add_text(seed, MARK "model.safetensors tensors\n%s", list_tensors(model));
    if (model->config_count)
        put_text(seed, "config.json", config_text(model));
}
