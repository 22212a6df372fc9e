/* A base and its instruction-tuned twin have the same shapes, so only their names tell them apart. */
#include <ctype.h>

#include "formats/adapter/adapter.h"
#include "formats/files/card.h"

enum { LONGEST_NAME = 256 };

/* A name's letters and digits, in lower case, up to the first word that says how the model is stored. */
struct gist {
    char text[LONGEST_NAME];
    bool has_size; /* such as 135m or 8x7b, which a name that a user made up seldom has */
};

static struct gist gist_of(const char *path)
{
    static const char *const of_storage[] = {
        "unsloth",  "bnb",           "[0-9]bit",    "[0-9]bits", "nf4",       "awq",       "gptq",  "exl[23]",
        "int[0-9]", "w[0-9]a[0-9]*", "fp[0-9]*",    "f16",       "f32",       "bf16",      "mxfp4", "nvfp4",
        "q[0-9]",   "iq[0-9]",       "ud",          "i1",        "quantized", "gguf",      "hf",    "mlx",
        "onnx",     "pack",          "safetensors", "zip",       "tar",       "0000[0-9]", NULL};
    static const char *const sizes[] = {"*[0-9][mb]", NULL};
    struct gist gist = {0};
    size_t end = strlen(path);
    while (end > 0 && strchr("/\\", path[end - 1]))
        end--;
    size_t at = end;
    while (at > 0 && !strchr("/\\", path[at - 1]))
        at--;
    for (size_t size = 0; at < end; at++) {
        char *word = gist.text + size;
        for (; at < end && isalnum((unsigned char)path[at]) && size + 1 < LONGEST_NAME; at++)
            gist.text[size++] = (char)tolower((unsigned char)path[at]);
        if (gist.has_size && pt_matches_any(word, of_storage)) {
            *word = '\0';
            break;
        }
        if (pt_matches_any(word, of_storage))
            memset(word, 0, LONGEST_NAME - (size = (size_t)(word - gist.text)));
        gist.has_size |= pt_matches_any(word, sizes);
    }
    return gist;
}

const char *pt_base_repository(const struct pt_adapter *adapter)
{
    const char *name = adapter->base_name;
    return name && !adapter->has_local_base && strchr(name, '/') && pt_is_repository_id(name) ? name : NULL;
}

void pt_check_base_name(const struct pt_adapter *adapter, const char *name, bool is_published)
{
    if (!adapter->base_name)
        return;
    struct gist stated = gist_of(adapter->base_name);
    struct gist given = gist_of(name);
    /* Either may start with its publisher. */
    if ((is_published || given.has_size) &&
        (stated.has_size || (pt_base_repository(adapter) && is_published)) &&
        !pt_ends_with(stated.text, given.text) && !pt_ends_with(given.text, stated.text))
        pt_report(adapter->pack->findings, PT_OTHER_BASE, NULL, NULL,
                  "the adapter was trained on %s, and the base is named %s", adapter->base_name, name);
}
