/* evidence.h: one process's looks, as the parts of report/findings/ share them. A finding is a row
 * of the difference between the first look and the last, so it agrees with `diff`; the looks
 * between only give it a verdict. */
#pragma once
#include "base/text.h"
#include "report/analysis/compare.h"
#include "report/analysis/view_result.h"
#include "report/findings/finding.h"

enum {
    LEAST_HEAP_BYTES = 16 << 10,  /* of a finding about blocks, which are counted exactly */
    LEAST_PAGE_BYTES = 256 << 10, /* of one about pages, which come and go */
    NOTABLE_BYTES = 1 << 20,
};

struct evidence {
    struct findings *findings; /* has the arena, and keeps the sheets */
    struct finding_list list;
    const struct looks *looks; /* NULL if there is only a difference */
    size_t count;              /* of the balances; 1 is a size, and more are a change */
    struct balance balances[LOOK_LIMIT];
    double times[LOOK_LIMIT];
    const struct sheet *sheet; /* the only look, or else the difference */
    struct balance change;     /* or, of the only look, its balance */
    bool has_holders;
    /* For each of several looks, by its stack: the stack of `sheet` that it is, or UINT32_MAX. */
    uint32_t *stacks_of[LOOK_LIMIT];
    struct sheet *own_sheet;
};

struct evidence evidence_of_looks(struct findings *findings, const struct looks *looks);
struct evidence evidence_of_difference(struct findings *findings, const struct sheet *difference);
/* Frees all but its list. */
void evidence_release(struct evidence *evidence);

static inline bool evidence_is_change(const struct evidence *evidence) {
    return evidence->count > 1;
}
/* " more" for a change, and else "". */
static inline const char *evidence_more(const struct evidence *evidence) {
    if (evidence->findings->is_of_shrinkage)
        return " fewer";
    return evidence_is_change(evidence) ? " more" : "";
}

struct rows {
    struct view_result viewed; /* the findings keep its sheet */
    struct finding_list list;  /* the largest that did not shrink, each with its row and series */
};
/* The view is that of a report for people, with the grouping, metric and depth of `view`. */
struct rows evidence_rows(struct evidence *evidence, struct view view);
void rows_release(struct rows *rows);
/* The sum of a figure of that look over the stacks of that row; with no looks, its change. */
int64_t evidence_figure(const struct evidence *evidence, const struct rows *rows,
                        const struct stack *row, size_t look, enum figure figure);
/* Corrects the verdict on a row whose blocks a garbage collector frees. */
void evidence_judge_collected(const struct evidence *evidence, const struct rows *rows,
                              struct finding *finding);

/* A finding of that kind whose series is a kind of memory, or a fact. */
struct finding evidence_of_kind(const struct evidence *evidence, enum finding_kind kind,
                                enum memory_kind memory);
struct finding evidence_of_fact(const struct evidence *evidence, enum finding_kind kind,
                                enum fact fact);
struct finding evidence_of_live_heap(const struct evidence *evidence);
/* Whether its row is a group of mappings, which has a label and no path. */
bool finding_is_of_group(const struct finding *finding);
/* The least change that counts, given how few the looks are. */
int64_t evidence_least(const struct evidence *evidence, int64_t least);
/* Sets its bytes from its series. */
void evidence_measure(const struct evidence *evidence, struct finding *finding);
/* Adds the series and the bytes of `other`, times `sign`. */
void finding_add(struct finding *finding, const struct finding *other, int sign);
/* Gives it a verdict. A change of less than `least` is steady. */
void evidence_judge(const struct evidence *evidence, struct finding *finding, int64_t least);
/* Judges it, and tells whether it deserves a place in the list. */
bool evidence_admits(const struct evidence *evidence, struct finding *finding, int64_t least);
/* Adds it to the list; as an aside, if it is too small to be admitted but not to be told. */
void evidence_add_or_set_aside(struct evidence *evidence, struct finding finding, int64_t least);
/* The frames of its row as one line; NULL if it has none. */
const char *evidence_path(struct evidence *evidence, const struct finding *finding);

/* Gives a finding whose row has a holder its words. */
void evidence_describe_holder(struct evidence *evidence, const struct rows *rows,
                              struct finding *finding);

/* Each adds its findings to the list: those of blocks and slack, and those of all else. */
void findings_add_heap(struct evidence *evidence);
/* Gives the part of them that RSS does not count. */
struct finding findings_add_outside(struct evidence *evidence);
