#include "formats/tokenizer/classes.h"

#include <stdio.h>

#define QWEN35_TYPES PT_PATTERNS("qwen3_5*", "qwen4*")
#define FAIRSEQ_BORDERS .adds_bos = true, .adds_eos = true, .adds_sep = true
#define FAIRSEQ_TOKENS \
    [PT_BOS] = "<s>", [PT_EOS] = "</s>", [PT_SEP] = "</s>", [PT_PAD] = "<pad>", [PT_MASK] = "<mask>"

static const struct pt_tokenizer_class classes[] = {
    {PT_PATTERNS("GPT2Tokenizer", "GPTNeoXTokenizer"),
     PT_PATTERNS("gpt2", "gptj", "gpt_neox", "olmo", "olmoe", "opt", "phi", "starcoder2"), "vocab.json",
     .pre = "gpt-2"},
    {PT_PATTERNS("Qwen3_5Tokenizer"), QWEN35_TYPES, "vocab.json", .pre = "qwen35"},
    {PT_PATTERNS("Qwen2Tokenizer"), PT_PATTERNS("qwen2*", "qwen3*"), "vocab.json", .pre = "qwen2"},
    {PT_PATTERNS("RobertaTokenizer"), PT_PATTERNS("roberta"), "vocab.json", .pre = "gpt-2", FAIRSEQ_BORDERS,
     .tokens = {FAIRSEQ_TOKENS, [PT_UNK] = "<unk>"}},
    {PT_PATTERNS("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer"),
     PT_PATTERNS("bert", "distilbert", "electra", "nomic_bert"), "vocab.txt", .adds_bos = true,
     .adds_eos = true,
     .tokens = {[PT_BOS] = "[CLS]",
                [PT_SEP] = "[SEP]",
                [PT_PAD] = "[PAD]",
                [PT_MASK] = "[MASK]",
                [PT_UNK] = "[UNK]"}},
    {PT_PATTERNS("MPNetTokenizer"), PT_PATTERNS("mpnet"), "vocab.txt", FAIRSEQ_BORDERS,
     .tokens = {FAIRSEQ_TOKENS, [PT_UNK] = "[UNK]"}},
    {PT_PATTERNS("XLMRobertaTokenizer"), PT_PATTERNS("xlm-roberta", "jina_embeddings_v3"),
     "sentencepiece.bpe.model", .order = PT_PIECES_OF_FAIRSEQ, FAIRSEQ_BORDERS,
     .tokens = {FAIRSEQ_TOKENS, [PT_UNK] = "<unk>"}},
    {PT_PATTERNS("T5Tokenizer"), PT_PATTERNS("t5"), "spiece.model", .order = PT_PIECES_OF_T5,
     .adds_eos = true, .tokens = {[PT_EOS] = "</s>", [PT_PAD] = "<pad>", [PT_UNK] = "<unk>"}},
    {0},
};

const struct pt_tokenizer_class *pt_tokenizer_class(const char *name, const char *model_type)
{
    char stem[64] = "";
    if (name)
        snprintf(stem, sizeof stem, "%.*s", (int)strnlen(name, 60) - (pt_ends_with(name, "Fast") ? 4 : 0),
                 name);
    const struct pt_tokenizer_class *row = classes;
    while (row->names && !(name ? pt_matches_any(stem, row->names)
                                : model_type && pt_matches_any(model_type, row->model_types)))
        row++;
    return row;
}

const char *pt_imposed_pre(const char *model_type)
{
    return model_type && pt_matches_any(model_type, QWEN35_TYPES) ? "qwen35" : NULL;
}
