/* Sorting many names that share long prefixes, as those of tensors do. */
#ifndef PT_BASE_NAME_SORT_H
#define PT_BASE_NAME_SORT_H

#include "base/findings.h"

/* Sorts fewer than 2^32 items whose first member is their name, as pt_compare_names() orders them. Items of
 * one name keep their order. False if memory ran out. */
bool pt_sort_by_name(void *items, size_t count, size_t size, struct pt_findings *findings);

#endif
