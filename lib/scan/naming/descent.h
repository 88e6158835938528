/* descent.h: what the word at an offset in a type may mean. */
#pragma once
#include "scan/naming/shape.h"

enum {
    NESTING_LIMIT = 48,        /* of types in types */
    DESCENT_STEP_LIMIT = 4096, /* since unions multiply */
};

/* `link` lacks its shape, its label and `is_spare`. `to` is zeroed unless the word is a pointer by
 * its type. `label` lasts only for the call. */
typedef void meaning_visitor(void *context, struct link link, struct shape to, const char *label);
/* Visits each meaning of the word at `offset` in the shape's element; only a union has several.
 * `payload` is the struct that the block is shown as, or NULL. */
void descent_list_meanings(struct types *types, struct shape shape, const struct type *payload,
                           uint64_t offset, meaning_visitor *visit, void *context);

bool type_has_members(const struct type *type);
/* Whether its last member is a flexible array. */
bool type_ends_in_tail(struct types *types, struct type *type);
