#include "base/hub/curl.h"

#include <dlfcn.h>
#include <string.h>

#define LIBRARY "libcurl.so.4"

static struct pt_curl curl;
static bool is_loaded;

static bool bind_function(void *library, const char *name, void *member)
{
    void *address = dlsym(library, name);
    memcpy(member, (const void *)&address, sizeof address);
    return address != NULL;
}

static void load(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    bool ok = library != NULL;
#define BIND(name) ok = ok && bind_function(library, "curl_" #name, (void *)&curl.name);
    PT_CURL_FUNCTIONS(BIND)
#undef BIND
    is_loaded = ok && curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

const struct pt_curl *pt_load_curl(struct pt_findings *findings)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (!is_loaded)
        pt_report_advised(findings, PT_NETWORK_ERROR, "Install libcurl: on Debian, the package libcurl4.",
                          NULL, NULL, "the Hub is read through " LIBRARY ", which cannot be loaded");
    return is_loaded ? &curl : NULL;
}
