/* groups.h: how mallocng, musl's malloc from 1.2.1 on, lays out its heap.
 *
 * A group is up to 32 slots of one size. It has a mapping of its own, or lies in a slot of a larger
 * group. Its record is elsewhere, in a page of records, and says which slots are free:
 *
 *     record { links, group, available, freed, sizes }  <-->  group { record, …, slot, slot, … }
 */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MUSL_PAGE_BYTES = 4096, MUSL_PAGE_WORDS = MUSL_PAGE_BYTES / 8, MUSL_UNIT = 16 };
enum { MUSL_PAGE_HEAD_WORDS = 3, MUSL_RECORD_WORDS = 5, MUSL_RECORDS = 101 };

struct musl_group {
    uint64_t address, record;
    uint64_t slot_bytes, mapped_bytes; /* the second is 0 unless it has a mapping of its own */
    uint32_t slot_count, free_slots;   /* a bit for each */
};

/* By its first words: a secret, the next page, and how many records it has. */
bool musl_is_page_of_records(const uint64_t head[MUSL_PAGE_HEAD_WORDS]);
/* The group of that record in the page at `address`. Its own address is 0 if the record is not in
 * use, and its slots have no bytes if the record is impossible. */
struct musl_group musl_group_in(const uint64_t page[MUSL_PAGE_WORDS], uint64_t address,
                                size_t number);
