/* tokenizer.model: SentencePiece's ModelProto. */
#include <math.h>
#include <stdio.h>

#include "base/protobuf.h"
#include "formats/tokenizer/reading.h"

enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TRAINER_ALGORITHM = 3, TRAINER_SUFFIX = 24, TRAINER_BOS = 41, TRAINER_EOS = 42, TRAINER_PAD = 43 };
enum { NORMALIZER_MAP = 2, NORMALIZER_PREFIX = 3, NORMALIZER_TRIM = 4, NORMALIZER_ESCAPE = 5 };
enum { UNIGRAM = 1, BPE = 2 };

struct model {
    PT_LIST(struct pt_token) pieces;
    const char *problem;
    uint64_t algorithm;
    int32_t bos, eos, pad;
    bool has_normalizer, space_is_suffix, maps_characters, adds_space, trims_spaces, marks_spaces;
};

static bool read_text(struct model *model, const struct pt_message *piece, const struct pt_field *field,
                      struct pt_arena *arena, struct pt_token *token)
{
    char *text = pt_arena_alloc(arena, field->value + 1, 1);
    if (!text)
        return false;
    pt_cursor_seek(piece->cursor, field->offset);
    pt_cursor_read(piece->cursor, text, field->value);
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
        else if (field.number == TRAINER_BOS)
            model->bos = (int32_t)field.value;
        else if (field.number == TRAINER_EOS)
            model->eos = (int32_t)field.value;
        else if (field.number == TRAINER_PAD)
            model->pad = (int32_t)field.value;
    }
}

static void read_normalizer(struct model *model, struct pt_message normalizer)
{
    model->has_normalizer = true;
    for (struct pt_field field; pt_next_field(&normalizer, &field);) {
        if (field.number == NORMALIZER_MAP)
            model->maps_characters = field.value != 0;
        else if (field.number == NORMALIZER_PREFIX)
            model->adds_space = field.value != 0;
        else if (field.number == NORMALIZER_TRIM)
            model->trims_spaces = field.value != 0;
        else if (field.number == NORMALIZER_ESCAPE)
            model->marks_spaces = field.value != 0;
    }
}

/* What is wrong with the file is left in `problem`, not reported. Free the pieces in either case. */
static bool read_model(struct pt_tokenizer_reading *reading, struct model *model)
{
    *model = (struct model){.algorithm = UNIGRAM,
                            .bos = 1,
                            .eos = 2,
                            .pad = -1,
                            .adds_space = true,
                            .trims_spaces = true,
                            .marks_spaces = true};
    struct pt_file file;
    if (!pt_open_side(reading->pack, PT_TOKENIZER_MODEL, &file))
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
            read_normalizer(model, pt_submessage(&whole, &field));
    }
    /* The normaliser comes last, so a file that is cut between two fields lacks it. */
    if (cursor.overrun || (!model->problem && (!model->has_normalizer || !model->pieces.count)))
        model->problem = "is cut, or is no SentencePiece model";
    pt_file_close(&file);
    return ok && !cursor.failed;
}

/* Llama 3's original release gives this name to tiktoken's text, whose first line is the byte "!". */
static bool is_tiktoken(const struct pt_tokenizer_reading *reading)
{
    static const char start[] = "IQ== 0";
    char found[sizeof start] = "";
    struct pt_file file;
    if (pt_open_side(reading->pack, PT_TOKENIZER_MODEL, &file) && file.size >= sizeof start)
        pt_file_read(&file, 0, found, sizeof start - 1, reading->findings);
    pt_file_close(&file);
    return pt_equal(found, start);
}

static bool check_model(const struct pt_tokenizer_reading *reading, const struct model *model)
{
    if (model->problem && !is_tiktoken(reading))
        return pt_fail(reading->findings, PT_BAD_TOKENIZER, reading->file, NULL, "%s", model->problem);
    const char *kind = model->problem                ? "tiktoken's ranks"
                       : model->algorithm == UNIGRAM ? "a unigram model"
                       : model->algorithm != BPE     ? "a model of words or characters"
                       : model->space_is_suffix      ? "a model that puts the space after a word"
                       : !model->marks_spaces        ? "a model with no mark for a space"
                                                     : NULL;
    if (kind)
        return pt_fail(reading->findings, PT_UNSUPPORTED_TOKENIZER, reading->file, NULL,
                       "holds %s, and only SentencePiece's ordinary BPE is exported", kind);
    if (model->maps_characters)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "llama.cpp does not apply its normalisation rules");
    if (model->trims_spaces)
        pt_report(reading->findings, PT_IGNORED_SETTING, reading->file, NULL,
                  "remove_extra_whitespaces is true, and llama.cpp keeps every space");
    return true;
}

static int64_t control_id(const struct pt_vocabulary *vocabulary, int32_t id)
{
    return (uint32_t)id < vocabulary->count && vocabulary->tokens[id].type == PT_TOKEN_CONTROL ? id
                                                                                               : PT_NO_TOKEN;
}

bool pt_read_sentencepiece(struct pt_tokenizer_reading *reading)
{
    struct pt_vocabulary *vocabulary = &reading->vocabulary;
    struct model model;
    bool ok = read_model(reading, &model) && check_model(reading, &model);
    for (size_t id = 0; ok && id < model.pieces.count; id++) {
        ok = pt_put_token(reading, id, model.pieces.items[id]);
        if (model.pieces.items[id].type == PT_TOKEN_UNKNOWN && id < vocabulary->count)
            vocabulary->roles[PT_UNK] = (int64_t)id;
    }
    vocabulary->roles[PT_BOS] = control_id(vocabulary, model.bos);
    vocabulary->roles[PT_EOS] = control_id(vocabulary, model.eos);
    vocabulary->roles[PT_PAD] = control_id(vocabulary, model.pad);
    vocabulary->adds_space = pt_json_flag(reading->config, "add_prefix_space", model.adds_space);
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
    bool ok = read_model(reading, &model);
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
