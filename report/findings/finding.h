/* finding.h: one cause of growth, and the list of them. */
#pragma once
#include "report/analysis/verdict.h"
#include "report/analysis/view.h"
#include "report/findings/looks.h"

enum finding_kind {
    FINDING_HELD,
    FINDING_LOST,
    FINDING_ALLOCATED, /* by a path, with no holder known */
    FINDING_SLACK,
    FINDING_MAPPING,
    FINDING_THREADS,
    FINDING_LIBRARIES,
    FINDING_SHARED_MEMORY,
    FINDING_COPIED,
    FINDING_RUNTIME_HEAP,
    FINDING_KERNEL,
    FINDING_UNEXPLAINED,
    FINDING_KINDS,
};
extern const char *const finding_kind_names[FINDING_KINDS];

#define NO_VERDICT VERDICT_COUNT /* it takes three looks */

struct finding {
    enum finding_kind kind;
    int64_t bytes;
    int64_t series[LOOK_LIMIT]; /* its bytes at each look, give or take a constant */
    enum verdict verdict;
    int64_t late_bytes; /* what it would have grown by at its present rate, if that is less */
    bool is_slowing, is_dwarfed, may_be_anothers;
    bool is_aside; /* it only makes the sum come out */
    /* Its summary is `subject`, then `count` unless that is 0, then `object`. Processes with the
     * same two texts share a finding. */
    const char *subject, *object;
    int64_t count;
    const char *summary;
    const char *made_in; /* the path that allocated it, if the summary does not say; or NULL */
    const char *doubt;   /* why it may be wrong; NULL if it is sure */
    const char *next;    /* what to do about it; or NULL */
    /* The row of a view by `figure` that it is about, or else NULL. */
    const struct sheet *sheet;
    const struct stack *stack;
    enum figure figure;
    int64_t pid; /* of the process that has the most of it */
    size_t process_count, ended_count;
};

struct finding_list {
    struct finding *items;
    size_t count, capacity;
};

/* Empty when zeroed. */
struct findings {
    const struct filter *filter; /* the caller may set one */
    bool is_of_shrinkage;        /* see findings_of_pair */
    struct finding_list list;    /* ranked; one of them is FINDING_UNEXPLAINED, unless that is 0 */
    struct finding_list largest; /* beside a list of changes: what the memory is */
    int64_t total_bytes;         /* what `list` adds up to */
    int64_t explained_bytes;
    int64_t rss_bytes; /* -1 if unknown. Of a family, pages that it shares count once */
    int64_t live_bytes;
    int64_t least_bytes; /* slower growth than this over the span is not reported */
    bool is_of_change, has_verdicts, has_running_process;
    double span_ms; /* 0 if it is not known */
    size_t look_count, process_count;
    const char *program;
    int64_t pid;
    const char *first_name, *last_name; /* of the snapshots; the first is NULL for one look */
    const char *bill;                   /* the control group's, in words; or NULL */
    bool is_bill_urgent;
    VEC(const char *) warnings, notes;
    VEC(struct sheet *) sheets; /* that the findings point to */
    struct arena arena;
};

static inline bool finding_grows(const struct finding *finding) {
    return finding->verdict == VERDICT_GROWING;
}
