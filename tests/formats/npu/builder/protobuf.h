/* Writes protobuf messages. Start one zeroed. */
#ifndef PT_TESTS_FORMATS_NPU_BUILDER_PROTOBUF_H
#define PT_TESTS_FORMATS_NPU_BUILDER_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

struct npu_message {
    uint8_t *bytes;
    size_t size, capacity;
};

/* A number with no key, as in a packed list. */
void npu_put_varint(struct npu_message *message, uint64_t value);
void npu_put_integer(struct npu_message *message, unsigned field, uint64_t value);
void npu_put_float(struct npu_message *message, unsigned field, float value);
void npu_put_bytes(struct npu_message *message, unsigned field, const void *bytes, size_t size);
void npu_put_string(struct npu_message *message, unsigned field, const char *text);
/* These two free the message that they write, and leave it empty. */
void npu_put_message(struct npu_message *message, unsigned field, struct npu_message *inner);
void npu_save_message(struct npu_message *message, const char *folder, const char *name);

#endif
