#include "base/hub/settings.h"

#include <fcntl.h>
#include <pwd.h>
#include <unistd.h>

#include "base/hub/name.h"
#include "base/text_file.h"

#define SPACES " \t\r\n"

enum { MAX_TOKEN_BYTES = 16 << 10 };

/* Python's os.path.expanduser(): a leading ~ or ~USER. What has no home stays as it is. */
static const char *expand_home(const char *path, struct pt_arena *arena)
{
    if (*path != '~')
        return path;
    size_t length = strcspn(path, "/");
    const char *home = length == 1 ? getenv("HOME") : NULL;
    const char *user = pt_arena_format(arena, "%.*s", (int)length - 1, path + 1);
    if (!user)
        return NULL;
    const struct passwd *account = home ? NULL : *user ? getpwnam(user) : getpwuid(getuid());
    home = account ? account->pw_dir : home;
    return home ? pt_arena_format(arena, "%s%s", home, path + length) : path;
}

/* Python's os.path.expandvars(): $NAME and ${NAME}. One that is not set stays as it is. */
static const char *expand_variables(const char *path, struct pt_arena *arena)
{
    for (const char *sign = strchr(path, '$'); sign; sign = strchr(sign, '$')) {
        const char *brace = sign[1] == '{' ? strchr(sign, '}') : NULL;
        const char *start = sign + (brace ? 2 : 1);
        const char *end = brace ? brace : start + strspn(start, PT_WORD_CHARACTERS);
        const char *rest = end + (brace != NULL);
        const char *name = pt_arena_format(arena, "%.*s", (int)(end - start), start);
        const char *value = name ? getenv(name) : NULL;
        if (value)
            path = pt_arena_format(arena, "%.*s%s%s", (int)(sign - path), path, value, rest);
        if (!name || !path)
            return NULL;
        sign = path + strlen(path) - strlen(rest);
    }
    return path;
}

static const char *expand(const char *path, struct pt_arena *arena)
{
    path = path ? expand_home(path, arena) : NULL;
    return path ? expand_variables(path, arena) : NULL;
}

/* The first of these variables that is set and not empty; NULL if none is. */
static const char *first_set(const char *const *names)
{
    for (; *names; names++) {
        const char *value = getenv(*names);
        if (value && *value)
            return *names;
    }
    return NULL;
}

static const char *value_of(const char *const *names)
{
    const char *name = first_set(names);
    return name ? getenv(name) : NULL;
}

static bool is_true(const char *name)
{
    const char *value = getenv(name);
    return value && pt_matches_any(value, PT_PATTERNS("1", "on", "yes", "true"));
}

/* huggingface_hub expands its home folder, and then again each path that it makes from that. */
static const char *path_in_home(const char *const *variables, const char *name, struct pt_arena *arena)
{
    const char *chosen = value_of(variables);
    if (chosen)
        return expand(chosen, arena);
    const char *caches = value_of(PT_PATTERNS("XDG_CACHE_HOME"));
    const char *home = value_of(PT_PATTERNS("HF_HOME"));
    home =
        expand(home ? home : pt_arena_format(arena, "%s/huggingface", caches ? caches : "~/.cache"), arena);
    return home ? expand(pt_arena_format(arena, "%s/%s", home, name), arena) : NULL;
}

const char *pt_hub_cache_entry(const char *repository, struct pt_arena *arena)
{
    const char *cache = path_in_home(PT_PATTERNS("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"), "hub", arena);
    const char *name = pt_last_name(repository);
    int owner = (int)(name - repository);
    return cache ? pt_arena_format(arena, "%s/" PT_HUB_ENTRY_PREFIX "%.*s%s%s", cache, owner ? owner - 1 : 0,
                                   repository, owner ? "--" : "", name)
                 : NULL;
}

const char *pt_hub_endpoint(void)
{
    const char *endpoint = value_of(PT_PATTERNS("HF_ENDPOINT"));
    return endpoint ? endpoint : "https://huggingface.co";
}

/* A token is one word of ASCII. Anything else would end the header, or be sent and refused. */
static bool take_token(struct pt_hub_settings *settings, const char *text, const char *source,
                       struct pt_arena *arena)
{
    text += strspn(text, SPACES);
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~')
        length++;
    if (text[length + strspn(text + length, SPACES)] != '\0')
        return pt_fail_advised(arena->findings, PT_USAGE,
                               "Put the token there and nothing else, or remove it.", source, NULL,
                               "holds more than a token, which is one word of ASCII");
    settings->token_source = source;
    settings->token = length ? pt_arena_format(arena, "%.*s", (int)length, text) : NULL;
    return !length || settings->token;
}

static bool read_token_file(struct pt_hub_settings *settings, struct pt_arena *arena)
{
    const char *path = path_in_home(PT_PATTERNS("HF_TOKEN_PATH"), "token", arena);
    if (!path || access(path, F_OK) != 0)
        return path != NULL;
    struct pt_file file;
    struct pt_text text = {.findings = arena->findings};
    bool ok = pt_file_open(&file, AT_FDCWD, path, arena->findings) &&
              (file.size <= MAX_TOKEN_BYTES ||
               pt_fail(arena->findings, PT_USAGE, path, NULL, "is too long for a token")) &&
              pt_text_load(&text, &file, PT_USAGE) &&
              take_token(settings, pt_text_string(&text), path, arena);
    pt_text_free(&text);
    pt_file_close(&file);
    return ok;
}

static bool read_token(struct pt_hub_settings *settings, struct pt_arena *arena)
{
    if (is_true("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
        return true;
    for (const char *const *name = PT_PATTERNS("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN");
         *name && !settings->token; name++) {
        const char *value = getenv(*name);
        if (value && !take_token(settings, value, *name, arena))
            return false;
    }
    return settings->token || read_token_file(settings, arena);
}

static bool read_seconds(const char *name, double *seconds, struct pt_findings *findings)
{
    const char *text = value_of(PT_PATTERNS(name));
    char *end = NULL;
    *seconds = text ? strtod(text, &end) : 10;
    return !text || (*seconds > 0 && end[strspn(end, SPACES)] == '\0') ||
           pt_fail_advised(findings, PT_USAGE, "Set it to a number of seconds, or unset it.", name, NULL,
                           "is not a positive number");
}

bool pt_read_hub_settings(struct pt_hub_settings *settings, const char *given, struct pt_arena *arena)
{
    const char *offline = first_set(PT_PATTERNS("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"));
    if (offline && is_true(offline))
        return pt_fail(arena->findings, PT_OFFLINE, given, NULL, "needs the network, and %s is set", offline);
    const char *endpoint = pt_hub_endpoint();
    size_t length = strlen(endpoint);
    while (length > 0 && endpoint[length - 1] == '/')
        length--;
    *settings = (struct pt_hub_settings){
        pt_arena_format(arena, "%.*s", (int)length, endpoint),
        .certificates = value_of(PT_PATTERNS("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"))};
    return settings->endpoint &&
           read_seconds("HF_HUB_ETAG_TIMEOUT", &settings->answer_seconds, arena->findings) &&
           read_seconds("HF_HUB_DOWNLOAD_TIMEOUT", &settings->body_seconds, arena->findings) &&
           read_token(settings, arena);
}
