/* dicts.h: gives the shapes of dicts' entries, and of the attributes of instances. A path shows a
 * dict's keys only where it is a namespace: they are then names, and elsewhere the program's data.
 */
#pragma once
#include "heaps/python/containers.h"

/* Only its parts. */
void python_describe_entries(struct python_heap *heap, uint64_t dict);
/* The keys that the instances of a class share. */
void python_describe_shared_keys(struct python_heap *heap, uint64_t keys);

/* May make a root of a variable, which its namespace then does not hold; and says whether it has.
 */
struct variable_taker {
    bool (*take)(void *context, uint32_t name, uint64_t value);
    void *context;
};
/* The dict itself too, which a path does not show. `taker` may be NULL. A later call replaces an
 * earlier one only if it has a taker. */
void python_describe_namespace(struct python_heap *heap, struct python_object dict,
                               const struct variable_taker *taker);

/* Sets a word for each of the shared keys, from `offset` on. */
void python_mark_values(struct python_heap *heap, uint64_t keys, uint64_t offset);
/* For values that have a block of their own. `first` is where the first one is. */
void python_describe_values(struct python_heap *heap, uint64_t keys, uint64_t first);
/* Sets `is_in_code`, which the others need. */
void python_find_names_in_code(struct python_heap *heap);
