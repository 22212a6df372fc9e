/* What the environment says about the Hub, read as huggingface_hub reads it. */
#ifndef PT_BASE_HUB_SETTINGS_H
#define PT_BASE_HUB_SETTINGS_H

#include "base/memory.h"

#define PT_HUB_ENTRY_PREFIX "models--"

struct pt_hub_settings {
    const char *endpoint;     /* with no slash at its end */
    const char *token;        /* NULL for none */
    const char *token_source; /* the variable or the file that has it */
    const char *certificates; /* a file of them; NULL for the system's */
    /* How long a server may be silent, when it is asked about files and when it sends one. */
    double answer_seconds, body_seconds;
};

/* Fails if the environment says to stay offline. `given` is for that message. */
bool pt_read_hub_settings(struct pt_hub_settings *settings, const char *given, struct pt_arena *arena);

/* HF_ENDPOINT as it is set, or else the Hub's own address. */
const char *pt_hub_endpoint(void);
/* The entry of ORG/NAME in huggingface_hub's cache: CACHE/models--ORG--NAME. It need not exist. */
const char *pt_hub_cache_entry(const char *repository, struct pt_arena *arena);

#endif
