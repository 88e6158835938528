/* memory_groups.h: the resident memory that no call stack accounts for, by name. With the stacks'
 * resident bytes and the tracer's, a snapshot's groups add up to RSS and the unmapped shared
 * memory. */
#pragma once
#include "snapshot/snapshot.h"

extern const char *const memory_kind_names[MEMORY_KINDS];

/* What a stack has for its allocator, if it started threads or loaded libraries. */
#define THREAD_STARTER "pthread_create"
#define LIBRARY_LOADER "dlopen"
enum memory_kind memory_kind_of(const struct stack *stack);

/* The snapshot's group of that kind, name and size; a new one is empty. It is valid until the next
 * call. */
struct memory_group *memory_groups_find_or_add(struct snapshot *snapshot,
                                               const struct memory_group *like);
/* Adds to the figures of the group that is like it. */
void memory_groups_add(struct snapshot *snapshot, struct memory_group group);
/* Replaces the snapshot's groups with these, which are put in order. Past MEMORY_GROUP_LIMIT, the
 * smallest are joined by their folder, or else by their kind. */
void memory_groups_set(struct snapshot *snapshot, struct memory_group *groups, size_t count);
/* The largest first. */
void memory_groups_sort(struct snapshot *snapshot);
/* Joins the groups of one name that have fewer than `fewest` mappings of their size. */
void memory_groups_join_sizes(struct snapshot *snapshot, int64_t fewest);
