#include "collector/control/triggers.h"
#include "base/proc.h"

#include <string.h>
#include <sys/param.h>

enum {
    SIGNAL_BACKLOG = 8, /* past this, signals share one snapshot */
    BUSY_RETRY_MS = 20,
    GROWTH_FLOOR_BYTES = 1 << 20, /* a percentage is of at least this */
    GROWTH_REARM_MS = 1000,       /* a heap that swings takes no more snapshots than this allows */
    CHECKPOINT_GAIN_PART = 10,    /* a checkpoint is far behind once the heap has gained 1/N */
    CHECKPOINT_SOONEST_MS = 1000,
    CHECKPOINT_LATEST_MS = 8000, /* leaves time to write it within 10 s */
    STORM_BURST = 64,            /* more signals than this at once, */
    STORM_SPACING_MS = 500,      /* or lastingly closer than this, are no person's requests */
    STORM_SNAPSHOT_MS = 1000,
};

struct triggers triggers_of(const struct settings *settings, const struct heap *heap) {
    return (struct triggers){
        .settings = settings,
        .heap = heap,
        .next_timed_ms = heap->clock.now_ms + (int64_t)settings->every_ms,
        .growth_base_bytes = heap->live_bytes,
        .growth_lowest_bytes = heap->live_bytes,
        .checkpoint_ms = heap->clock.now_ms,
    };
}

static bool is_of_the_program(const struct process *process, int sender) {
    if (sender <= 0)
        return sender == SENDER_SELF;
    struct proc_name name = proc_name(sender);
    return *name.text && !strcmp(name.text, proc_name(process->remote.pid).text);
}

/* PostgreSQL's processes wake each other with SIGUSR1, which would soon fill the disk. This is a
 * leaky bucket: each of the program's own signals adds to a debt, which time pays off. */
static bool is_over_rate(struct triggers *triggers) {
    int64_t now_ms = triggers->heap->clock.now_ms;
    int64_t limit_ms = (int64_t)STORM_BURST * STORM_SPACING_MS;
    int64_t debt_ms = MAX(triggers->signals_paid_ms - now_ms, 0);
    if (debt_ms < 2 * limit_ms)
        triggers->signals_paid_ms = now_ms + debt_ms + STORM_SPACING_MS;
    return debt_ms >= limit_ms;
}

bool triggers_signal(struct triggers *triggers, const struct process *process, int sender,
                     size_t backlog) {
    if (is_of_the_program(process, sender) && is_over_rate(triggers)) {
        triggers->saw_storm = triggers->storm_is_owed = true;
        return false;
    }
    triggers->signal_is_owed = backlog >= SIGNAL_BACKLOG;
    return !triggers->signal_is_owed;
}

bool triggers_settle(struct triggers *triggers) {
    bool is_owed = triggers->signal_is_owed || triggers->storm_is_owed;
    triggers->signal_is_owed = triggers->storm_is_owed = false;
    return is_owed;
}

/* Growth counts from the lowest point since its last snapshot, or a spike would hide every later
 * gain that is smaller. */
static bool has_grown_enough(struct triggers *triggers) {
    const struct settings *settings = triggers->settings;
    const struct heap *heap = triggers->heap;
    if (heap->live_bytes < triggers->growth_lowest_bytes)
        triggers->growth_lowest_bytes = heap->live_bytes;
    if (heap->clock.now_ms - triggers->growth_ms >= GROWTH_REARM_MS)
        triggers->growth_base_bytes = triggers->growth_lowest_bytes;
    int64_t base = triggers->growth_base_bytes;
    int64_t gain = heap->live_bytes - base;
    if (settings->growth_percent)
        return (double)gain * 100 >=
               settings->growth_percent * (double)MAX(base, GROWTH_FLOOR_BYTES);
    return settings->growth_bytes && gain >= (int64_t)settings->growth_bytes;
}

/* Sooner when it is cheap and the last one is far behind. Never, if the heap has not grown. */
static int64_t checkpoint_due_ms(struct triggers *triggers, int64_t cost_ms) {
    int64_t live = triggers->heap->live_bytes;
    int64_t wait_ms = CHECKPOINT_LATEST_MS;
    if (live <= triggers->lowest_bytes) {
        triggers->lowest_bytes = live;
        return INT64_MAX;
    }
    if (live - triggers->checkpoint_bytes > triggers->checkpoint_bytes / CHECKPOINT_GAIN_PART &&
        CHECKPOINT_SOONEST_MS + cost_ms < wait_ms)
        wait_ms = CHECKPOINT_SOONEST_MS + cost_ms;
    return triggers->checkpoint_ms + wait_ms;
}

struct due_snapshot triggers_next(struct triggers *triggers, struct writer_load load) {
    int64_t now_ms = triggers->heap->clock.now_ms;
    int64_t live_bytes = triggers->heap->live_bytes;
    int64_t every_ms = (int64_t)triggers->settings->every_ms;
    int64_t timed_ms = every_ms ? triggers->next_timed_ms : INT64_MAX;
    int64_t storm_ms = triggers->storm_is_owed ? triggers->next_storm_ms : INT64_MAX;
    int64_t due_ms = checkpoint_due_ms(triggers, load.checkpoint_cost_ms);
    due_ms = MIN(due_ms, timed_ms);
    due_ms = MIN(due_ms, storm_ms);
    bool has_grown = has_grown_enough(triggers);
    if (!triggers->signal_is_owed && !has_grown && now_ms < due_ms)
        return (struct due_snapshot){.wait_ms = due_ms - now_ms};
    if (load.backlog > 1)
        return (struct due_snapshot){.wait_ms = BUSY_RETRY_MS};

    if (triggers->signal_is_owed) {
        triggers->signal_is_owed = false;
        return (struct due_snapshot){.trigger = TRIGGER_SIGNAL};
    }
    if (now_ms >= storm_ms) {
        triggers->storm_is_owed = false;
        triggers->next_storm_ms = now_ms + STORM_SNAPSHOT_MS;
        return (struct due_snapshot){.trigger = TRIGGER_SIGNAL, .is_automatic = true};
    }
    if (has_grown) {
        triggers->growth_base_bytes = triggers->growth_lowest_bytes = live_bytes;
        triggers->growth_ms = now_ms;
        return (struct due_snapshot){.trigger = TRIGGER_GROWTH, .is_automatic = true};
    }
    if (every_ms && now_ms >= timed_ms) {
        triggers->next_timed_ms += (now_ms - timed_ms) / every_ms * every_ms + every_ms;
        return (struct due_snapshot){.trigger = TRIGGER_TIMER, .is_automatic = true};
    }
    triggers->checkpoint_ms = now_ms;
    triggers->checkpoint_bytes = triggers->lowest_bytes = live_bytes;
    return (struct due_snapshot){.trigger = TRIGGER_CHECKPOINT};
}
