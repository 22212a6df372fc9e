#include "formats/tokenizer/base64.h"

#include "base/memory.h"

static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool pt_decode_base64(char *text, size_t *size)
{
    size_t count = strspn(text, digits);
    size_t padding = strspn(text + count, "=");
    if (text[count + padding] || padding > 2 || (count + padding) % 4)
        return false;
    uint32_t bits = 0;
    *size = 0;
    for (size_t i = 0; i < count; i++) {
        bits = (bits & 0xFF) << 6 | (uint32_t)(strchr(digits, text[i]) - digits);
        /* Each digit of a group but the first completes a byte. */
        if (i % 4)
            text[(*size)++] = (char)(bits >> (6 - 2 * (i % 4)));
    }
    return true;
}

void pt_encode_base64(struct pt_text *text, const uint8_t *bytes, size_t size)
{
    for (size_t at = 0; at < size; at += 3) {
        size_t count = PT_MIN(size - at, (size_t)3);
        uint32_t bits = 0;
        for (size_t i = 0; i < count; i++)
            bits |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        char group[] = "====";
        for (size_t i = 0; i <= count; i++)
            group[i] = digits[bits >> (18 - 6 * i) & 63];
        pt_text_add(text, group);
    }
}
