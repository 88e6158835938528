/* group_rows.h: makes rows of the memory that has no stack, so that every view by resident or
 * private bytes has all there is. */
#pragma once
#include "report/analysis/sheet.h"

enum group_rows_style {
    GROUP_ROWS_WITH_COUNTS,
    GROUP_ROWS_OF_SERIES, /* each group has the same label in every snapshot */
};

/* Replaces the sheet's groups by stacks, each of one label, and adds them to its totals. `kinds`
 * has a bit for each kind that is wanted. */
void group_rows_add(struct sheet *sheet, enum group_rows_style style, unsigned kinds);
#define ALL_MEMORY_KINDS ((1U << MEMORY_KINDS) - 1)
/* The figure's total with the groups. */
int64_t group_rows_total(const struct snapshot *snapshot, enum figure figure);
/* Mappings of one size make a group of their own from this many on. The kernel joins neighbours, so
 * one that merely grows has a new size each time. */
enum { FEWEST_OF_ONE_SIZE = 3 };
