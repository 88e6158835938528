#include "collector/drain.h"

#include "collector/forks.h"
#include "collector/pauses.h"
#include "collector/process.h"
#include "collector/schedule.h"
#include "protocol/order.h"

static struct feed_list feeds;     /* by ring number */
static VEC(struct feed *) waiting; /* those with records, as a binary heap by stamp */
static VEC(struct signal_request {
    uint64_t stamp;
    int sender;
}) requests; /* latest first */
static uint32_t requests_seen;
static bool forked; /* the last pass ended at a fork */

static uint64_t clock_now(uint32_t *turn) {
    return order_now(process.block, process.flags & LAUNCH_CPU_CLOCK, turn);
}

static void attach_new_rings(void) {
    uint32_t count = process.block->ring_count;
    if (count > RING_LIMIT || count < feeds.count)
        process_note_corruption("an impossible number of rings");
    while (!process.corruption && feeds.count < count) {
        uint32_t unit = process.block->ring_units[feeds.count];
        struct ring *ring =
            unit > POOL_FIRST_PROCESS_UNIT ? pool_map(&process.pool, unit, sizeof *ring) : NULL;
        if (!ring) {
            process_note_corruption("a ring that cannot be mapped");
            return;
        }
        struct feed *feed = must_calloc(1, sizeof *feed);
        feed_init(feed, ring, unit);
        VEC_PUSH(feeds, feed);
    }
}

static uint64_t look_at(struct feed *feed) {
    uint64_t end = ring_written(feed->ring);
    if (end - feed->position > RING_WORDS)
        process_note_corruption("an impossible ring position");
    else
        feed->end = end;
    return feed->end - feed->position;
}

/* The holder of the turn goes first: its events have no stamps to hold them back, so all that they
 * depend on must be in what is read after. */
static uint64_t look_at_all(uint32_t turn) {
    attach_new_rings();
    size_t holder = turn - TURN_FIRST_RING < feeds.count ? turn - TURN_FIRST_RING : SIZE_MAX;
    uint64_t most = holder == SIZE_MAX ? 0 : look_at(feeds.items[holder]);
    attach_new_rings();
    for (size_t i = 0; i < feeds.count; i++) {
        uint64_t words = i == holder ? 0 : look_at(feeds.items[i]);
        most = words > most ? words : most;
    }
    return most;
}

static void sift_down(size_t at) {
    struct feed *sinking = waiting.items[at];
    for (size_t child; (child = 2 * at + 1) < waiting.count; at = child) {
        child += child + 1 < waiting.count &&
                 waiting.items[child + 1]->stamp < waiting.items[child]->stamp;
        if (waiting.items[child]->stamp >= sinking->stamp)
            break;
        waiting.items[at] = waiting.items[child];
    }
    waiting.items[at] = sinking;
}

/* Applies the records stamped before `horizon`. True if it stopped at a fork instead. */
static bool merge(uint64_t horizon, uint32_t *child_unit) {
    waiting.count = 0;
    VEC_EACH (feed, feeds)
        if ((*feed)->position < (*feed)->end)
            VEC_PUSH(waiting, *feed);
    for (size_t at = waiting.count / 2; at--;)
        sift_down(at);
    for (uint32_t turns = 1;
         waiting.count && waiting.items[0]->stamp < horizon && !process.corruption; turns++) {
        uint64_t before = horizon;
        for (size_t child = 1; child <= 2 && child < waiting.count; child++)
            if (waiting.items[child]->stamp < before)
                before = waiting.items[child]->stamp + 1;
        struct feed *feed = waiting.items[0];
        if (feed_apply(feed, before, child_unit) == FEED_AT_FORK)
            return true;
        if (feed->position == feed->end)
            waiting.items[0] = waiting.items[--waiting.count];
        sift_down(0);
        if (!(turns % 65536))
            process_beat();
    }
    return false;
}

static int latest_first(const void *left, const void *right) {
    return ORDER(((const struct signal_request *)right)->stamp,
                 ((const struct signal_request *)left)->stamp);
}

static void collect_requests(void) {
    uint32_t count = process.block->request_count, turn;
    if (count == requests_seen)
        return;
    requests_seen = count;
    for (size_t slot = 0; slot < REQUEST_SLOTS; slot++) {
        if (!process.block->requests[slot])
            continue;
        uint64_t stamp = atomic_exchange(&process.block->requests[slot], 0), now = clock_now(&turn);
        int sender = atomic_exchange(&process.block->senders[slot], 0);
        VEC_PUSH(requests, (struct signal_request){stamp < now ? stamp : now, sender});
    }
    VEC_SORT(requests, latest_first);
}

static void hand_back_room(void) {
    VEC_EACH (feed, feeds)
        if (atomic_load_explicit(&(*feed)->ring->drained, memory_order_relaxed) !=
            (*feed)->position) /* our own store */
            ring_release((*feed)->ring, (*feed)->position);
}

static void become_childs_collector(void) {
    VEC_EACH (feed, feeds) {
        feed_abandon(*feed);
        heap.threads.items[(*feed)->thread].tid = 0;
        pool_unmap(&process.pool, (*feed)->ring, sizeof(struct ring));
        VEC_FREE((*feed)->stacks);
        VEC_FREE((*feed)->unmapped);
        free(*feed);
    }
    feeds.count = requests.count = requests_seen = 0;
}

/* Other threads run on between the fork's record and the fork itself. The child knows how far. */
static void follow_fork(uint32_t unit) {
    process.block->unfollowed_forks--; /* seq_cst, with has_few_forks */
    hand_back_room();
    VEC_EACH (feed, feeds)
        ring_wake_writer((*feed)->ring);
    struct process_block *child = forks_await_child(unit);
    if (!child)
        return;
    uint32_t turn,
        fork_position_count = child->birth == BIRTH_DONE ? child->fork_position_count : 0;
    uint64_t now = clock_now(&turn);
    look_at_all(turn);
    for (size_t i = 0; i < feeds.count; i++) {
        struct feed *feed = feeds.items[i];
        uint64_t cut = i < fork_position_count ? child->fork_positions[i] : 0;
        feed->end = cut < feed->position ? feed->position : cut < feed->end ? cut : feed->end;
    }
    uint32_t stray_unit;
    if (merge(now, &stray_unit))
        process_note_corruption("a fork inside a fork");
    if (forks_start_collector(child, unit, !fork_position_count && feeds.count > 1))
        become_childs_collector();
}

/* A stamp from the future would hold its ring back for ever. */
static void check_held_stamps(void) {
    enum { SLACK = 1 << 28 };
    uint32_t turn;
    uint64_t now = clock_now(&turn);
    VEC_EACH (feed, feeds)
        if ((*feed)->stamp > now + SLACK)
            process_note_corruption("a stamp from the future");
}

static uint64_t drain(int64_t fork_limit) {
    uint64_t most = 0;
    for (forked = true; forked && fork_limit-- && !process.corruption;) {
        process_beat();
        pauses_check();
        heap_set_time(process_now_ms());
        uint32_t turn, child_unit = 0;
        uint64_t now = clock_now(&turn), words = look_at_all(turn);
        most = words > most ? words : most;
        collect_requests();
        forked = false;
        while (!forked && requests.count && requests.items[requests.count - 1].stamp < now) {
            forked = merge(requests.items[requests.count - 1].stamp, &child_unit);
            if (!forked)
                schedule_signal(requests.items[--requests.count].sender);
        }
        forked = forked || merge(now, &child_unit);
        if (forked)
            follow_fork(child_unit);
    }
    hand_back_room();
    check_held_stamps();
    if (process.corruption)
        process.block->stop = STOP_BY_COLLECTOR;
    return most;
}

uint64_t drain_round(void) {
    /* One more than that came after the call. Without a limit, steady forking would never end it.
     */
    int64_t forks = process.block->unfollowed_forks;
    return drain(forks > 0 ? forks + 1 : 1);
}

uint64_t drain_step(void) {
    return drain(1);
}

bool drain_is_behind(void) {
    return forked && !process.corruption;
}

void drain_rest(void) {
    drain(INT64_MAX);
}

const struct feed_list *drain_feeds(void) {
    return &feeds;
}

bool drain_has_more(void) {
    if (process.corruption)
        return false;
    VEC_EACH (feed, feeds)
        if (ring_written((*feed)->ring) != (*feed)->position)
            return true;
    return requests.count || process.block->ring_count != feeds.count;
}

void drain_recycle(void) {
    if (process.corruption) /* its units may be someone else's */
        return;
    VEC_EACH (feed, feeds)
        pool_recycle(&process.pool, (*feed)->unit, (*feed)->ring, sizeof(struct ring));
    /* First, or our exit would mark whoever gets the block next. */
    syscall(SYS_set_robust_list, NULL, sizeof(struct robust_list_head));
    pool_recycle(&process.pool, process.block_unit, process.block, sizeof *process.block);
}
