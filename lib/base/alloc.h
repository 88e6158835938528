/* alloc.h: malloc that exits with status 2 when memory runs out, and growing arrays. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

_Noreturn void out_of_memory(void);
__attribute__((returns_nonnull)) void *must_calloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *must_realloc(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) char *must_strdup(const char *text);
/* qsort that accepts an empty array's null pointer. */
void sort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *));

/* A growing array, empty when zeroed. Pushing may move the items. */
#define VEC(...)                                                                                   \
    struct {                                                                                       \
        __VA_ARGS__ *items;                                                                        \
        size_t count, capacity;                                                                    \
    }
#define VEC_RESERVE(vec, wanted)                                                                   \
    ((wanted) > (vec).capacity || !(vec).items                                                     \
         ? (void)((vec).items = vec_grow((vec).items, &(vec).capacity, (wanted),                   \
                                         sizeof(__typeof__(*(vec).items))))                        \
         : (void)0)
#define VEC_PUSH(vec, ...)                                                                         \
    do {                                                                                           \
        __typeof__(*(vec).items) pushed_ = __VA_ARGS__;                                            \
        VEC_RESERVE(vec, (vec).count + 1);                                                         \
        (vec).items[(vec).count++] = pushed_;                                                      \
    } while (0)
/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `item` */
#define VEC_EACH(item, vec)                                                                        \
    for (__typeof__(*(vec).items) *item = (vec).items;                                             \
         (item) && (item) < (vec).items + (vec).count; (item)++)
/* NOLINTEND(bugprone-macro-parentheses) */
/* Keeps the order of the rest. */
#define VEC_REMOVE(vec, at)                                                                        \
    vec_remove((vec).items, &(vec).count, at, sizeof(__typeof__(*(vec).items)))
#define VEC_SORT(vec, compare)                                                                     \
    sort((vec).items, (vec).count, sizeof(__typeof__(*(vec).items)), compare)
#define VEC_FREE(vec) (free((vec).items), (vec).items = NULL, (vec).count = (vec).capacity = 0)
/* Three-way comparison that cannot overflow. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

void vec_remove(void *items, size_t *count, size_t at, size_t size);
__attribute__((returns_nonnull)) void *vec_grow(void *items, size_t *capacity, size_t wanted,
                                                size_t size);
