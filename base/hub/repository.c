#include "base/hub/repository.h"

#include <limits.h>

#include "base/bytes.h"
#include "base/folder.h"
#include "base/hub/fetcher.h"
#include "base/hub/refusals.h"
#include "base/json.h"
#include "base/sha.h"

/* The Hub gives 1,000 entries a page, and takes no file over 500 GB. */
enum { MAX_PAGES = 1000, MAX_FILES = 1000000 };
#define MAX_FILE_BYTES ((uint64_t)1 << 40)

/* Each block costs 12 bytes while it is remembered, and a request fetches at least one. */
#define SMALLEST_BLOCK PT_KIB
#define LARGEST_BLOCK PT_MIB
enum { MOST_BLOCKS = 1 << 20, MOST_BLOCKS_FOR_HEADERS = 1 << 24 };

struct opening {
    struct pt_hub_repository *repository;
    struct pt_hub_line line;
    bool has_hidden_digests;
};

static bool refuse_answer(const struct opening *opening, const char *what)
{
    return pt_fail_advised(
        opening->line.findings, PT_NETWORK_ERROR,
        "Check HF_ENDPOINT. A proxy, or a network that wants a login, may have answered in its place.",
        opening->repository->name, NULL, "cannot be listed: %s does not answer as the Hub does: %s",
        opening->line.client->endpoint.host, what);
}

static const char *api_url(const struct opening *opening, const char *what, const char *revision,
                           const char *query)
{
    struct pt_hub_repository *repository = opening->repository;
    return revision ? pt_arena_format(&repository->arena, "%s/api/models/%s/%s%s%s",
                                      repository->client->settings.endpoint, repository->name, what, revision,
                                      query)
                    : NULL;
}

/* For the caller to cJSON_Delete(). */
static cJSON *ask(struct opening *opening, const char *url, struct pt_text *next)
{
    struct pt_findings faults = PT_FINDINGS_INIT;
    struct pt_text body = {.findings = opening->line.findings};
    pt_text_add(&body, "");
    bool ok = url && !body.failed && pt_hub_ask(&opening->line, url, &body, next);
    cJSON *answer = ok && body.size
                        ? pt_json_parse_value(body.data, body.size, PT_JSON_CONFIG,
                                              (struct pt_json_origin){&faults, PT_BAD_INDEX, NULL, "answer"})
                        : NULL;
    if (ok && !answer && pt_pass_on_machine_faults(&faults, opening->line.findings))
        refuse_answer(opening, "it sends no JSON");
    pt_findings_free(&faults);
    pt_text_free(&body);
    return answer;
}

static bool ask_for_commit(struct opening *opening)
{
    struct pt_hub_repository *repository = opening->repository;
    const char *revision = repository->client->revision;
    cJSON *answer = ask(
        opening,
        api_url(opening, "revision/", pt_percent_encode(revision, false, &repository->arena), "?expand=sha"),
        NULL);
    const char *commit = pt_json_string(answer, "sha");
    if (commit && pt_is_hex(commit, PT_SHA1_DIGITS) &&
        (!pt_is_hex(revision, PT_SHA1_DIGITS) || pt_equal(commit, revision)))
        repository->commit = pt_arena_string(&repository->arena, commit);
    else if (answer)
        refuse_answer(opening, "it does not name the revision's commit");
    cJSON_Delete(answer);
    return repository->commit != NULL;
}

/* A command may open one repository several times, as for a model and its tokenizer, or for each pack of a
 * batch. A push in between must not change what it gets, so a revision keeps its commit until the process
 * ends. */
static bool resolve_revision(struct opening *opening)
{
    struct pin {
        struct pin *next;
        struct pt_digest revision;
        char commit[PT_SHA1_DIGITS + 1];
    };
    static struct pin *pins;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    struct pt_hub_repository *repository = opening->repository;
    const char *url = api_url(opening, "@", repository->client->revision, "");
    if (!url)
        return false;
    struct pt_digest revision = pt_hash(url, strlen(url));
    pthread_mutex_lock(&lock);
    struct pin *pin = pins;
    while (pin && !pt_digest_equal(pin->revision, revision))
        pin = pin->next;
    if (!pin && ask_for_commit(opening) && (pin = pt_alloc(opening->line.findings, 1, sizeof *pin))) {
        *pin = (struct pin){pins, revision, ""};
        memcpy(pin->commit, repository->commit, PT_SHA1_DIGITS);
        pins = pin;
    }
    pthread_mutex_unlock(&lock);
    repository->commit = pin ? pin->commit : NULL;
    return pin != NULL;
}

static bool add_file(struct opening *opening, const cJSON *entry)
{
    struct pt_hub_repository *repository = opening->repository;
    struct pt_arena *arena = &repository->arena;
    const cJSON *lfs = pt_json_member(entry, "lfs");
    bool is_lfs = cJSON_IsObject(lfs);
    const char *path = pt_json_string(entry, "path");
    const char *git_id = pt_json_string(entry, "oid");
    const char *digest = is_lfs ? pt_json_string(lfs, "oid") : git_id;
    uint64_t size = 0;
    if (!pt_json_says(entry, "type", "file") || !path || !digest || !git_id ||
        !pt_is_hex(git_id, PT_SHA1_DIGITS) || !pt_json_count(pt_json_member(entry, "size"), &size) ||
        size > MAX_FILE_BYTES)
        return refuse_answer(opening, "it lists a file without a path, a size or a digest");
    if (!pt_is_safe_name(path) || strlen(path) >= PATH_MAX - 2)
        return pt_fail(arena->findings, PT_UNSAFE_PATH, repository->name, NULL,
                       "lists \"%.200s\", which is not a path inside the repository", path);
    /* A gated repository lists its files to anyone, with asterisks for their digests. */
    opening->has_hidden_digests |= *digest == '*';
    if (is_lfs && *digest != '*' && !pt_is_hex(digest, PT_SHA256_DIGITS))
        return refuse_answer(opening, "it lists a digest that is no SHA-256");
    struct pt_hub_file file = {pt_arena_string(arena, path), size, pt_arena_string(arena, digest),
                               .git_id = pt_arena_string(arena, git_id)};
    return file.path && file.digest && file.git_id && PT_PUSH(&repository->files, arena->findings, file);
}

static bool add_page(struct opening *opening, const char *url, struct pt_text *next)
{
    cJSON *page = ask(opening, url, next);
    bool ok = page && (cJSON_IsArray(page) || refuse_answer(opening, "it sends no list of files"));
    for (const cJSON *entry = ok ? page->child : NULL; ok && entry; entry = entry->next)
        ok = pt_json_says(entry, "type", "directory") || add_file(opening, entry);
    cJSON_Delete(page);
    return ok;
}

static bool lies_in_a_file(const struct pt_hub_repository *repository, const char *path)
{
    char folder[PATH_MAX];
    memcpy(folder, path, strlen(path) + 1);
    for (char *slash = NULL; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (pt_hub_find(repository, folder))
            return true;
    }
    return false;
}

static bool list_files(struct opening *opening)
{
    struct pt_hub_repository *repository = opening->repository;
    struct pt_findings *findings = opening->line.findings;
    struct pt_text next = {.findings = findings};
    const char *url = api_url(opening, "tree/", repository->commit, "?recursive=true");
    const char *asked[MAX_PAGES + 1] = {NULL};
    bool ok = url != NULL;
    for (int pages = 1; ok && url; pages++) {
        pt_text_clear(&next);
        ok = !pt_is_one_of(url, asked) || refuse_answer(opening, "its pages go round in a circle");
        ok = ok && add_page(opening, asked[pages - 1] = url, &next);
        url = next.size ? pt_arena_string(&repository->arena, next.data) : NULL;
        if (ok && (repository->files.count > MAX_FILES || (url && pages == MAX_PAGES)))
            ok = pt_fail(findings, PT_LIMIT_EXCEEDED, repository->name, NULL,
                         "lists more than %d files or %d pages", MAX_FILES, MAX_PAGES);
    }
    pt_text_free(&next);
    struct pt_hub_file *files = repository->files.items;
    pt_sort(files, repository->files.count, sizeof *files, pt_compare_names);
    for (size_t i = 0; ok && i < repository->files.count; i++)
        ok = ((i == 0 || !pt_equal(files[i - 1].path, files[i].path)) &&
              !lies_in_a_file(repository, files[i].path)) ||
             refuse_answer(opening, "it lists a name twice");
    if (ok && opening->has_hidden_digests)
        pt_report_gated(repository->client, findings);
    return ok && pt_findings_ok(findings);
}

/* Memory that is never written costs nothing, so a command that reads only headers can have small blocks. */
static uint64_t choose_block_size(const struct pt_hub_repository *repository, enum pt_purpose purpose)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < repository->files.count; i++)
        bytes += repository->files.items[i].size;
    bool is_for_headers = purpose == PT_PURPOSE_MEASURE;
    uint64_t size = SMALLEST_BLOCK;
    while (size < LARGEST_BLOCK && bytes / size > (is_for_headers ? MOST_BLOCKS_FOR_HEADERS : MOST_BLOCKS))
        size *= 2;
    return size;
}

static void dispose(struct pt_shared *shared)
{
    struct pt_hub_repository *repository = (struct pt_hub_repository *)shared;
    pt_fetcher_free(repository->fetcher);
    free(repository->files.items);
    pt_arena_free(&repository->arena);
    free(repository);
}

static bool open_repository(struct pt_hub_repository *repository, struct pt_hub_name name,
                            enum pt_purpose purpose)
{
    struct pt_arena *arena = &repository->arena;
    struct pt_hub_client *client = repository->client = pt_arena_alloc(arena, 1, sizeof *client);
    if (!client)
        return false;
    client->name = repository->name = pt_arena_string(arena, name.repository);
    client->revision = pt_arena_string(arena, name.revision ? name.revision : "main");
    if (!client->name || !client->revision || !pt_hub_client_init(client, arena))
        return false;
    struct opening opening = {repository, pt_hub_line(client, NULL, arena->findings), false};
    if (resolve_revision(&opening) && list_files(&opening))
        repository->fetcher = pt_fetcher_new(client, choose_block_size(repository, purpose), arena->findings);
    pt_http_close(&opening.line.http);
    return repository->fetcher != NULL;
}

struct pt_hub_repository *pt_hub_open(struct pt_hub_name name, struct pt_findings *findings)
{
    struct pt_hub_repository *repository = pt_alloc(findings, 1, sizeof *repository);
    if (!repository)
        return NULL;
    /* The caller's list may have errors already. */
    struct pt_findings faults = PT_FINDINGS_INIT;
    *repository = (struct pt_hub_repository){{1, -1, dispose}, .arena.findings = &faults};
    bool ok = open_repository(repository, name, findings->policy.purpose);
    repository->arena.findings = NULL;
    for (const struct pt_finding *fault = faults.first; fault; fault = fault->next)
        pt_report_again(findings, fault, fault->file, NULL, pt_finding_text(fault));
    pt_findings_free(&faults);
    if (!ok)
        pt_hub_close(repository);
    return ok ? repository : NULL;
}

void pt_hub_close(struct pt_hub_repository *repository)
{
    pt_release_shared(repository ? &repository->shared : NULL);
}

const struct pt_hub_file *pt_hub_find(const struct pt_hub_repository *repository, const char *path)
{
    return pt_search((const void *)&path, repository->files.items, repository->files.count,
                     sizeof(struct pt_hub_file), pt_compare_names);
}

uint64_t pt_hub_bytes_fetched(const struct pt_hub_repository *repository)
{
    return pt_fetcher_bytes(repository->fetcher);
}
