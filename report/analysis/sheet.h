/* sheet.h: what every report is made from: a snapshot, with what reports know of it besides.
 *
 *     snapshot -- holder_rows.h, select.h --> sheet -- compare.h --> sheet
 *              -- view_result.h --> rows
 *
 * Each stack of the snapshot is one row. */
#pragma once
#include "report/analysis/balance.h"
#include "sources/source.h"

struct row {
    int64_t *before;      /* in a difference, the figures that it starts from; else NULL */
    uint32_t holder;      /* once the stacks have been split by it: a leaf; else 0 */
    uint32_t doubted;     /* in a view by holder: where a doubt on some of its bytes starts, or 0 */
    int64_t doubt_lead;   /* by how much those bytes are more than the others */
    int64_t lender_bytes; /* in a view by holder: of the largest stack in it */
    uint8_t memory_kind;  /* in a view by pages: what most of it is */
    uint8_t optimised_language; /* in a view: of its first frame, if a JIT has optimised that */
    const char *inlined;      /* the functions that are known to have been inlined there; or NULL */
    bool has_nameless_callee; /* in a view: its first frame called methods that have no names */
    bool has_restored_frames; /* in a view: see earlier_stacks.h */
    bool frees_late;          /* in a view: its first frame is of a language whose collector does */
    bool has_other_paths;     /* a view has added other functions' blocks of that holder to it */
    bool is_shortened;        /* a view has left out outer frames */
    bool may_be_hidden; /* in a difference: one side may have it under another tool's threshold */
};

/* How the frames of two snapshots were paired. */
enum matching {
    MATCH_NONE,       /* there was only one */
    MATCH_BY_OFFSET,  /* one build of ours */
    MATCH_BY_ADDRESS, /* one run of another tool's */
    MATCH_BY_NAME,
    MATCHINGS,
};
extern const char *const matching_names[MATCHINGS];

/* In a difference, the figures of the snapshot and of the members are changes, and its texts are
 * those of the later side. */
struct difference {
    const char *before_name, *before_label;
    bool has_lost_members; /* processes ended between its two sides */
    struct balance before, after;
};

struct sheet {
    struct snapshot *snapshot;     /* its arena has all that the sheet points to */
    VEC(struct row) rows;          /* by stack. Those past the end are zeroed: see sheet_row */
    struct family_members members; /* of a family's sum */
    struct difference *difference; /* NULL unless it is one */
    enum matching matched_by;
    const char *live_title; /* what the live figures are, if not the whole heap */
    int64_t unsure_bytes;   /* left out of a choice by age, though they may belong */
};

/* Takes over the snapshot and the members. `members` may be NULL. It gives NULL for a NULL
 * snapshot. */
struct sheet *sheet_new(struct snapshot *snapshot, struct family_members *members);
/* Loads the entry with source_load, and with its members. NULL on failure. */
struct sheet *sheet_load(struct source *source, const struct source_entry *entry,
                         struct error *err);
/* With all of `from` but its stacks, and what refers to those. */
struct sheet *sheet_like(const struct sheet *from);
void sheet_free(struct sheet *sheet);
/* Frees all but its snapshot. It gives NULL for a NULL sheet. */
struct snapshot *sheet_take_snapshot(struct sheet *sheet);

/* Borrows the snapshot, only to be read. There is nothing to free. */
static inline struct sheet sheet_of(const struct snapshot *snapshot) {
    return (struct sheet){.snapshot = (struct snapshot *)snapshot};
}

/* `stack` is one of its snapshot's own, and no copy. */
static inline const struct row *sheet_row(const struct sheet *sheet, const struct stack *stack) {
    static const struct row plain;
    size_t number = (size_t)(stack - sheet->snapshot->stacks.items);
    return number < sheet->rows.count ? &sheet->rows.items[number] : &plain;
}

/* The row of the stack with that number, to be changed. It is valid until the next call. */
struct row *sheet_edit_row(struct sheet *sheet, size_t number);

/* What that figure of the stack was on the earlier side of a difference; else 0. */
static inline int64_t sheet_before(const struct sheet *sheet, const struct stack *stack,
                                   enum figure figure) {
    const int64_t *before = sheet_row(sheet, stack)->before;
    return before ? before[figure] : 0;
}

/* Of a difference. */
static inline struct balance sheet_change(const struct sheet *sheet) {
    return balance_change(&sheet->difference->before, &sheet->difference->after);
}
