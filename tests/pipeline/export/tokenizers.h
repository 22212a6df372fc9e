/* The smallest tokenizer that every target takes. */
#ifndef PT_TESTS_PIPELINE_EXPORT_TOKENIZERS_H
#define PT_TESTS_PIPELINE_EXPORT_TOKENIZERS_H

#include "tests/pipeline/export/exports.h"

#define as_gguf(pack, ...) (remove_outputs(), packtool("export", pack, "-o", GGUF, "--json", __VA_ARGS__))

/* JSON is written with ' for ". */
static inline void write_json(const char *path, const char *source)
{
    write_text(path, quoted(source));
}

/* The tokens a b ab, <end> as 3, and then `added` more that are called <4> and so on. */
static inline void write_tokenizer(const char *folder, unsigned added, const char *config)
{
    const char *tokens = "{'id':3,'content':'<end>','special':true}";
    for (unsigned id = 4; id < 4 + added; id++)
        tokens = text("%s,{'id':%u,'content':'<%u>','special':true}", tokens, id, id);
    write_json(text("%s/tokenizer.json", folder),
               text("{'added_tokens':[%s],'pre_tokenizer':{'type':'ByteLevel','add_prefix_space':false},"
                    "'model':{'type':'BPE','vocab':{'a':0,'b':1,'ab':2},'merges':['a b']}}",
                    tokens));
    write_json(text("%s/tokenizer_config.json", folder), config);
}

#endif
