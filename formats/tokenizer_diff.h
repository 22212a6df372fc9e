/* Compares the tokenizers of two packs of any formats as GGUF's keys, which every spelling of one comes down
 * to. */
#ifndef PT_FORMATS_TOKENIZER_DIFF_H
#define PT_FORMATS_TOKENIZER_DIFF_H

#include "base/json.h"
#include "formats/model/weights.h"

struct pt_tokenizer_diff {
    bool both_exist;
    bool both_convert; /* else only the templates were compared */
    bool templates_differ;
    const char *differing[16]; /* the other parts that differ, such as "the pre-tokenizer" */
    size_t count;
};

/* False only if one could not be read. */
bool pt_diff_tokenizers(const struct pt_weights weights[2], cJSON *const configs[2],
                        struct pt_tokenizer_diff *found);

#endif
