/* dict_entries.h: the entries of a dict. Its keys are in a block of their own, after a header and
 * the indices of its hash table. Instances of one class share theirs, and have the values apart. */
#pragma once
#include "heaps/python/interpreter.h"

struct dict_entries {
    uint64_t keys;   /* where the header is */
    uint64_t first;  /* where the first entry is */
    uint64_t count;  /* that there is room for; those not in use are zeros */
    unsigned words;  /* of each: a hash if they are three, a key, and a value */
    uint64_t values; /* where they are, if that is apart; else 0 */
};

/* Both give none if the header makes no sense. */
struct dict_entries python_entries_of_keys(struct interpreter *python, uint64_t keys);
struct dict_entries python_entries_of_dict(struct interpreter *python, uint64_t dict);
/* Where the first value is in what a dict or an instance points to for its values. */
uint64_t python_first_value(const struct interpreter *python, uint64_t values);
/* The value of a key that is a name, among the first thousands; or 0. */
uint64_t python_look_up(struct interpreter *python, uint64_t dict, const char *name);

static inline uint64_t entry_key_place(const struct dict_entries *entries, uint64_t number) {
    return entries->first + (number * entries->words + entries->words - 2) * 8;
}

/* Of an entry that has a key. */
static inline uint64_t entry_value_place(const struct dict_entries *entries, uint64_t number) {
    if (entries->values)
        return entries->values + number * 8;
    return entry_key_place(entries, number) + 8;
}
