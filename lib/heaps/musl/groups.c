#include "heaps/musl/groups.h"

#include "base/alloc.h"

bool musl_is_page_of_records(const uint64_t head[MUSL_PAGE_HEAD_WORDS]) {
    return head[0] && head[1] % MUSL_PAGE_BYTES == 0 && head[2] == MUSL_RECORDS;
}

struct musl_group musl_group_in(const uint64_t page[MUSL_PAGE_WORDS], uint64_t address,
                                size_t number) {
    enum { WORD_OF_GROUP = 2, WORD_OF_MASKS, WORD_OF_SIZES };
    /* clang-format off */
    static const uint16_t units_of_class[] = {
        1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15, 18, 20, 25, 31, 36, 42, 50, 63, 72, 84, 102, 127,
        146, 170, 204, 255, 292, 340, 409, 511, 584, 682, 818, 1023, 1169, 1364, 1637, 2047,
        2340, 2730, 3276, 4095, 4680, 5460, 6552, 8191};
    /* clang-format on */
    size_t first = MUSL_PAGE_HEAD_WORDS + number * MUSL_RECORD_WORDS;
    const uint64_t *record = page + first;
    uint64_t masks = record[WORD_OF_MASKS], sizes = record[WORD_OF_SIZES];
    uint64_t last_slot = sizes & 31, class = sizes >> 6 & 63, pages = sizes >> 12;
    struct musl_group group = {.address = record[WORD_OF_GROUP],
                               .record = address + first * 8,
                               .slot_count = (uint32_t)last_slot + 1,
                               .free_slots = (uint32_t)(masks | masks >> 32)};
    if (group.address % MUSL_UNIT || group.address >> 56 || pages >> 36)
        return group;
    group.mapped_bytes = pages * MUSL_PAGE_BYTES;
    if (pages && !last_slot)
        group.slot_bytes = group.mapped_bytes - MUSL_UNIT;
    else if (class < COUNT_OF(units_of_class))
        group.slot_bytes = (uint64_t)units_of_class[class] * MUSL_UNIT;
    return group;
}
