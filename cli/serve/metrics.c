#include "cli/serve/metrics.h"

#include "base/text.h"

#include <inttypes.h>

enum metric {
    METRIC_LIVE_BYTES,
    METRIC_LIVE_BLOCKS,
    METRIC_ALLOCATED_BYTES,
    METRIC_RSS_BYTES,
    METRIC_SLACK_BYTES,
    METRIC_PRIVATE_BYTES,
    METRIC_PROPORTIONAL_BYTES,
    METRIC_MAPPED_BYTES,
    METRIC_COPIED_BYTES,
    METRIC_SWAP_BYTES,
    METRIC_UNMAPPED_SHMEM_BYTES,
    METRIC_THREADS,
    METRIC_EXACT,
    METRIC_UP,
    METRIC_COUNT,
};

static const struct {
    const char *name, *type, *help;
} metrics[METRIC_COUNT] = {
    [METRIC_LIVE_BYTES] =
        {.name = "live_bytes",
         .type = "gauge",
         .help = "Bytes that are allocated and not yet freed, inherited ones included."},
    [METRIC_LIVE_BLOCKS] =
        {.name = "live_blocks",
         .type = "gauge",
         .help = "Blocks that are allocated and not yet freed, inherited ones included."},
    [METRIC_ALLOCATED_BYTES] = {.name = "allocated_bytes_total",
                                .type = "counter",
                                .help = "Bytes allocated since tracing began."},
    [METRIC_RSS_BYTES] = {.name = "rss_bytes", .type = "gauge", .help = "Resident memory."},
    [METRIC_SLACK_BYTES] =
        {.name = "slack_bytes",
         .type = "gauge",
         .help = "Resident memory that the allocator holds, and that is in no live block."},
    [METRIC_PRIVATE_BYTES] = {.name = "private_bytes",
                              .type = "gauge",
                              .help = "Resident memory that no other process maps."},
    [METRIC_PROPORTIONAL_BYTES] =
        {.name = "proportional_bytes",
         .type = "gauge",
         .help = "Resident memory, with each shared page divided among the processes that map it."},
    [METRIC_MAPPED_BYTES] = {.name = "mapped_bytes",
                             .type = "gauge",
                             .help =
                                 "Bytes that the program has mapped for itself, resident or not."},
    [METRIC_COPIED_BYTES] = {.name = "copied_bytes",
                             .type = "gauge",
                             .help =
                                 "Inherited blocks and mappings whose pages are no longer shared."},
    [METRIC_SWAP_BYTES] = {.name = "swap_bytes",
                           .type = "gauge",
                           .help = "Memory that is swapped out."},
    [METRIC_UNMAPPED_SHMEM_BYTES] =
        {.name = "unmapped_shmem_bytes",
         .type = "gauge",
         .help = "Open memfds and deleted tmpfs files, as far as they are in no RSS."},
    [METRIC_THREADS] = {.name = "threads", .type = "gauge", .help = "Threads that are running."},
    [METRIC_EXACT] = {.name = "exact",
                      .type = "gauge",
                      .help = "1 if the figures are exact, 0 if they are estimates or incomplete."},
    [METRIC_UP] = {.name = "up",
                   .type = "gauge",
                   .help = "1 if the figures are of now, 0 if the collector does not answer or "
                           "they are from a file."},
};

static int64_t figure_of(const struct member *member, enum member_figure figure) {
    return member_has(member, figure) ? member->figures[figure] : -1;
}

/* Below 0 if it is not known. */
static int64_t value_of(const struct reading *reading, enum metric metric) {
    if (!reading->has_figures && metric != METRIC_UP)
        return -1;
    const struct member *member = &reading->member;
    const int64_t values[] = {
        [METRIC_LIVE_BYTES] = member->live_bytes,
        [METRIC_LIVE_BLOCKS] = member->live_blocks,
        [METRIC_ALLOCATED_BYTES] = member->allocated_bytes,
        [METRIC_RSS_BYTES] = member->rss_bytes,
        [METRIC_SLACK_BYTES] = member->slack_bytes,
        [METRIC_PRIVATE_BYTES] = figure_of(member, MEMBER_PRIVATE_BYTES),
        [METRIC_PROPORTIONAL_BYTES] = figure_of(member, MEMBER_PROPORTIONAL_BYTES),
        [METRIC_MAPPED_BYTES] = figure_of(member, MEMBER_MAPPED_BYTES),
        [METRIC_COPIED_BYTES] = figure_of(member, MEMBER_COPIED_BYTES),
        [METRIC_SWAP_BYTES] = figure_of(member, MEMBER_SWAP_BYTES),
        [METRIC_UNMAPPED_SHMEM_BYTES] = figure_of(member, MEMBER_UNMAPPED_SHMEM_BYTES),
        [METRIC_THREADS] = figure_of(member, MEMBER_THREADS),
        [METRIC_EXACT] = reading->is_exact,
        [METRIC_UP] = reading->snap.count != 0,
    };
    _Static_assert(COUNT_OF(values) == METRIC_COUNT, "one for each");
    return values[metric];
}

/* Arguments may hold secrets, and metrics travel far. A title such as "nginx: worker" ends its name
 * with a colon. */
static const char *program_of(struct arena *home, const char *command) {
    size_t length = strcspn(command, " ");
    if (length && command[length - 1] == ':')
        length--;
    return text_basename(arena_strndup(home, command, length));
}

static const char *labels_of(struct arena *home, const struct member *member) {
    struct buffer safe = {0}, labels = {0};
    text_add_safe(&safe, program_of(home, member->command));
    buffer_printf(&labels, "{pid=\"%" PRId64 "\",command=\"", member->pid);
    for (const char *at = buffer_text(&safe); *at; at++) {
        if (*at == '"' || *at == '\\')
            buffer_add_byte(&labels, '\\');
        buffer_add_byte(&labels, *at);
    }
    const char *text = arena_printf(home, "%s\"}", buffer_text(&labels));
    VEC_FREE(safe);
    VEC_FREE(labels);
    return text;
}

void metrics_write(struct buffer *out, const struct present *present, int pid) {
    struct arena arena = {0};
    struct names labels = {0};
    VEC(size_t) chosen = {0};
    /* A folder may have one pid twice, and a series must not come twice: the younger stands. */
    for (size_t i = 0; i < present->readings.count; i++) {
        const struct member *member = &present->readings.items[i].member;
        if (pid && member->pid != pid)
            continue;
        bool is_new = names_id(&labels, &arena, labels_of(&arena, member)) == chosen.count;
        if (is_new)
            VEC_PUSH(chosen, i);
    }
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        const char *name = metrics[metric].name;
        buffer_printf(out, "# HELP mtrace_%s %s\n# TYPE mtrace_%s %s\n", name, metrics[metric].help,
                      name, metrics[metric].type);
        for (size_t i = chosen.count; i--;) {
            int64_t value = value_of(&present->readings.items[chosen.items[i]], metric);
            if (value >= 0)
                buffer_printf(out, "mtrace_%s%s %" PRId64 "\n", name, names_text(&labels, i),
                              value);
        }
    }
    VEC_FREE(chosen);
    names_release(&labels);
    arena_release(&arena);
}
