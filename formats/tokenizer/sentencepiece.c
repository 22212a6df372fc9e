/* tokenizer.model, under this name or another: SentencePiece's ModelProto. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/protobuf.h"
#include "formats/tokenizer/reading.h"

enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum {
    TRAINER_ALGORITHM = 3,
    TRAINER_SUFFIX = 24,
    TRAINER_BYTES = 35,
    TRAINER_BOS = 41,
    TRAINER_EOS = 42,
    TRAINER_PAD = 43
};
enum { NORMALIZER_MAP = 2, NORMALIZER_PREFIX = 3, NORMALIZER_TRIM = 4, NORMALIZER_ESCAPE = 5 };
enum { UNIGRAM = 1, BPE = 2 };

struct model {
    PT_LIST(struct pt_token) pieces;
    const char *problem;
    uint64_t algorithm;
    int32_t bos, eos, pad;
    struct pt_charsmap charsmap;
    bool has_normalizer, space_is_suffix, falls_back_to_bytes, adds_space, trims_spaces, marks_spaces;
};

/* With a NUL after them. */
static char *read_bytes(const struct pt_message *message, const struct pt_field *field,
                        struct pt_arena *arena)
{
    char *bytes = pt_arena_alloc(arena, field->value + 1, 1);
    if (bytes) {
        pt_cursor_seek(message->cursor, field->offset);
        pt_cursor_read(message->cursor, bytes, field->value);
    }
    return bytes;
}

static bool read_text(struct model *model, const struct pt_message *piece, const struct pt_field *field,
                      struct pt_arena *arena, struct pt_token *token)
{
    char *text = read_bytes(piece, field, arena);
    if (!text)
        return false;
    if (!pt_is_utf8(text, field->value))
        model->problem = "has a piece that is not UTF-8";
    for (size_t i = 0; i < field->value; i++) {
        if (!text[i])
            text[i] = PT_JSON_NUL_MARK;
    }
    token->text = text;
    return true;
}

static bool read_piece(struct model *model, struct pt_message piece, struct pt_arena *arena)
{
    struct pt_token *token = PT_APPEND(&model->pieces, arena->findings);
    if (!token)
        return false;
    *token = (struct pt_token){.text = "", .type = PT_TOKEN_NORMAL};
    for (struct pt_field field; pt_next_field(&piece, &field);) {
        if (field.number == PIECE_TEXT && field.delimited && !read_text(model, &piece, &field, arena, token))
            return false;
        if (field.number == PIECE_SCORE)
            memcpy(&token->score, &(uint32_t){(uint32_t)field.value}, sizeof token->score);
        if (field.number == PIECE_TYPE)
            token->type = (uint8_t)(field.value <= PT_TOKEN_BYTE ? field.value : 0);
    }
    if (!token->type || !*token->text || isnan(token->score))
        model->problem = "has a piece with no text, no score or no known type";
    return true;
}

static void read_trainer(struct model *model, struct pt_message trainer)
{
    for (struct pt_field field; pt_next_field(&trainer, &field);) {
        if (field.number == TRAINER_ALGORITHM)
            model->algorithm = field.value;
        else if (field.number == TRAINER_SUFFIX)
            model->space_is_suffix = field.value != 0;
        else if (field.number == TRAINER_BYTES)
            model->falls_back_to_bytes = field.value != 0;
        else if (field.number == TRAINER_BOS)
            model->bos = (int32_t)field.value;
        else if (field.number == TRAINER_EOS)
            model->eos = (int32_t)field.value;
        else if (field.number == TRAINER_PAD)
            model->pad = (int32_t)field.value;
    }
}

static bool read_normalizer(struct model *model, struct pt_message normalizer, struct pt_arena *arena)
{
    model->has_normalizer = true;
    for (struct pt_field field; pt_next_field(&normalizer, &field);) {
        if (field.number == NORMALIZER_MAP && field.delimited) {
            model->charsmap =
                (struct pt_charsmap){(uint8_t *)read_bytes(&normalizer, &field, arena), field.value};
            if (!model->charsmap.bytes)
                return false;
        }
        if (field.number == NORMALIZER_PREFIX)
            model->adds_space = field.value != 0;
        else if (field.number == NORMALIZER_TRIM)
            model->trims_spaces = field.value != 0;
        else if (field.number == NORMALIZER_ESCAPE)
            model->marks_spaces = field.value != 0;
    }
    return true;
}

/* What is wrong with the file is left in `problem`, not reported. Free the pieces in either case. */
static bool read_model(struct pt_tokenizer_reading *reading, const char *name, struct model *model)
{
    *model = (struct model){.algorithm = UNIGRAM,
                            .bos = 1,
                            .eos = 2,
                            .pad = -1,
                            .adds_space = true,
                            .trims_spaces = true,
                            .marks_spaces = true};
    struct pt_file file;
    if (!pt_open_side(reading->pack, name, &file))
        return false;
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, &file, reading->findings);
    struct pt_message whole = pt_whole_message(&cursor);
    bool ok = true;
    for (struct pt_field field; ok && !model->problem && pt_next_field(&whole, &field);) {
        if (field.number == MODEL_PIECE)
            ok = read_piece(model, pt_submessage(&whole, &field), &reading->vocabulary.arena);
        else if (field.number == MODEL_TRAINER)
            read_trainer(model, pt_submessage(&whole, &field));
        else if (field.number == MODEL_NORMALIZER)
            ok = read_normalizer(model, pt_submessage(&whole, &field), &reading->vocabulary.arena);
    }
    /* The normaliser comes last, so a file that is cut between two fields lacks it. */
    if (cursor.overrun || (!model->problem && (!model->has_normalizer || !model->pieces.count)))
        model->problem = "is cut, or is no SentencePiece model";
    pt_file_close(&file);
    return ok && !cursor.failed;
}

/* Llama 3's original release gives this name to tiktoken's text, whose first line has rank 0. */
static bool is_tiktoken(const struct pt_tokenizer_reading *reading)
{
    char found[16] = "";
    struct pt_file file;
    if (pt_open_side(reading->pack, reading->file, &file))
        pt_file_read(&file, 0, found, PT_MIN(file.size, sizeof found - 1), reading->findings);
    pt_file_close(&file);
    return strstr(found, "== 0") != NULL;
}

static bool check_model(const struct pt_tokenizer_reading *reading, const struct model *model)
{
    bool is_unigram = model->algorithm == UNIGRAM;
    const char *problem = model->problem;
    if (!problem && is_unigram && !pt_charsmap_is_whole(model->charsmap))
        problem = "has a broken precompiled_charsmap";
    if (problem)
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "%s", problem);
    const char *kind = !is_unigram && model->algorithm != BPE ? "a model of words or characters"
                       : model->space_is_suffix               ? "a model that puts the space after a word"
                       : !model->marks_spaces                 ? "a model with no mark for a space"
                                                              : NULL;
    if (kind)
        return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                       "holds %s, and only SentencePiece's ordinary BPE and Unigram are exported", kind);
    if (!is_unigram && model->charsmap.size)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "llama.cpp does not apply its normalisation rules");
    if (!is_unigram && model->trims_spaces)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "remove_extra_whitespaces is true, and llama.cpp keeps every space");
    return true;
}

static int64_t control_id(const struct pt_vocabulary *vocabulary, int32_t id)
{
    return (uint32_t)id < vocabulary->count && vocabulary->tokens[id].type == PT_TOKEN_CONTROL ? id
                                                                                               : PT_NO_TOKEN;
}

static bool put_pieces(struct pt_tokenizer_reading *reading, const struct model *model, size_t first,
                       size_t shift)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    for (size_t i = first; i < model->pieces.count; i++) {
        if (!pt_put_token(reading, i + shift, model->pieces.items[i]))
            return false;
        if (model->pieces.items[i].type == PT_TOKEN_UNKNOWN && i + shift < vocabulary->count)
            vocabulary->roles[PT_UNK] = (int64_t)(i + shift);
    }
    return true;
}

static bool put_in_fairseqs_order(struct pt_tokenizer_reading *reading, const struct model *model)
{
    enum { REPLACED_PIECES = 3 };
    static const enum pt_role first[] = {PT_BOS, PT_PAD, PT_EOS, PT_UNK};
    bool ok = true;
    for (uint32_t id = 0; ok && id < PT_COUNT(first); id++)
        ok = pt_put_control(reading, id, reading->class->tokens[first[id]]);
    return ok && put_pieces(reading, model, REPLACED_PIECES, PT_COUNT(first) - REPLACED_PIECES) &&
           pt_put_control(reading, model->pieces.count + 1, reading->class->tokens[PT_MASK]);
}

static bool put_extra_ids(struct pt_tokenizer_reading *reading, uint64_t first)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    uint64_t count = 100;
    pt_json_count(pt_json_member(reading->config, "extra_ids"), &count);
    bool ok = true;
    for (uint64_t i = 0; ok && i < count && first + i < vocabulary->count; i++)
        ok = pt_put_control(reading, first + i,
                            pt_arena_format(&vocabulary->arena, "<extra_id_%" PRIu64 ">", count - 1 - i));
    return ok;
}

static bool put_model(struct pt_tokenizer_reading *reading, const struct model *model)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    vocabulary->adds_space = pt_json_flag(reading->config, "add_prefix_space", model->adds_space);
    if (model->algorithm == UNIGRAM) {
        vocabulary->kind = PT_UNIGRAM;
        vocabulary->charsmap = model->charsmap;
        vocabulary->trims_spaces = model->trims_spaces;
        pt_check_unigram(reading, model->falls_back_to_bytes);
    }
    if (reading->class->order == PT_PIECES_OF_FAIRSEQ)
        return put_in_fairseqs_order(reading, model);
    if (!put_pieces(reading, model, 0, 0))
        return false;
    vocabulary->roles[PT_BOS] = control_id(vocabulary, model->bos);
    vocabulary->roles[PT_EOS] = control_id(vocabulary, model->eos);
    vocabulary->roles[PT_PAD] = control_id(vocabulary, model->pad);
    if (reading->class->order == PT_PIECES_OF_T5)
        return put_extra_ids(reading, model->pieces.count);
    vocabulary->adds_bos = true;
    return true;
}

bool pt_read_sentencepiece(struct pt_tokenizer_reading *reading)
{
    struct model model;
    bool ok = read_model(reading, reading->file, &model);
    if (ok && model.problem && is_tiktoken(reading))
        ok = pt_read_tiktoken(reading);
    else
        ok = ok && check_model(reading, &model) && put_model(reading, &model);
    free(model.pieces.items);
    return ok;
}

static bool has_piece(const struct model *model, uint32_t id, const struct pt_token *token)
{
    return token->text && id < model->pieces.count && pt_equal(token->text, model->pieces.items[id].text);
}

/* Gemma's tokenizer.json has a tab where its model has <0x09>. */
static bool is_its_byte_piece(const struct model *model, uint32_t id, const char *text)
{
    char piece[16];
    snprintf(piece, sizeof piece, "<0x%02X>", (unsigned char)text[0]);
    return strlen(text) == 1 && id < model->pieces.count && pt_equal(piece, model->pieces.items[id].text);
}

static bool agrees(const struct model *model, const struct pt_vocabulary *vocabulary)
{
    for (uint32_t id = 0; id < vocabulary->count; id++) {
        const struct pt_token *token = &vocabulary->tokens[id];
        if (token->text && !pt_is_added(token) && !has_piece(model, id, token) &&
            !is_its_byte_piece(model, id, token->text))
            return false;
    }
    return model->algorithm == BPE;
}

bool pt_borrow_scores(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    struct model model;
    bool ok = read_model(reading, PT_TOKENIZER_MODEL, &model);
    if (ok && !model.problem && !agrees(&model, vocabulary))
        model.problem = "holds another vocabulary than " PT_TOKENIZER_JSON;
    if (ok && model.problem)
        pt_report(reading->findings, PT_LEFT_OUT, PT_TOKENIZER_MODEL, NULL,
                  "%s, so it is left out and the scores follow from the merges", model.problem);
    for (uint32_t id = 0; ok && !model.problem && id < vocabulary->count; id++) {
        struct pt_token *token = &vocabulary->tokens[id];
        if (!has_piece(&model, id, token) || (pt_is_added(token) && token->score == PT_ADDED_SCORE))
            continue;
        const struct pt_token *piece = &model.pieces.items[id];
        token->score = piece->score;
        /* tokenizer.json alone says which tokens are cut out of a text. */
        if (pt_is_added(token) ? piece->type == PT_TOKEN_UNKNOWN : !pt_is_added(piece))
            token->type = piece->type;
    }
    free(model.pieces.items);
    return ok;
}
