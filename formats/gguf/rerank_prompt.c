/* A language model that reranks has its query and its document in a prompt. llama.cpp puts them into a plain
 * text, and renders no Jinja there. */
#include "formats/gguf/head_keys.h"

/* The prompt that Qwen3-Reranker was trained on. */
#define USUAL_INSTRUCTION "Given a web search query, retrieve relevant passages that answer the query"
#define PROMPT(instruction, query, document) \
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the " \
    "Instruct provided. Note that the answer can only be \"yes\" or \"no\".<|im_end|>\n<|im_start|>user\n" \
    "<Instruct>: " instruction "\n<Query>: " query "\n<Document>: " document "<|im_end|>\n" \
    "<|im_start|>assistant\n<think>\n\n</think>\n\n"

/* Jinja drops a template's last newline. */
static bool gives_the_prompt(const char *template, const struct pt_modules *modules)
{
    return pt_ends_with(template, "-%}\n" PROMPT("{{ instruction }}", "{{ query_text }}",
                                                 "{{ document_text }}") "\n") &&
           (modules->default_prompt || strstr(template, "default(\"" USUAL_INSTRUCTION "\")"));
}

static void put_prompt(const char *instruction, struct pt_gguf_keys *keys, struct pt_arena *arena)
{
    const char *prompt = pt_arena_format(arena, PROMPT("%s", "{query}", "{document}"), instruction);
    pt_gguf_put_string(keys, PT_RERANK_KEY, prompt ? prompt : "");
    pt_gguf_list_templates(keys);
}

bool pt_put_rerank_prompt(const struct pt_modules *modules, bool asked, struct pt_gguf_keys *keys)
{
    struct pt_findings *findings = keys->bytes.findings;
    if (pt_gguf_has(keys, PT_RERANK_KEY))
        return false;
    struct pt_arena arena = {.findings = findings};
    struct pt_gguf_string stated = {"", 0};
    pt_gguf_get_string(keys, PT_TEMPLATE_KEY, &stated);
    const char *template = pt_copy_gguf_string(&arena, stated);
    template = template ? template : "";
    /* sentence-transformers gives a pair to the template as messages with the roles query and document. */
    bool has_own =
        modules->applies_chat_template || strstr(template, "\"document\"") || strstr(template, "'document'");
    bool puts = has_own ? gives_the_prompt(template, modules) : asked;
    if (puts)
        put_prompt(modules->default_prompt ? modules->default_prompt : USUAL_INSTRUCTION, keys, &arena);
    if (puts && !has_own)
        pt_report(findings, PT_ASSUMED_SETTING, NULL, NULL,
                  "the pack has no prompt for reranking, so " PT_RERANK_KEY " is Qwen3-Reranker's");
    if (!puts && has_own)
        pt_report_advised(
            findings, PT_IGNORED_SETTING,
            "Give the prompt, with {query} and {document} in it, as --set " PT_RERANK_KEY "=TEXT.", NULL,
            NULL,
            "the chat template builds the reranker's prompt, and llama.cpp would join the query "
            "and the document without it");
    pt_arena_free(&arena);
    return puts;
}
