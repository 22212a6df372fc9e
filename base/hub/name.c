#include "base/hub/name.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/hub/settings.h"
#include "base/text.h"

#define SCHEME "hf://"
#define ADVICE "Write hf://ORG/NAME[@REVISION][/PATH], or paste the address of the model's page."

enum { LONGEST_NAME = 96 };

/* What follows "http://" or "https://"; NULL if there is neither. */
static const char *after_web_scheme(const char *text)
{
    return strncasecmp(text, "https://", 8) == 0  ? text + 8
           : strncasecmp(text, "http://", 7) == 0 ? text + 7
                                                  : NULL;
}

static const char *after_user(const char *address)
{
    const char *sign = memrchr(address, '@', strcspn(address, "/?#"));
    return sign ? sign + 1 : address;
}

/* What follows the host of the Hub or of the endpoint, and the slash after it; NULL at any other. */
static const char *after_hub_host(const char *text)
{
    const char *endpoint = after_web_scheme(pt_hub_endpoint());
    const char *hosts[] = {endpoint ? after_user(endpoint) : "", "huggingface.co", "www.huggingface.co",
                           "hf.co"};
    const char *address = after_web_scheme(text) ? after_web_scheme(text) : text;
    for (size_t i = 0; i < PT_COUNT(hosts); i++) {
        size_t length = strlen(hosts[i]);
        while (length > 0 && hosts[i][length - 1] == '/')
            length--;
        if (length > 0 && strncasecmp(address, hosts[i], length) == 0 && address[length] == '/')
            return address + length + 1;
    }
    return NULL;
}

static bool has_scheme(const char *text)
{
    return strncasecmp(text, SCHEME, strlen(SCHEME)) == 0;
}

/* A tool that mirrors a site makes a folder called after its host. */
static bool is_host_a_folder(const char *text)
{
    char host[256];
    struct stat status;
    snprintf(host, sizeof host, "%.*s", (int)PT_MIN(strcspn(text, "/"), sizeof host - 1), text);
    return lstat(host, &status) == 0;
}

bool pt_is_hub_name(const char *text)
{
    return has_scheme(text) || after_web_scheme(text) || (after_hub_host(text) && !is_host_a_folder(text));
}

/* After hf://, a question mark may be part of a path. */
void pt_strip_url(char *text)
{
    const char *address = after_web_scheme(text);
    if (address)
        memmove(text + (address - text), after_user(address), strlen(after_user(address)) + 1);
    char *rest = text + strcspn(text, has_scheme(text) ? "?" : "?#");
    if (has_scheme(text) ? strchr(rest, '=') != NULL : pt_is_hub_name(text))
        *rest = '\0';
}

/* In place. An escape that is none, or that stands for NUL, stays as it is. */
static char *percent_decode(char *text)
{
    char *to = text;
    for (const char *at = text; *at; at++) {
        bool is_escape = *at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2]);
        long byte = is_escape ? strtol((const char[]){at[1], at[2], '\0'}, NULL, 16) : 0;
        *to++ = (char)(byte ? byte : *at);
        at += byte ? 2 : 0;
    }
    *to = '\0';
    return text;
}

const char *pt_percent_encode(const char *text, bool is_path, struct pt_arena *arena)
{
    char *encoded = pt_arena_alloc(arena, 3 * strlen(text) + 1, 1);
    for (char *to = encoded; to && *text; text++) {
        bool is_plain = strchr(PT_HUB_NAME_CHARACTERS "~", *text) || (is_path && *text == '/');
        to += snprintf(to, 4, is_plain ? "%c" : "%%%02X", (unsigned char)*text);
    }
    return encoded;
}

static bool is_name_part(const char *part, size_t length)
{
    bool ok = length > 0 && length <= LONGEST_NAME && strspn(part, PT_HUB_NAME_CHARACTERS) >= length &&
              !strchr("-.", part[0]) && !strchr("-.", part[length - 1]);
    return ok && !memmem(part, length, "--", 2) && !memmem(part, length, "..", 2);
}

/* Ends the revision that starts at `text`, and returns what follows. These two kinds of ref have slashes. */
static char *cut_revision(char *text)
{
    const char *last = pt_after_prefix(text, "refs/pr/");
    last = last ? last : pt_after_prefix(text, "refs/convert/");
    char *end = text + (strchrnul(last ? last : text, '/') - text);
    char *rest = end + (*end != '\0');
    *end = '\0';
    return rest;
}

static bool refuse(const char *text, const char *why, struct pt_arena *arena)
{
    return pt_fail_advised(arena->findings, PT_USAGE, ADVICE, text, NULL, "%s", why);
}

/* `rest` follows ORG/NAME and its slash in a URL: nothing, or a view of a revision. */
static bool parse_view(const char *text, char *rest, struct pt_hub_name *name, struct pt_arena *arena)
{
    if (!*rest)
        return true;
    const char *view = strsep(&rest, "/");
    if (!rest || !pt_is_one_of(view, PT_PATTERNS("tree", "blob", "resolve", "raw", "blame", "commit")))
        return refuse(text, "is the address of neither a model nor its files", arena);
    name->path = percent_decode(cut_revision(rest));
    name->revision = percent_decode(rest);
    return true;
}

/* `own` is a copy of what follows the scheme or the host. */
static bool parse_parts(const char *text, char *own, bool is_url, struct pt_hub_name *name,
                        struct pt_arena *arena)
{
    for (size_t length = strlen(own); pt_ends_with(own, "/") || pt_ends_with(own, "/.");)
        own[--length] = '\0';
    if (pt_matches_any(own, PT_PATTERNS("datasets/*", "spaces/*", "kernels/*", "buckets/*", "collections/*")))
        return refuse(text, "is not a model's repository", arena);
    own += pt_after_prefix(own, "models/") && strchr(own + strlen("models/"), '/') ? strlen("models/") : 0;
    size_t owner = strcspn(own, "/@");
    if (own[owner] != '/')
        return refuse(text, "does not name both an owner and a model", arena);
    char *model = own + owner + 1;
    char *end = model + strcspn(model, is_url ? "/:" : "/@:");
    char mark = *end;
    char *rest = end + (mark != '\0');
    *end = '\0';
    if (is_url && pt_ends_with(model, ".git"))
        end[-(int)strlen(".git")] = '\0'; /* the address to clone it by */
    if (mark == ':')
        return pt_fail_advised(arena->findings, PT_USAGE, "Leave the tag out, and give it to --select.", text,
                               NULL, "has a tag after a colon, as llama.cpp and Ollama write it");
    if (!is_name_part(own, owner) || !is_name_part(model, strlen(model)) || pt_ends_with(model, ".git"))
        return refuse(text, "has a name that no repository can have", arena);
    *name = (struct pt_hub_name){own, NULL, is_url ? "" : rest};
    if (mark == '@') {
        name->path = cut_revision(rest);
        name->revision = percent_decode(rest);
    }
    return !is_url || parse_view(text, rest, name, arena);
}

bool pt_parse_hub_name(const char *text, struct pt_hub_name *name, struct pt_arena *arena)
{
    char *shown = pt_arena_string(arena, text);
    if (!shown)
        return false;
    pt_strip_url(shown);
    bool is_url = !has_scheme(shown);
    const char *rest = is_url ? after_hub_host(shown) : shown + strlen(SCHEME);
    if (!rest)
        return refuse(shown, "is not a model on the Hub or at HF_ENDPOINT, and nothing else is fetched",
                      arena);
    char *own = pt_arena_string(arena, rest);
    if (!own || !parse_parts(shown, own, is_url, name, arena))
        return false;
    if (name->revision && !pt_is_safe_name(name->revision))
        return refuse(shown, "has a revision that no repository can have", arena);
    return !*name->path || pt_is_safe_name(name->path) ||
           refuse(shown, "has a path with an empty, . or .. part", arena);
}

const char *pt_hub_name_text(struct pt_hub_name name, struct pt_arena *arena)
{
    const char *revision = name.revision ? pt_percent_encode(name.revision, false, arena) : "";
    return revision ? pt_arena_format(arena, SCHEME "%s%s%s%s%s", name.repository, name.revision ? "@" : "",
                                      revision, *name.path ? "/" : "", name.path)
                    : NULL;
}
