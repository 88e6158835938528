#include "report/analysis/bill.h"

#include "base/text.h"

#include <sys/param.h>

static const char *const part_names[] = {[FACT_CGROUP_ANON_BYTES] = "anonymous",
                                         [FACT_CGROUP_FILE_BYTES] = "page cache",
                                         [FACT_CGROUP_SHMEM_BYTES] = "shared memory",
                                         [FACT_CGROUP_KERNEL_BYTES] = "kernel memory"};

static int largest_first(const void *left, const void *right, void *facts) {
    enum fact a = *(const enum fact *)left, b = *(const enum fact *)right;
    const int64_t *amounts = facts;
    if (amounts[a] != amounts[b])
        return ORDER(amounts[b], amounts[a]);
    return ORDER(a, b);
}

static const char *add_parts(struct arena *home, const char *text, const struct balance *balance,
                             bool sign) {
    enum fact parts[] = {FACT_CGROUP_ANON_BYTES, FACT_CGROUP_FILE_BYTES, FACT_CGROUP_SHMEM_BYTES,
                         FACT_CGROUP_KERNEL_BYTES};
    qsort_r(parts, COUNT_OF(parts), sizeof *parts, largest_first, (void *)balance->facts);
    const char *separator = ":";
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        int64_t bytes = balance->facts[parts[i]];
        if (!bytes)
            continue;
        text = arena_printf(home, "%s%s %s %s", text, separator, part_names[parts[i]],
                            text_bytes(bytes, sign).text);
        separator = ",";
    }
    return text;
}

/* At the limit the kernel first drops page cache, so that buys time if it is not what grows. */
static const char *forecast(struct arena *home, const struct balance *now,
                            const struct balance *change) {
    enum { LEAST_GROWTH_BYTES = 1 << 20 }; /* the kernel charges in batches */
    const int64_t *grown = change->facts;
    int64_t room = now->facts[FACT_CGROUP_LIMIT_BYTES] - now->facts[FACT_CGROUP_USED_BYTES];
    int64_t growth = grown[FACT_CGROUP_USED_BYTES] - grown[FACT_CGROUP_FILE_BYTES];
    const char *remark = "";
    if (growth < LEAST_GROWTH_BYTES) {
        growth = grown[FACT_CGROUP_USED_BYTES];
        remark = ", and the kernel then drops page cache";
    } else {
        room += now->facts[FACT_CGROUP_FILE_BYTES];
        if (grown[FACT_CGROUP_KERNEL_BYTES] > growth / 2)
            remark = "; the kernel can reclaim dentries and inodes then, but not sockets, pipes or "
                     "page tables";
    }
    if (growth < LEAST_GROWTH_BYTES || grown[FACT_TIME_MS] <= 0)
        return "";
    double ms = (double)MAX(room, 0) / (double)growth * (double)grown[FACT_TIME_MS];
    return arena_printf(home, "; at this rate it meets the limit in %s%s", text_duration(ms).text,
                        remark);
}

static bool is_of_one_group(const struct balance *before, const struct balance *now) {
    return before && balance_knows(before, FACT_CGROUP_USED_BYTES) &&
           balance_knows(now, FACT_CGROUP_USED_BYTES) &&
           before->facts[FACT_RUN_ID] == now->facts[FACT_RUN_ID];
}

const char *bill_text(struct arena *home, const struct balance *before, const struct balance *now) {
    if (!balance_knows(now, FACT_CGROUP_LIMIT_BYTES))
        return NULL;
    const char *level = arena_printf(home, "%s of its %s limit",
                                     text_bytes(now->facts[FACT_CGROUP_USED_BYTES], false).text,
                                     text_bytes(now->facts[FACT_CGROUP_LIMIT_BYTES], false).text);
    if (!is_of_one_group(before, now))
        return add_parts(home, arena_printf(home, "control group %s", level), now, false);
    struct balance change = balance_change(before, now);
    const char *text =
        arena_printf(home, "control group %s, to %s",
                     text_bytes(change.facts[FACT_CGROUP_USED_BYTES], true).text, level);
    return arena_printf(home, "%s%s", add_parts(home, text, &change, true),
                        forecast(home, now, &change));
}

bool bill_is_urgent(const struct balance *before, const struct balance *now) {
    enum { PARTS_OF_LIMIT = 50 };
    if (!is_of_one_group(before, now))
        return false;
    struct balance change = balance_change(before, now);
    int64_t growth =
        change.facts[FACT_CGROUP_USED_BYTES] - MIN(change.facts[FACT_CGROUP_FILE_BYTES], 0);
    return growth >= now->facts[FACT_CGROUP_LIMIT_BYTES] / PARTS_OF_LIMIT;
}
