#include "formats/files/file_names.h"

#include <limits.h>
#include <stdio.h>

#include "base/text.h"
#include "formats/files/part_name.h"

const char *const pt_unfinished_suffixes[] = {".incomplete", ".part",     ".partial", "-partial",
                                              ".crdownload", ".download", NULL};

static const char *const archive_suffixes[] = {".tar.gz", ".tar.xz", ".tar.zst", ".tar.zstd", ".tar",
                                               ".tgz",    ".txz",    ".tzst",    ".zip",      NULL};

static const char *const usual_stems[] = {
    "model",      "pytorch_model", "diffusion_pytorch_model", "adapter_model", "consolidated", "tf_model",
    "flax_model", "rust_model",    "openvino_model",          "ggml-model",    "weights",      NULL};

static size_t suffix_length(const char *name, const char *const *suffixes)
{
    while (*suffixes && !pt_ends_with(name, *suffixes))
        suffixes++;
    return *suffixes ? strlen(*suffixes) : 0;
}

size_t pt_unfinished_suffix_length(const char *name)
{
    return suffix_length(name, pt_unfinished_suffixes);
}

bool pt_is_unfinished_name(const char *name)
{
    return pt_unfinished_suffix_length(name) > 0;
}

bool pt_is_index_name(const char *name)
{
    return strstr(name, ".safetensors.index.") && pt_ends_with(name, ".json");
}

bool pt_is_piece_name(const char *name)
{
    uint64_t number = 0;
    const char *rest = pt_parse_digits(pt_after_prefix(strrchr(name, '.'), ".part"), &number);
    rest = pt_parse_digits(pt_after_prefix(rest, "of"), &number);
    return rest && !*rest;
}

bool pt_is_archive_name(const char *name)
{
    return suffix_length(name, archive_suffixes) > 0;
}

bool pt_is_unfinished_archive_name(const char *name)
{
    char whole[NAME_MAX + 1];
    size_t suffix = pt_unfinished_suffix_length(name);
    snprintf(whole, sizeof whole, "%.*s", (int)(strlen(name) - suffix), name);
    return suffix > 0 && pt_is_archive_name(whole);
}

bool pt_is_foreign_archive_name(const char *name)
{
    return suffix_length(name, (const char *const[]){".7z", ".rar", ".tar.bz2", ".tbz2", ".tar.lz4", NULL}) >
           0;
}

bool pt_is_torch_name(const char *name)
{
    return pt_matches_any(name, PT_PATTERNS("*pytorch_model*.bin", "adapter_model*.bin",
                                            "*-[0-9]*-of-[0-9]*.bin", "*.pt", "*.pth", "*.distcp")) &&
           !pt_after_prefix(name, "ggml") && !pt_after_prefix(name, "openvino_");
}

const char *pt_other_format(const char *name)
{
    static const struct {
        const char *start, *end, *what;
    } formats[] = {
        {"openvino_", ".bin", "an OpenVINO model"},
        {"ggml", ".bin", "a GGML file"},
        {"params_shard_", ".bin", "an MLC model"},
        {"model", ".bin", "a pickle or raw weights"},
        {"", ".ckpt", "a checkpoint that torch.save did not write"},
        {"", ".h5", "a Keras HDF5 file"},
        {"", ".keras", "a Keras model"},
        {"", ".ot", "a LibTorch archive"},
        {"", ".msgpack", "a Flax checkpoint"},
        {"", ".ggml", "a GGML file"},
        {"", ".tflite", "a TensorFlow Lite model"},
        {"", "saved_model.pb", "a TensorFlow SavedModel"},
        {"", ".npz", "a NumPy archive"},
        {"", ".nemo", "a NeMo checkpoint"},
        {"", ".pte", "an ExecuTorch program"},
        {"", ".pdparams", "a PaddlePaddle checkpoint"},
        {"", ".mlmodel", "a Core ML model"},
        {"", ".engine", "a TensorRT engine"},
        {"", ".llamafile", "a llamafile"},
    };
    for (size_t i = 0; i < PT_COUNT(formats); i++) {
        if (pt_after_prefix(name, formats[i].start) && pt_ends_with(name, formats[i].end))
            return formats[i].what;
    }
    return NULL;
}

const char *pt_stem(const char *name, struct pt_arena *arena)
{
    struct pt_part_name part;
    const char *end = name + strlen(name);
    if (pt_is_archive_name(name))
        end -= suffix_length(name, archive_suffixes);
    else if (pt_parse_part_name(name, &part))
        end = name + part.prefix_length - 1;
    else if (strrchr(name, '.') && (pt_other_format(name) || pt_is_torch_name(name) ||
                                    pt_ends_with(name, ".pack") || pt_ends_with(name, ".onnx")))
        end = strrchr(name, '.');
    /* These may be followed by more, as in an index's name. */
    static const char *const extensions[] = {".safetensors", ".gguf", ".bin.index."};
    for (size_t i = 0; i < PT_COUNT(extensions); i++) {
        const char *found = strstr(name, extensions[i]);
        end = found && found < end ? found : end;
    }
    return end > name ? pt_arena_format(arena, "%.*s", (int)(end - name), name) : "model";
}

bool pt_is_usual_stem(const char *stem)
{
    return pt_is_one_of(stem, usual_stems);
}
