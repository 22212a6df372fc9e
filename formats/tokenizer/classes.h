/* What transformers' tokenizer classes supply where the files are silent. */
#ifndef PT_FORMATS_TOKENIZER_CLASSES_H
#define PT_FORMATS_TOKENIZER_CLASSES_H

#include "formats/tokenizer/vocabulary.h"

/* How a class numbers the pieces of a SentencePiece file. */
enum pt_piece_order {
    PT_PIECES_AS_STORED,
    PT_PIECES_OF_FAIRSEQ, /* <s> <pad> </s> <unk>, the pieces from the fourth on, then <mask> */
    PT_PIECES_OF_T5,      /* the pieces, then <extra_id_N> counting down to 0 */
};

struct pt_tokenizer_class {
    const char *const *names, *const *model_types; /* shell patterns; a name may also end with "Fast" */
    const char *file;                              /* its vocabulary, where there is no tokenizer.json */
    const char *pre;                               /* for vocab.json */
    enum pt_piece_order order;
    bool adds_bos, adds_eos, adds_sep;
    const char *tokens[PT_ROLE_COUNT];
};

/* By `name`, or without one by the model's type. Either may be NULL. Any other class gives a row of zeros. */
const struct pt_tokenizer_class *pt_tokenizer_class(const char *name, const char *model_type);
/* The pre-tokenizer that transformers gives a model of this type whichever class is named; or NULL. */
const char *pt_imposed_pre(const char *model_type);

#endif
