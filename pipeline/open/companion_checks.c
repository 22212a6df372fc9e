#include "pipeline/open/companion_checks.h"

#include "base/protobuf.h"
#include "base/text_file.h"
#include "formats/files/format.h"
#include "formats/files/listed_parts.h"
#include "formats/tokenizer/template_syntax.h"

static bool is_json(const char *name)
{
    return pt_ends_with(name, ".json");
}

static const char *find_fault_at_ends(const char *name, enum pt_companion kind,
                                      const struct pt_file_ends *ends)
{
    const char *head = (const char *)ends->head;
    bool is_data = kind >= PT_COMPANION_VOCABULARY; /* a README may well start as a web page does */
    if (pt_stand_in(ends) && (is_data || pt_after_prefix(head, PT_LFS_POINTER_START)))
        return pt_stand_in(ends);
    if (!is_data)
        return NULL;
    if (ends->size == 0)
        return pt_ends_with(name, "merges.txt") ? NULL : "empty";
    head += strspn(head, " \t\r\n");
    if (is_json(name) && *head == '<')
        return "a saved web page, not JSON";
    if (is_json(name) && *head >= '0' && *head <= '9')
        return "a number, such as a server's status, and no JSON object";
    size_t end = sizeof ends->tail;
    while (end > 0 && ends->tail[end - 1] && strchr(" \t\r\n", ends->tail[end - 1]))
        end--;
    bool is_cut = is_json(name) && *head == '{' && head[1] != '\0' && end > 0 && ends->tail[end - 1] != '}';
    return is_cut ? "cut: its JSON object does not end" : NULL;
}

/* torch.save writes a zip that ends with the record of its directory, or else a pickle. */
static const char *find_fault_in_checkpoint(const struct pt_file *file, const struct pt_file_ends *ends,
                                            struct pt_findings *findings)
{
    enum { END_RECORD_BYTES = 22 };
    char mark[4] = "";
    if (pt_all_zero(ends->head, sizeof ends->head))
        return "an unfinished download: it starts with zeros";
    if (memcmp(ends->head, "PK\3\4", sizeof mark) != 0 ||
        (file->size >= END_RECORD_BYTES &&
         !pt_file_read(file, file->size - END_RECORD_BYTES, mark, sizeof mark, findings)))
        return NULL;
    return memcmp(mark, "PK\5\6", sizeof mark) == 0 ? NULL : "cut: its zip has no directory at its end";
}

/* SentencePiece writes its pieces first and its settings after them, so a cut file lacks those. */
static const char *find_fault_in_sentencepiece(const struct pt_file *file, struct pt_findings *findings)
{
    enum { PIECE = 1 };
    struct pt_cursor cursor;
    pt_cursor_init(&cursor, file, findings);
    struct pt_message whole = pt_whole_message(&cursor);
    bool has_settings = false;
    for (struct pt_field field; pt_next_field(&whole, &field);) {
        if (field.number == 0)
            return "no SentencePiece model: it has zeros among its pieces";
        has_settings |= field.number != PIECE;
    }
    return cursor.failed || (has_settings && !cursor.overrun) ? NULL : "no whole SentencePiece model";
}

/* Only a long run of zeros is a hole: a vocabulary may have a token of a few. */
static const char *find_fault_in_text(const struct pt_file *file, struct pt_findings *findings)
{
    static const char hole[256];
    char block[64 << 10];
    for (uint64_t at = 0; at < file->size; at += sizeof block - sizeof hole) {
        size_t size = PT_MIN(file->size - at, sizeof block);
        if (!pt_file_read(file, at, block, size, findings))
            return NULL;
        if (memmem(block, size, hole, PT_MIN(sizeof hole, file->size)))
            return "no text: it has a run of zero bytes";
    }
    return NULL;
}

static const char *find_fault_in_template(const struct pt_file *file, struct pt_findings *findings)
{
    struct pt_text text = {.findings = findings};
    if (file->size > 64 * PT_MIB || !pt_text_load(&text, file, PT_BAD_SIDE_FILE))
        return NULL;
    const char *fault = NULL;
    if (!pt_is_utf8(text.data, text.size) || strlen(text.data) < text.size)
        fault = "not UTF-8 text, which loaders need; save it so";
    else if (!pt_template_is_closed(text.data))
        fault = "cut: a tag or a block of its template does not end";
    pt_text_free(&text);
    return fault;
}

static const char *parse_in_full(const struct pt_file *file, const struct pt_file_ends *ends,
                                 struct pt_findings *findings)
{
    /* A tiktoken vocabulary may be called tokenizer.model too, and is text. */
    if ((strstr(file->name, ".model") || pt_ends_with(file->name, ".spm")) && ends->head[0] == '\n')
        return find_fault_in_sentencepiece(file, findings);
    if (pt_ends_with(file->name, ".jinja"))
        return find_fault_in_template(file, findings);
    if (!is_json(file->name))
        return find_fault_in_text(file, findings);
    pt_json_check_file(file, PT_BAD_SIDE_FILE, findings);
    return NULL;
}

static bool was_reported(const struct pt_findings *findings, const char *name)
{
    for (const struct pt_finding *finding = findings->first; finding; finding = finding->next) {
        if (finding->severity != PT_SEVERITY_NOTE && finding->file && pt_equal(finding->file, name))
            return true;
    }
    return false;
}

static void check_file(const struct pt_pack *pack, const char *name, enum pt_companion_check check)
{
    enum pt_companion kind = pt_companion_kind(name);
    bool is_text = kind >= PT_COMPANION_CODE && (kind < PT_COMPANION_ADAPTER || is_json(name));
    if (kind < PT_COMPANION_PAPER || (check == PT_CHECK_ALL_BUT_TOKENIZER && pt_is_of_tokenizer(kind)) ||
        (pack->container && !is_text) || was_reported(pack->findings, name))
        return;
    struct pt_file file;
    struct pt_file_ends ends;
    if (pt_open_side(pack, name, &file) && pt_read_file_ends(&file, &ends, pack->findings)) {
        const char *fault = find_fault_at_ends(name, kind, &ends);
        if (!fault && kind >= PT_COMPANION_ADAPTER &&
            pt_matches_any(name, PT_PATTERNS("*_model.bin", "*.pt", "*.pth")))
            fault = find_fault_in_checkpoint(&file, &ends, pack->findings);
        if (!fault && is_text && check != PT_CHECK_ENDS)
            fault = parse_in_full(&file, &ends, pack->findings);
        if (fault)
            pt_report(pack->findings, pt_code_for_broken(kind), name, NULL, "is %s", fault);
        else if (check != PT_CHECK_ENDS)
            pt_check_token_list(pack, name);
    }
    pt_file_close(&file);
}

void pt_check_companions(const struct pt_pack *pack, enum pt_companion_check check)
{
    if (pack->container && (check == PT_CHECK_ENDS || pack->stored_findings.of[PT_BAD_SIDE_FILE].text))
        return;
    struct pt_arena arena = {.findings = pack->findings};
    bool is_checkpoint = pack->source_reader->is_checkpoint;
    for (const struct pt_file *const *side = pt_list_sides(pack, &arena); side && *side; side++) {
        if (is_checkpoint || pt_is_side_name((*side)->name))
            check_file(pack, (*side)->name, check);
    }
    if (is_checkpoint && check != PT_CHECK_ENDS) {
        pt_check_adapter_arrived(pack);
        if (!was_reported(pack->findings, PT_MODULES_FILE))
            pt_check_modules_arrived(pack);
    }
    pt_arena_free(&arena);
}

void pt_begin_companion_parse(struct pt_companion_parse *parse, const struct pt_pack *pack)
{
    pt_findings_init(&parse->findings, NULL);
    parse->view = *pack;
    parse->view.findings = &parse->findings;
}

void pt_run_companion_parse(void *parse)
{
    pt_check_companions(&((struct pt_companion_parse *)parse)->view, PT_CHECK_ALL);
}

void pt_end_companion_parse(struct pt_companion_parse *parse, const struct pt_pack *pack)
{
    for (const struct pt_finding *finding = parse->findings.first; finding; finding = finding->next) {
        bool is_of_machine = pt_code_info(finding->code)->status == PT_STATUS_ERROR;
        if (is_of_machine || !finding->file || !was_reported(pack->findings, finding->file))
            pt_report_advised(pack->findings, finding->code, finding->advice, finding->file, NULL, "%s",
                              pt_finding_text(finding));
    }
    pt_findings_free(&parse->findings);
}
