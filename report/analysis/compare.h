/* compare.h: one sheet minus another, with stacks matched as frame_keys.h decides. */
#pragma once
#include "report/analysis/sheet.h"

/* For each stack of the two sides, its number in the difference. The caller frees both. */
struct stack_map {
    uint32_t *from_before, *from_after;
};

/* Has every stack of either side, changed or not, each with `before`. `map` may be NULL. */
struct sheet *compare_sheets(const struct sheet *earlier, const struct sheet *later,
                             struct stack_map *map);
/* The live bytes in massif's "below threshold" leaves. */
int64_t compare_hidden_bytes(const struct snapshot *snapshot);
