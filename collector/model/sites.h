/* sites.h: the process's threads, and their sites. A site is one stack as used by one thread. Each
 * live block names its site, which gives both its stack and its thread. Empty when zeroed. */
#pragma once
#include "base/index.h"
#include "collector/model/ages.h"
#include "protocol/records.h"

#define SITE_RETIRED UINT32_MAX

struct site {
    struct ages ages;
    uint32_t stack, thread;
    /* NO_BOUNDARY; or, if it was parked before, blocks born up to then are `earlier_threads`'. */
    int64_t adopted_after_ms;
    uint32_t earlier_threads;
    uint32_t next_parked; /* from 1; or SITE_RETIRED, and then it goes with its last block */
};

/* Either the thread that has a ring now, or all the ended threads of one name. */
struct model_thread {
    char name[THREAD_NAME_BYTES];
    uint32_t tid;   /* 0 for ended threads */
    bool was_named; /* by a call, rather than by inheritance */
    VEC(uint32_t) sites;
    struct index site_by_stack;
};

struct sites {
    VEC(struct site) list;
    VEC(struct model_thread) threads;
    uint32_t purges; /* how often the sites with no live block have been dropped */
    size_t kept_by_purge;
    VEC(uint32_t) running;      /* from here on, this module's own */
    VEC(uint32_t) first_parked; /* by stack: a site, from 1 */
    VEC(uint32_t) spare;
    struct index ended_by_name;
};

/* A thread number for a new ring. It serves each thread that has that ring, in turn. */
uint32_t sites_add_thread(struct sites *sites);
/* Hands the blocks of that number's thread to the ended threads of its name, and gives the number
 * to a new thread. */
void sites_replace_thread(struct sites *sites, uint32_t thread, uint32_t tid, const char *name);
/* `name` need not end with a NUL. An inherited one gives way to one that a call has set. */
void sites_name_thread(struct sites *sites, uint32_t tid, const char *name, bool is_inherited);
/* In a forked child, which has none of its parent's threads. */
void sites_end_all_threads(struct sites *sites);

/* The result is valid until that thread ends, or the next purge. This call may itself purge. */
uint32_t sites_find_or_add(struct sites *sites, const struct age_clock *clock, uint32_t thread,
                           uint32_t stack);
/* True if it had no live block, and is gone. */
bool sites_drop_if_empty(struct sites *sites, uint32_t site);
/* Drops every site that has no live block. */
void sites_purge(struct sites *sites);
void sites_release(struct sites *sites);

static inline size_t sites_in_use(const struct sites *sites) {
    return sites->list.count - sites->spare.count;
}

static inline uint32_t site_thread_of(const struct site *site, const struct bin *bin) {
    return bin->first_ms <= site->adopted_after_ms ? site->earlier_threads : site->thread;
}
