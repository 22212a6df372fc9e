/* Small tokenizers in the folder "pack", and the keys made from them as text. */
#ifndef PT_TESTS_FORMATS_TOKENIZER_FIXTURES_H
#define PT_TESTS_FORMATS_TOKENIZER_FIXTURES_H

#include "formats/gguf/gguf.h"
#include "formats/tokenizer/tokenizer.h"
#include "tests/support/packs.h"

#define MARK "\u2581"
#define BYTE_LEVEL "{'type':'ByteLevel','add_prefix_space':false}"
enum { BYTE_LEVEL_ROWS = 8, PIECE_ROWS = 264 };

/* JSON is written with ' for ". */
void write_json(const char *name, const char *source);
/* Replaces the first `from` in a file of the pack. */
void edit_json(const char *name, const char *from, const char *to);

/* tokenizer.json with the tokens a b c ab abc <end> <tool>, of which the last two are added. */
void write_byte_level(void);

struct piece {
    const char *text;
    float score;
    uint8_t type;
};
/* <unk> <s> </s> MARK a b ab MARKab, and then the bytes. */
struct piece *standard_pieces(void);
/* `trainer` and `normalizer` are encoded fields, which override those of a BPE that keeps every space. */
struct bytes encode_model(const struct piece *pieces, size_t count, const char *trainer,
                          struct bytes normalizer);
void write_model(void);
/* The same pieces in tokenizer.json. */
void write_pieces_json(void);

/* [PAD] [UNK] [CLS] [SEP] a ##b ## ##MARKa, as tokenizer.json or as vocab.txt with BERT's class. */
enum { WORDPIECE_ROWS = 9 };
void write_wordpiece(void);
void write_vocab_txt(void);

/* A character map that turns each of these bytes into a space. */
struct bytes blanking_charsmap(const char *bytes);
char *base64(struct bytes bytes);
/* tokenizer.json with the pieces <s> </s> <unk> MARK a MARKa, and the steps of XLM-R's. */
enum { UNIGRAM_ROWS = 7 };
void write_unigram(void);

/* The tokens a b c " " bc ab abc: as Kimi's tiktoken.model, or after three special ones in tekken.json. */
enum { RANK_ROWS = 10 };
void write_tiktoken(void);
void write_tekken(void);

struct conversion {
    struct outcome *outcome;
    struct pt_gguf_keys keys;
    pt_made_files files;
    bool ok;
};

/* Opens "pack", after giving it weights. */
struct conversion *begin_conversion(void);
struct pt_tokenizer_request request_for(uint64_t rows);
struct conversion *convert_as(struct pt_tokenizer_request request);
#define convert(rows) convert_as(request_for(rows))

/* Rebuilds the files from the keys of a conversion. */
struct conversion *rebuilt(struct conversion *conversion);
/* A member of the nth rebuilt file, by its path; or "absent". */
const char *member_text(const struct conversion *conversion, size_t file, const char *path);
#define expect_tokenizer(made, path, expected) expect_text(member_text(made, 0, path), quoted(expected))
#define expect_config(made, path, expected) expect_text(member_text(made, 1, path), quoted(expected))

/* A key by its name after "tokenizer.ggml." or "tokenizer.", with its items joined by "|". NULL if absent. */
const char *key_text(const struct conversion *conversion, const char *name);

struct conversion *check_conversion(struct place place, struct conversion *conversion, const char *codes,
                                    const char *part);
/* Exactly these errors and warnings, one of which says `part`. */
#define expect_outcome(conversion, codes, part) check_conversion(HERE, conversion, codes, part)
#define expect_converted(conversion) expect_outcome(conversion, "", NULL)
#define expect_key(conversion, name, expected) expect_text(key_text(conversion, name), expected)
#define expect_key_start(conversion, name, expected) \
    expect_text(text("%.*s", (int)strlen(expected), key_text(conversion, name)), expected)

#endif
