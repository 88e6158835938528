/* A block's entry has no room for both a stack and a thread, so it names a site, which has both.
 * A million short threads that each leave one block must not leave a million sites. So when a
 * thread ends, each of its sites that still holds blocks is parked, and the next thread that
 * allocates at that stack adopts it. The time of the adoption tells the two threads' blocks apart:
 *
 *     site:  [ bins of ended "worker"s ] adopted_after_ms [ bins of the present thread ]
 *
 * When that thread ends in turn and has the same name, all the blocks are again those of "ended
 * workers", and the site is parked again. If its name differs, a further adopter would be a third
 * owner, which a site cannot record. It is then retired, and goes with its last block.
 *
 * Invariant: a site's blocks belong to at most two owners, and no bin spans the adoption. */
#include "collector/model/sites.h"
#include "protocol/compiler.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

static uint32_t new_thread(struct sites *sites) {
    VEC_PUSH(sites->threads, (struct model_thread){0});
    return (uint32_t)sites->threads.count - 1;
}

uint32_t sites_add_thread(struct sites *sites) {
    uint32_t thread = new_thread(sites);
    VEC_PUSH(sites->running, thread);
    return thread;
}

static uint32_t ended_threads_named_as(struct sites *sites, uint32_t thread) {
    uint64_t hash = hash_text(sites->threads.items[thread].name);
    INDEX_EACH (id, &sites->ended_by_name, hash)
        if (!strcmp(sites->threads.items[id].name, sites->threads.items[thread].name))
            return id;
    uint32_t id = new_thread(sites);
    memcpy(sites->threads.items[id].name, sites->threads.items[thread].name, THREAD_NAME_BYTES);
    index_add(&sites->ended_by_name, hash, id);
    return id;
}

NOINLINE bool sites_drop_if_empty(struct sites *sites, uint32_t site) {
    if (!ages_are_empty(&sites->list.items[site].ages))
        return false;
    ages_release(&sites->list.items[site].ages);
    VEC_PUSH(sites->spare, site);
    return true;
}

static void park_or_retire(struct sites *sites, uint32_t id, uint32_t ended_threads) {
    struct site *site = &sites->list.items[id];
    site->thread = ended_threads;
    if (site->adopted_after_ms != NO_BOUNDARY && site->earlier_threads != ended_threads) {
        site->next_parked = SITE_RETIRED;
        return;
    }
    while (sites->first_parked.count <= site->stack)
        VEC_PUSH(sites->first_parked, 0);
    site->next_parked = sites->first_parked.items[site->stack];
    sites->first_parked.items[site->stack] = id + 1;
}

void sites_replace_thread(struct sites *sites, uint32_t thread, uint32_t tid, const char *name) {
    for (size_t i = 0; i < sites->threads.items[thread].sites.count; i++) {
        uint32_t id = sites->threads.items[thread].sites.items[i];
        if (!sites_drop_if_empty(sites, id))
            park_or_retire(sites, id, ended_threads_named_as(sites, thread));
    }
    struct model_thread *reused = &sites->threads.items[thread];
    reused->sites.count = 0;
    index_release(&reused->site_by_stack);
    reused->tid = tid;
    reused->was_named = false;
    snprintf(reused->name, sizeof reused->name, "%.15s", name);
}

void sites_name_thread(struct sites *sites, uint32_t tid, const char *name, bool is_inherited) {
    VEC_EACH (number, sites->running) {
        struct model_thread *thread = &sites->threads.items[*number];
        if (thread->tid == tid && !(is_inherited && thread->was_named)) {
            memcpy(thread->name, name, sizeof thread->name - 1);
            thread->was_named = !is_inherited;
        }
    }
}

void sites_end_all_threads(struct sites *sites) {
    VEC_EACH (number, sites->running)
        sites->threads.items[*number].tid = 0;
    sites->running.count = 0;
}

/* A parked site, from 1; or 0. One with a block of this very millisecond will not do, as birth
 * times could not tell that block from the adopter's. */
static uint32_t adopt(struct sites *sites, const struct age_clock *clock, uint32_t stack,
                      uint32_t thread) {
    if (stack >= sites->first_parked.count)
        return 0;
    for (uint32_t *link = &sites->first_parked.items[stack]; *link;) {
        uint32_t id = *link;
        struct site *site = &sites->list.items[id - 1];
        assert(site->stack == stack && site->next_parked != SITE_RETIRED);
        if (site->ages.newest.last_ms < clock->now_ms) {
            *link = site->next_parked;
            *site = (struct site){.ages = site->ages,
                                  .stack = stack,
                                  .thread = thread,
                                  .adopted_after_ms = clock->now_ms - 1,
                                  .earlier_threads = site->thread,
                                  .next_parked = 0};
            ages_open_bin(&site->ages, clock, site->adopted_after_ms);
            return id;
        }
        link = &site->next_parked;
    }
    return 0;
}

static uint32_t new_site(struct sites *sites, const struct age_clock *clock, uint32_t stack,
                         uint32_t thread) {
    uint32_t id = adopt(sites, clock, stack, thread);
    if (id)
        return id - 1;
    if (sites->spare.count)
        id = sites->spare.items[--sites->spare.count];
    else
        id = (uint32_t)sites->list.count++;
    VEC_RESERVE(sites->list, sites->list.count);
    sites->list.items[id] = (struct site){.ages.newest.first_ms = clock->now_ms,
                                          .stack = stack,
                                          .thread = thread,
                                          .adopted_after_ms = NO_BOUNDARY};
    return id;
}

/* New stacks come in order, so neighbours share a cache line of the index. */
static uint64_t hash_stack(uint32_t stack) {
    return hash_mix(0, stack / 8) * 8 + stack % 8;
}

static void purge_thread(struct sites *sites, struct model_thread *thread) {
    size_t kept = 0;
    index_release(&thread->site_by_stack);
    VEC_EACH (id, thread->sites) {
        if (!sites_drop_if_empty(sites, *id)) {
            index_add(&thread->site_by_stack, hash_stack(sites->list.items[*id].stack), *id);
            thread->sites.items[kept++] = *id;
        }
    }
    thread->sites.count = kept;
}

void sites_purge(struct sites *sites) {
    VEC_EACH (thread, sites->threads)
        purge_thread(sites, thread);
    VEC_EACH (first, sites->first_parked) {
        for (uint32_t *link = first; *link;) {
            uint32_t id = *link;
            if (sites_drop_if_empty(sites, id - 1))
                *link = sites->list.items[id - 1].next_parked;
            else
                link = &sites->list.items[id - 1].next_parked;
        }
    }
    sites->kept_by_purge = sites_in_use(sites);
    sites->purges++;
}

NOINLINE uint32_t sites_find_or_add(struct sites *sites, const struct age_clock *clock,
                                    uint32_t thread, uint32_t stack) {
    struct model_thread *owner = &sites->threads.items[thread];
    uint64_t hash = hash_stack(stack);
    INDEX_EACH (id, &owner->site_by_stack, hash)
        if (sites->list.items[id].stack == stack)
            return id;
    /* Most sites soon hold nothing. Their number at least doubles between purges, which pays for
     * them. */
    enum { FEWEST_WORTH_A_PURGE = 1 << 16 };
    if (sites_in_use(sites) >= 2 * sites->kept_by_purge + FEWEST_WORTH_A_PURGE)
        sites_purge(sites);
    uint32_t id = new_site(sites, clock, stack, thread);
    index_add(&owner->site_by_stack, hash, id);
    VEC_PUSH(owner->sites, id);
    return id;
}

void sites_release(struct sites *sites) {
    VEC_EACH (site, sites->list)
        ages_release(&site->ages);
    VEC_EACH (thread, sites->threads) {
        VEC_FREE(thread->sites);
        index_release(&thread->site_by_stack);
    }
    VEC_FREE(sites->list);
    VEC_FREE(sites->threads);
    VEC_FREE(sites->running);
    VEC_FREE(sites->first_parked);
    VEC_FREE(sites->spare);
    index_release(&sites->ended_by_name);
}
