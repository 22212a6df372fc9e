#include "cli/digest_json.h"

#include <stdlib.h>

enum { HALF_DIGITS = PT_DIGEST_BYTES };

bool pt_json_digest(const cJSON *item, struct pt_digest *digest)
{
    const char *text = cJSON_GetStringValue(item);
    if (!text || strspn(text, "0123456789abcdefABCDEF") != PT_DIGEST_TEXT_SIZE - 1 ||
        text[PT_DIGEST_TEXT_SIZE - 1] != '\0')
        return false;
    char high[HALF_DIGITS + 1] = {0};
    memcpy(high, text, HALF_DIGITS);
    *digest = (struct pt_digest){strtoull(high, NULL, 16), strtoull(text + HALF_DIGITS, NULL, 16)};
    return true;
}

void pt_json_put_digest(struct pt_json_writer *json, const char *key, struct pt_digest digest)
{
    char text[PT_DIGEST_TEXT_SIZE];
    pt_json_put_string(json, key, pt_digest_text(digest, text));
}
