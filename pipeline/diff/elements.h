/* A tensor's elements as they are stored, for the types that float32 cannot stand in for. */
#ifndef PT_PIPELINE_DIFF_ELEMENTS_H
#define PT_PIPELINE_DIFF_ELEMENTS_H

#include "formats/rows/values.h"

/* Whether reading it as float32 may round. */
bool pt_is_wide(const struct pt_tensor *tensor);
/* The exact value of one element of such a tensor. */
long double pt_wide_value(const struct pt_tensor *tensor, const uint8_t *element);

/* Bytes of a tensor that has one plane, whether it is decodable or not. The reader serves nothing else. */
bool pt_read_plane(struct pt_value_reader *reader, uint64_t offset, size_t size, uint8_t *bytes);

#endif
