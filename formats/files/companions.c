#include "formats/files/companions.h"

#include <limits.h>
#include <stdio.h>

#include "formats/files/file_names.h"

struct row {
    enum pt_companion kind;
    const char *const *patterns;
};

/* In both tables the first match decides. */
static const struct row folder_rows[] = {
    {PT_COMPANION_FOREIGN,
     PT_PATTERNS(".*", "__pycache__", "__MACOSX", "lost+found", "node_modules", "venv", "site-packages")},
    {PT_COMPANION_TRAINING,
     PT_PATTERNS("checkpoint-*", "checkpoints", "last-checkpoint", "tmp-checkpoint-*", "global_step*", "runs",
                 "wandb", "mlruns", "logs", "tensorboard", "optimizer_[0-9]*", "pytorch_model_fsdp_*")},
    {PT_COMPANION_COPY, PT_PATTERNS("onnx", "openvino", "original", "coreml", "gguf", "metal", "tflite",
                                    "*.mlpackage", "*.mlmodelc")},
    {0, NULL}};

static const struct row file_rows[] = {
    {PT_COMPANION_PAPER, PT_PATTERNS(".gitattributes")},
    {PT_COMPANION_FOREIGN, PT_PATTERNS(".*", "*.pack", "*.aria2", "*.pyc", "Thumbs.db", "desktop.ini")},
    {PT_COMPANION_TRAINING,
     PT_PATTERNS("optimizer.*", "optimizer_*.bin", "optim*.pt", "scheduler*.pt", "scheduler*.bin",
                 "sampler*.bin", "dl_state_dict*", "custom_checkpoint_*", "scaler.pt", "rng_state*",
                 "random_states_*", "training_args.bin", "training_args.pt", "trainer_state.pt",
                 "recipe_state.pt", "*optim_states.pt", "*model_states.pt", "pytorch_model_fsdp*", "*.distcp",
                 "events.out.tfevents*", "latest", "*.log", "nohup.out", "*.imatrix", "imatrix*")},
    {PT_COMPANION_COPY,
     PT_PATTERNS("*.gguf", "*.ggml", "ggml*.bin", "*.onnx", "*.onnx?data", "*.ort", "*.tflite", "openvino_*",
                 "*.mlmodel", "*.engine", "*.llamafile", "*.nemo", "*.pte")},
    {PT_COMPANION_ADAPTER, PT_PATTERNS("adapter_config.json", "adapter_model*", "adapters.safetensors")},
    {PT_COMPANION_CODE, PT_PATTERNS("*.py")},
    {PT_COMPANION_PAPER, PT_PATTERNS("licen[sc]e*", "notice*", "readme*", "*.md", "*.pdf", "*.png", "*.jpg",
                                     "*.jpeg", "*.gif", "*.svg", "*.webp", "*.mp4")},
    /* A training run's own notes. DeepSpeed's config need not even be JSON. */
    {PT_COMPANION_PAPER, PT_PATTERNS("ds_*.json", "deepspeed*.json", "train*.json", "run_config.json",
                                     "*_log.json", "*results.json")},
    {PT_COMPANION_VOCABULARY,
     PT_PATTERNS("tokenizer.json", "vocab.json", "vocab.txt", "tekken.json", "*.model",
                 "tokenizer.model.v[0-9]*", "*.tiktoken", "*.spm", "*.bpe", "*.codes")},
    {PT_COMPANION_TOKENIZER,
     PT_PATTERNS("tokenizer_config.json", "merges.txt", "special_tokens_map.json", "added_tokens.json",
                 "chat_template.json", "normalizer.json", "*.jinja")},
    {PT_COMPANION_SETTINGS, PT_PATTERNS("config.json", "*_config.json", "config_sentence_transformers.json",
                                        "modules.json", "params.json", "model_index.json")},
    {PT_COMPANION_WEIGHTS, PT_PATTERNS("*.safetensors", "*.bin", "*.npy", "*.pkl")},
    {0, NULL}};

static enum pt_companion look_up(const struct row *row, const char *name)
{
    while (row->patterns && !pt_matches_any(name, row->patterns))
        row++;
    return row->patterns ? row->kind : PT_COMPANION_OTHER;
}

bool pt_is_named_as_model(const char *name)
{
    char stem[NAME_MAX + 1];
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, ".-"), name);
    return pt_is_usual_stem(stem) && !pt_after_prefix(name, "adapter_model");
}

/* model.fp16.safetensors and pytorch_model-00001-of-00002.bin are, and model-head.safetensors is not. */
static bool is_whole_model(const char *name)
{
    char words[NAME_MAX + 1];
    snprintf(words, sizeof words, "%s", name + strcspn(name, ".-"));
    const char *const *forms = PT_PATTERNS("", "[0-9]*", "of", "index", "safetensors", "bin", "ckpt",
                                           "f[0-9]*", "[bnm]f[0-9]*", "fp[0-9]*", "float[0-9]*", "bfloat16",
                                           "half", "int[0-9]*", "q[0-9]*", "quant*", "ema", "non_ema");
    char *rest = words;
    for (const char *word = strsep(&rest, ".-"); rest; word = strsep(&rest, ".-")) {
        if (!pt_matches_any(word, forms))
            return false;
    }
    return pt_is_named_as_model(name);
}

/* Only a module's or a tokenizer's folder is read by a loader, so a name that merely looks like one of their
 * files means nothing in another. */
static bool is_stray(const char *path, const char *name, enum pt_companion kind)
{
    if (kind == PT_COMPANION_WEIGHTS)
        return !pt_ends_with(name, ".safetensors") &&
               pt_matches_any(path, PT_PATTERNS("eval/*", "evals/*", "evaluation/*", "results/*", "data/*",
                                                "examples/*", "samples/*"));
    return name != path && kind >= PT_COMPANION_VOCABULARY && kind <= PT_COMPANION_SETTINGS &&
           !pt_matches_any(path, PT_PATTERNS("[0-9]*_*/*", "*_[0-9]_*/*", "*tokenizer*", "*/config.json")) &&
           !pt_after_prefix(path, PT_TEMPLATE_FOLDER "/");
}

enum pt_companion pt_companion_kind(const char *path)
{
    const char *name = path;
    for (const char *slash; (slash = strchr(name, '/')); name = slash + 1) {
        char folder[NAME_MAX + 1];
        snprintf(folder, sizeof folder, "%.*s", (int)(slash - name), name);
        enum pt_companion kind = look_up(folder_rows, folder);
        if (kind != PT_COMPANION_OTHER)
            return kind;
    }
    if (!pt_is_utf8(path, strlen(path)) || pt_is_unfinished_name(name) || pt_is_piece_name(name) ||
        pt_is_archive_name(name) || pt_is_foreign_archive_name(name))
        return PT_COMPANION_FOREIGN;
    enum pt_companion kind = look_up(file_rows, name);
    bool is_index = strstr(name, ".index.") && pt_ends_with(name, ".json");
    if (kind == PT_COMPANION_OTHER && (pt_other_format(name) || pt_is_torch_name(name) || is_index))
        kind = PT_COMPANION_WEIGHTS;
    if (kind == PT_COMPANION_WEIGHTS && name == path && is_whole_model(name))
        return PT_COMPANION_COPY;
    return is_stray(path, name, kind) ? PT_COMPANION_OTHER : kind;
}

bool pt_is_side_name(const char *path)
{
    static const char *const extensions[] = {".json",     ".txt", ".md",    ".model", ".jinja",
                                             ".tiktoken", ".py",  ".yaml",  ".yml",   ".vocab",
                                             ".spm",      ".bpe", ".codes", NULL};
    const char *template = pt_after_prefix(path, PT_TEMPLATE_FOLDER "/");
    if (strchr(template ? template : path, '/') || !pt_is_utf8(path, strlen(path)))
        return false;
    if (template)
        return pt_ends_with(path, ".jinja");
    if (path[0] == '.')
        return pt_equal(path, ".gitattributes");
    if (strstr(path, ".index.") && pt_ends_with(path, ".json"))
        return false; /* the index of some other set of weights */
    const char *dot = strrchr(path, '.');
    return (dot && pt_is_one_of(dot, extensions)) ||
           pt_matches_any(path,
                          PT_PATTERNS("licen[sc]e*", "notice*", "readme*", "modelfile*", "tokenizer.model*"));
}

const bool *pt_find_companions(const struct pt_pack *pack, struct pt_arena *arena)
{
    const struct pt_file_map *map = pt_source_map(pack);
    bool *found = pt_arena_alloc(arena, map->files.count + 1, sizeof *found);
    for (size_t i = 0; found && i < map->files.count; i++) {
        const char *name = map->files.items[i].name;
        /* The first file is the one that the reader was given, or its index. */
        found[i] = i > 0 && (strchr(name, '/') || !strstr(name, ".safetensors.index."));
    }
    for (size_t i = 0; found && i < map->segments.count; i++) {
        const struct pt_segment *segment = pt_segment_in_turn(map, i);
        for (unsigned part = 0; part < segment->part_count; part++)
            found[segment->parts[part].file] = false;
    }
    return found;
}

bool pt_is_adapter_pack(const struct pt_pack *pack)
{
    const struct pt_file_map *map = pt_source_map(pack);
    return map->files.count > 0 && pt_companion_kind(map->files.items[0].name) == PT_COMPANION_ADAPTER;
}
