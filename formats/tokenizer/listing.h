/* A tokenizer's tokens and their roles, whether or not llama.cpp could take it. */
#ifndef PT_FORMATS_TOKENIZER_LISTING_H
#define PT_FORMATS_TOKENIZER_LISTING_H

#include "formats/tokenizer/reading.h"

/* It must stay where it was read. */
struct pt_token_listing {
    struct pt_findings quiet;
    struct pt_pack view;
    struct pt_tokenizer_reading reading;
    uint64_t count;    /* the highest id that has a row, plus 1 */
    const char *fault; /* why the tokens could not be read; else NULL */
};

/* Only a fault of the machine is reported. With 0 for `rows`, there is room to spare. Free the listing in
 * either case.
 */
bool pt_list_tokens(struct pt_token_listing *listing, const struct pt_pack *pack, uint64_t rows);
void pt_token_listing_free(struct pt_token_listing *listing);

#endif
