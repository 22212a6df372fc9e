/* Digests as members of a JSON object: 32 hex digits. */
#ifndef PT_CLI_DIGEST_JSON_H
#define PT_CLI_DIGEST_JSON_H

#include "base/hash.h"
#include "base/json.h"
#include "base/json_writer.h"

bool pt_json_digest(const cJSON *item, struct pt_digest *digest);
void pt_json_put_digest(struct pt_json_writer *json, const char *key, struct pt_digest digest);

#endif
