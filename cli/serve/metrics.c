#include "cli/serve/metrics.h"

#include "base/text.h"

#include <inttypes.h>

static const struct {
    const char *name, *type, *help;
} metrics[] = {
    {"live_bytes", "gauge", "Bytes that are allocated and not yet freed, inherited ones included."},
    {"live_blocks", "gauge",
     "Blocks that are allocated and not yet freed, inherited ones included."},
    {"allocated_bytes_total", "counter", "Bytes allocated since tracing began."},
    {"rss_bytes", "gauge", "Resident memory."},
    {"slack_bytes", "gauge",
     "Resident memory that the allocator holds, and that is in no live block."},
    {"exact", "gauge", "1 if the figures are exact, 0 if they are estimates or incomplete."},
    {"up", "gauge",
     "1 if the figures are of now, 0 if the collector does not answer or they are from a file."},
};

/* Below 0 if it is not known. */
static int64_t value_of(const struct reading *reading, size_t metric) {
    const struct member *member = &reading->member;
    const int64_t values[] = {member->live_bytes,      member->live_blocks, member->allocated_bytes,
                              member->rss_bytes,       member->slack_bytes, reading->is_exact,
                              reading->snap.count != 0};
    _Static_assert(COUNT_OF(values) == COUNT_OF(metrics), "one for each");
    return reading->has_figures || metric + 1 == COUNT_OF(metrics) ? values[metric] : -1;
}

/* Arguments may hold secrets, and metrics travel far. A title such as "nginx: worker" ends its name
 * with a colon. */
static const char *program_of(struct arena *home, const char *command) {
    size_t length = strcspn(command, " ");
    length -= length && command[length - 1] == ':';
    return text_basename(arena_strndup(home, command, length));
}

static const char *labels_of(struct arena *home, const struct member *member) {
    struct buffer safe = {0}, labels = {0};
    text_add_safe(&safe, program_of(home, member->command));
    buffer_printf(&labels, "{pid=\"%" PRId64 "\",command=\"", member->pid);
    for (const char *at = buffer_text(&safe); *at; at++) {
        buffer_add_text(&labels, strchr("\"\\", *at) ? "\\" : "");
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
        if ((!pid || member->pid == pid) &&
            names_id(&labels, &arena, labels_of(&arena, member)) == chosen.count)
            VEC_PUSH(chosen, i);
    }
    for (size_t metric = 0; metric < COUNT_OF(metrics); metric++) {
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
