/* The sum over a family is a poor guide once workers are replaced: it falls when one ends, and
 * rises while its successor fills its caches. So each path is judged in each process, by that
 * process's own blocks, and the family's verdict comes from those.
 *
 * A young process is only warming at a path while it has no more there than an older one came to
 * rest at. That is not counted as growth. */
#include "report/analysis/family_course.h"

#include "report/analysis/estimate.h"

#include <math.h>
#include <sys/param.h>

/* A process's own bytes at one slot of the course. */
struct cell {
    uint32_t slot;
    int64_t bytes;
};

/* One snapshot of one process. */
struct visit {
    double time_ms;
    struct cell *cells;
    size_t cell_count;
    int64_t other_bytes; /* that are its own too, and in no cell; -1 if they are not known */
};

/* One process, through all the snapshots. */
struct life {
    struct member latest;
    int64_t last_seen_ms; /* the time of the last of the family's snapshots that it counts in */
    VEC(struct visit) visits;
};

static struct life *life_of(struct family_course *course, const struct member *member) {
    uint64_t hash = hash_mix(0, (uint64_t)member->run_id);
    INDEX_EACH (id, &course->by_run, hash)
        if (course->lives.items[id].latest.run_id == member->run_id)
            return &course->lives.items[id];
    index_add(&course->by_run, hash, (uint32_t)course->lives.count);
    struct life life = {.latest = *member};
    life.latest.command = arena_strdup(&course->arena, member->command);
    life.latest.directory = arena_strdup(&course->arena, member->directory);
    VEC_PUSH(course->lives, life);
    return &course->lives.items[course->lives.count - 1];
}

static void update_latest(struct life *life, struct member member) {
    if (member.time_ms <= life->latest.time_ms)
        return;
    member.command = life->latest.command; /* the course has its own copies of the strings */
    member.directory = life->latest.directory;
    life->latest = member;
}

static bool has_visit_at(const struct life *life, int64_t time_ms) {
    VEC_EACH (visit, life->visits)
        if (visit->time_ms == (double)time_ms)
            return true;
    return false;
}

/* A process is judged by all its memory, even in a course of live bytes. */
static int64_t other_bytes_of(const struct member *member, enum figure metric) {
    if (metric != LIVE_BYTES)
        return member_beyond_shares(member, metric);
    if (!member_has(member, MEMBER_OWN_OUTSIDE_BYTES))
        return -1;
    return member->figures[MEMBER_OWN_OUTSIDE_BYTES];
}

void family_course_add(struct family_course *course, const struct sheet *sheet,
                       const uint32_t *numbers) {
    const struct snapshot *snapshot = sheet->snapshot;
    if (!sheet->members.list.count)
        return;
    uint32_t first_slot = (uint32_t)course->stacks.count;
    for (uint32_t id = 0; id < snapshot->stacks.count; id++)
        VEC_PUSH(course->stacks, numbers ? numbers[id] : id);
    int64_t now_ms = snapshot->facts[FACT_TIME_MS];
    if (!course->lives.count || now_ms < course->first_ms)
        course->first_ms = now_ms;
    course->last_ms = MAX(course->last_ms, now_ms);
    course->sample_bytes = snapshot->facts[FACT_SAMPLE_BYTES];
    const struct member_share *shares = sheet->members.shares.items;
    size_t end = 0;
    for (uint32_t number = 0; number < sheet->members.list.count; number++) {
        struct member member = sheet->members.list.items[number];
        struct life *life = life_of(course, &member);
        size_t start = end;
        while (end < sheet->members.shares.count && shares[end].member == number)
            end++;
        if (!member.is_aside && now_ms > life->last_seen_ms)
            life->last_seen_ms = now_ms;
        update_latest(life, member);
        if (has_visit_at(life, member.time_ms) ||
            (figure_is_of_pages(course->metric) && !member_has(&member, MEMBER_OWN_RESIDENT_BYTES)))
            continue;
        struct visit visit = {.time_ms = (double)member.time_ms,
                              .cells = ARENA_NEW(&course->arena, struct cell, end - start),
                              .cell_count = end - start,
                              .other_bytes = other_bytes_of(&member, course->metric)};
        for (size_t i = start; i < end; i++)
            visit.cells[i - start] = (struct cell){first_slot + shares[i].stack,
                                                   member_share_of(&shares[i], course->metric)};
        VEC_PUSH(life->visits, visit);
    }
}

void family_course_release(struct family_course *course) {
    VEC_EACH (life, course->lives)
        VEC_FREE(life->visits);
    VEC_FREE(course->lives);
    VEC_FREE(course->stacks);
    index_release(&course->by_run);
    arena_release(&course->arena);
}

enum { OTHER_NOISE_BYTES = 1 << 20 };
enum { FEWEST_VISITS = 3, WHOLE_PROCESS = UINT32_MAX };
#define UNJUDGED VERDICT_COUNT
/* A process is young while its age is under this share of that of one that has come to rest. */
#define YOUNG_SHARE 0.9
/* While it warms, it may exceed what another came to rest at by one part in this many. */
enum { RESTING_MARGIN_PARTS = 10 };

/* One path in one process; or, with the path WHOLE_PROCESS, the sum of that process's paths. */
struct finding {
    uint32_t life, path;
    enum verdict verdict;
    double rate;
    int64_t bytes;
};

/* The findings on one path, over all processes. */
struct tally {
    double resting_age_ms; /* of the oldest process in which the path has come to rest */
    int64_t resting_bytes; /* the most that it has come to rest at in any process */
    double growers_rate, running_growers_rate, running_rate;
    bool has_late_grower; /* one that ran into the last half of the family's time */
    size_t growers, running, running_unjudged, ended, levelled;
};

struct judge {
    const struct family_course *course;
    const uint32_t *path_of;
    uint32_t *row_of; /* by path, from 1, for the process in hand */
    VEC(struct finding) findings;
    struct tally *tallies;
    uint32_t
        other_path; /* stands for the bytes that are in no cell; it comes after the real ones */
};

static int by_time(const void *left, const void *right) {
    return ORDER(((const struct visit *)left)->time_ms, ((const struct visit *)right)->time_ms);
}

static double age_of(const struct life *life) {
    return (double)(life->latest.time_ms - life->latest.forked_ms);
}

static void judge_series(const struct judge *judge, struct finding *finding, const int64_t *series,
                         const double *times, const bool *is_hasty, size_t count) {
    size_t from = verdict_rate_start(count);
    struct snapshot head = {0};
    if (judge->course->sample_bytes)
        snapshot_set(&head, FACT_SAMPLE_BYTES, judge->course->sample_bytes);
    finding->bytes = series[count - 1];
    finding->rate = 0;
    if (count > 1)
        finding->rate = (double)(finding->bytes - series[from]) / (times[count - 1] - times[from]);
    if (count < FEWEST_VISITS) {
        finding->verdict = UNJUDGED;
        return;
    }
    struct stack last = {.figures[LIVE_BYTES] = finding->bytes,
                         .variance = (double)finding->bytes * (double)judge->course->sample_bytes};
    double noise = estimate_series_noise(&head, &last, series, count);
    if (figure_is_of_pages(judge->course->metric))
        noise = fmax(noise, PAGE_NOISE_BYTES);
    if (finding->path == judge->other_path) /* it has all that a runtime and its threads touch */
        noise = fmax(noise, OTHER_NOISE_BYTES);
    finding->verdict = verdict_without(is_hasty, times, series, count, noise);
}

/* A snapshot that lacks them has those of the nearest before it, or else after it. */
static int64_t other_bytes_at(const struct life *life, size_t at) {
    const struct visit *visits = life->visits.items;
    for (size_t i = at + 1; i--;)
        if (visits[i].other_bytes >= 0)
            return visits[i].other_bytes;
    for (size_t i = at; i < life->visits.count; i++)
        if (visits[i].other_bytes >= 0)
            return visits[i].other_bytes;
    return 0;
}

/* Adds a finding for the whole process, and then one for each of its paths. Returns their series,
 * one after another, each with a value for each visit. The caller frees that. */
static int64_t *gather_series(struct judge *judge, uint32_t number) {
    const struct life *life = &judge->course->lives.items[number];
    size_t count = life->visits.count;
    size_t first = judge->findings.count;
    VEC_PUSH(judge->findings, (struct finding){.life = number, .path = WHOLE_PROCESS});
    VEC(int64_t) series = {0};
    VEC_RESERVE(series, count);
    for (size_t at = 0; at < count; at++)
        VEC_PUSH(series, 0);
    for (size_t at = 0; at < count; at++) {
        const struct visit *visit = &life->visits.items[at];
        for (const struct cell *cell = visit->cells; cell < visit->cells + visit->cell_count;
             cell++) {
            uint32_t path = judge->path_of[judge->course->stacks.items[cell->slot]];
            if (path == UINT32_MAX)
                continue;
            if (!judge->row_of[path]) {
                judge->row_of[path] = (uint32_t)(judge->findings.count - first);
                VEC_PUSH(judge->findings, (struct finding){.life = number, .path = path});
                for (size_t i = 0; i < count; i++)
                    VEC_PUSH(series, 0);
            }
            series.items[judge->row_of[path] * count + at] += cell->bytes;
            series.items[at] += cell->bytes;
        }
    }
    for (size_t i = first + 1; i < judge->findings.count; i++)
        judge->row_of[judge->findings.items[i].path] = 0;
    VEC_PUSH(judge->findings, (struct finding){.life = number, .path = judge->other_path});
    for (size_t at = 0; at < count; at++)
        VEC_PUSH(series, other_bytes_at(life, at));
    return series.items;
}

static void note_rest(struct tally *tally, const struct life *life, const struct finding *finding) {
    bool rests = finding->verdict == VERDICT_LEVELLED || finding->verdict == VERDICT_STEADY;
    if (!rests || !finding->bytes)
        return;
    tally->resting_age_ms = fmax(tally->resting_age_ms, age_of(life));
    tally->resting_bytes = MAX(tally->resting_bytes, finding->bytes);
}

static void judge_life(struct judge *judge, uint32_t number) {
    const struct life *life = &judge->course->lives.items[number];
    size_t count = life->visits.count;
    size_t first = judge->findings.count;
    int64_t *series = gather_series(judge, number);
    double *times = must_calloc(count, sizeof *times);
    for (size_t at = 0; at < count; at++)
        times[at] = life->visits.items[at].time_ms;
    bool *is_hasty = must_calloc(count, sizeof *is_hasty);
    verdict_mark_hasty(times, count, is_hasty);
    for (size_t row = 0; first + row < judge->findings.count; row++) {
        struct finding *finding = &judge->findings.items[first + row];
        judge_series(judge, finding, series + row * count, times, is_hasty, count);
        if (finding->path != WHOLE_PROCESS)
            note_rest(&judge->tallies[finding->path], life, finding);
    }
    free(series);
    free(times);
    free(is_hasty);
}

static bool is_warming(const struct life *life, const struct finding *finding,
                       const struct tally *tally) {
    return (finding->verdict == VERDICT_GROWING || finding->verdict == UNJUDGED) &&
           age_of(life) < YOUNG_SHARE * tally->resting_age_ms &&
           finding->bytes <= tally->resting_bytes + tally->resting_bytes / RESTING_MARGIN_PARTS;
}

static void add_to_tally(struct tally *tally, const struct finding *finding, bool is_running) {
    bool grows = finding->verdict == VERDICT_GROWING;
    tally->growers += grows;
    tally->levelled += finding->verdict == VERDICT_LEVELLED;
    if (grows)
        tally->growers_rate += finding->rate;
    tally->ended += !is_running;
    if (!is_running)
        return;
    tally->running++;
    tally->running_unjudged += finding->verdict == UNJUDGED;
    if (grows)
        tally->running_growers_rate += finding->rate;
    if (finding->verdict != UNJUDGED && finding->verdict != VERDICT_LEVELLED)
        tally->running_rate += finding->rate;
}

static double mean_growers_rate(const struct tally *tally) {
    if (!tally->growers)
        return 0;
    return tally->growers_rate / (double)tally->growers;
}

/* A process that is too young to be judged is taken to grow as the others did. Growth in a few that
 * the others offset is none. Without any, the sum can still grow by the number of processes. A leak
 * does not end with its process, as at an OOM kill, even if no successor has it yet. */
static void correct(struct path_verdict *path, const struct tally *tally) {
    double of_the_young = mean_growers_rate(tally) * (double)tally->running_unjudged;
    double rate = tally->running_rate + of_the_young;
    double of_growers = tally->running_growers_rate + of_the_young;
    if (of_growers > 0 && rate > of_growers / 2)
        *path = (struct path_verdict){VERDICT_GROWING, rate};
    else if (tally->has_late_grower && tally->running_growers_rate == 0 &&
             2 * tally->growers > tally->levelled)
        *path = (struct path_verdict){VERDICT_GROWING, mean_growers_rate(tally)};
    else if (tally->levelled && (path->verdict == VERDICT_FLUCTUATING ||
                                 (path->verdict == VERDICT_GROWING && tally->ended)))
        *path = (struct path_verdict){VERDICT_LEVELLED, tally->running_rate};
}

static int fastest_first(const void *left, const void *right) {
    const struct judged_member *a = left, *b = right;
    bool a_grows = a->verdict == verdict_names[VERDICT_GROWING];
    bool b_grows = b->verdict == verdict_names[VERDICT_GROWING];
    if (a_grows != b_grows)
        return ORDER(b_grows, a_grows);
    if (a->bytes_per_ms != b->bytes_per_ms)
        return ORDER(b->bytes_per_ms, a->bytes_per_ms);
    return ORDER(a->member.forked_ms, b->member.forked_ms);
}

/* Returns the first finding of the next process. */
static struct finding *sum_up_life(struct judge *judge, struct finding *whole,
                                   struct judged_members *members) {
    const struct life *life = &judge->course->lives.items[whole->life];
    bool is_running = life->last_seen_ms == judge->course->last_ms;
    double of_growers = 0, of_others = 0;
    bool has_levelled = false;
    struct finding *finding = whole + 1;
    for (; finding < judge->findings.items + judge->findings.count && finding->life == whole->life;
         finding++) {
        struct tally *tally = &judge->tallies[finding->path];
        if (is_warming(life, finding, tally))
            finding->verdict = VERDICT_LEVELLED;
        if (finding->path == judge->other_path && finding->verdict != VERDICT_GROWING)
            continue;
        add_to_tally(tally, finding, is_running);
        tally->has_late_grower |=
            finding->verdict == VERDICT_GROWING &&
            2 * life->latest.time_ms >= judge->course->first_ms + judge->course->last_ms;
        has_levelled |= finding->verdict == VERDICT_LEVELLED;
        if (finding->verdict == VERDICT_GROWING)
            of_growers += finding->rate;
        else if (finding->verdict != VERDICT_LEVELLED)
            of_others += finding->rate;
    }
    enum verdict verdict = whole->verdict;
    if (of_growers > 0 && of_growers + 2 * of_others > 0) /* the others offset less than half */
        verdict = VERDICT_GROWING;
    else if (verdict == VERDICT_GROWING && has_levelled)
        verdict = VERDICT_LEVELLED;
    struct judged_member judged = {.member = life->latest,
                                   .bytes = whole->bytes,
                                   .verdict =
                                       verdict == UNJUDGED ? "unknown" : verdict_names[verdict],
                                   .bytes_per_ms = of_growers + of_others};
    if (judge->course->metric != LIVE_BYTES)
        judged.bytes += finding[-1].bytes; /* of the other path */
    else
        judged.bytes = life->latest.own_bytes;
    judged.member.has_ended |= !is_running;
    VEC_PUSH(*members, judged);
    return finding;
}

/* With no verdict of growth, silence on processes that grew unjudged would read as an all-clear. */
static void warn_of_unjudged_growth(const struct judge *judge, struct snapshot *head) {
    size_t count = 0;
    VEC_EACH (finding, judge->findings)
        count +=
            finding->path == WHOLE_PROCESS && finding->verdict == UNJUDGED && finding->rate > 0;
    if (count)
        snapshot_add_message(head, WARNING_OTHER,
                             "%zu %s too few snapshots to tell a leak from warming up; "
                             "that takes three of each process",
                             count,
                             count > 1 ? "processes grew, but have" : "process grew, but has");
}

struct judged_members family_course_judge(struct family_course *course, const uint32_t *path_of,
                                          struct path_verdict *paths, size_t path_count,
                                          struct snapshot *head) {
    struct judge judge = {.course = course,
                          .path_of = path_of,
                          .row_of = must_calloc(path_count, sizeof(uint32_t)),
                          .tallies = must_calloc(path_count + 1, sizeof(struct tally)),
                          .other_path = (uint32_t)path_count};
    for (uint32_t number = 0; number < course->lives.count; number++) {
        VEC_SORT(course->lives.items[number].visits, by_time);
        if (course->lives.items[number].visits.count)
            judge_life(&judge, number);
    }
    struct judged_members members = {0};
    for (size_t at = 0; at < judge.findings.count;)
        at = (size_t)(sum_up_life(&judge, &judge.findings.items[at], &members) -
                      judge.findings.items);
    VEC_SORT(members, fastest_first);
    bool has_growth = false;
    for (size_t path = 0; path < path_count; path++) {
        correct(&paths[path], &judge.tallies[path]);
        has_growth |= paths[path].verdict == VERDICT_GROWING;
    }
    if (!has_growth)
        warn_of_unjudged_growth(&judge, head);
    VEC_FREE(judge.findings);
    free(judge.row_of);
    free(judge.tallies);
    return members;
}
