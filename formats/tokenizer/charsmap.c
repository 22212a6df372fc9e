#include "formats/tokenizer/charsmap.h"

#include "base/bytes.h"
#include "base/text.h"

static uint32_t word_at(struct pt_charsmap map, size_t index)
{
    return (uint32_t)pt_load_le(map.bytes + 4 * index, 4);
}

bool pt_charsmap_is_whole(struct pt_charsmap map)
{
    if (map.size <= 8)
        return map.size == 0;
    uint32_t trie = word_at(map, 0);
    return trie > 0 && trie % 4 == 0 && trie < map.size - 4 && map.bytes[map.size - 1] == '\0';
}

/* A node holds its label in bits 0 to 7, whether it ends a rule in bit 8, and the offset of its children from
 * bit 10, shifted by 8 more if bit 9 is set. Past the trie it reads as 0. */
static uint32_t node_at(struct pt_charsmap map, uint32_t index)
{
    return index < word_at(map, 0) / 4 ? word_at(map, (size_t)index + 1) : 0;
}

static uint32_t children_of(uint32_t node)
{
    return node >> 10 << (node & 1 << 9 ? 8 : 0);
}

/* Where a rule ends, child 0 holds the offset of its replacement below bit 31, which is set. */
static bool becomes_space(struct pt_charsmap map, uint8_t byte)
{
    const uint32_t is_value = UINT32_C(1) << 31;
    uint32_t index = children_of(node_at(map, 0)) ^ byte;
    uint32_t node = node_at(map, index);
    if ((node & (is_value | 0x1FF)) != (0x100U | byte))
        return false;
    uint64_t offset = UINT64_C(4) + word_at(map, 0) + (node_at(map, index ^ children_of(node)) & ~is_value);
    return offset < map.size && pt_equal((const char *)map.bytes + offset, " ");
}

bool pt_charsmap_blanks_breaks(struct pt_charsmap map)
{
    return map.size && becomes_space(map, '\t') && becomes_space(map, '\n') && becomes_space(map, '\r');
}
