#include "preload/hooks/allocators.h"

#include "preload/hooks/jemalloc_reports.h"
#include "preload/hooks/reentry.h"
#include "preload/loader/code_patches.h"
#include "preload/loader/dynamic.h"
#include "preload/record/modules.h"
#include "preload/record/owned_ranges.h"
#include "protocol/pages.h"

#include <sys/auxv.h>

enum { EXAMINED_LIMIT = 256 };

struct linked {
    const struct link_map *map; /* NULL once it is unloaded */
    uint32_t number;            /* that the collector gave its plan; 0 after a detach */
    bool is_written;
    mallctl_function *mallctl;
    void *reports;
    struct code_patches patches;
    uintptr_t bias;
    uint32_t range_count;
    struct patch_range ranges[PATCH_RANGE_LIMIT];
};

/* Changed only under the lock, and never freed, since hooks read them without it. */
static struct linked *_Atomic all[LINKED_ALLOCATOR_LIMIT];
static const struct link_map *examined[EXAMINED_LIMIT]; /* of those that may have one */
static size_t examined_count;
static _Atomic uint32_t lock;
static bool has_destroyed_heap;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `each` */
#define EACH_LINKED(each)                                                                          \
    for (struct linked *_Atomic *at = all, *each;                                                  \
         at < all + LINKED_ALLOCATOR_LIMIT && (each = *at); at++)

static bool is_hooked(const struct linked *linked) {
    return linked->number && (linked->is_written || linked->reports || !linked->map);
}

static bool holds(const struct linked *linked, const void *code) {
    for (uint32_t i = 0; linked->map && i < linked->range_count; i++)
        if ((uintptr_t)code - linked->bias - linked->ranges[i].start <=
            linked->ranges[i].end - linked->ranges[i].start)
            return true;
    return false;
}

bool allocators_hold(const void *code) {
    EACH_LINKED(linked)
    if (linked->number && holds(linked, code))
        return true;
    return false;
}

bool allocators_have_own_malloc_hooked(void) {
    struct loaded_object owner;
    bool is_known = glibc_find_object(real_facts.overriding_malloc, &owner);
    EACH_LINKED(
        linked) /* if malloc only passes the call on, its blocks are seen where that arrives */
    if (is_known && is_hooked(linked) && linked->map == owner.map)
        return true;
    return false;
}

void allocators_publish(void) {
    struct allocator_state state = {0, allocators_have_own_malloc_hooked(), has_destroyed_heap};
    EACH_LINKED(linked)
    state.hooked |= is_hooked(linked) ? 1U << (linked->number - 1) : 0;
    if (shim.generation && *shim.generation) /* else the block may be a parent's */
        shim.block->allocators = state;
}

void allocators_note_destroyed_heap(void) {
    if (!has_destroyed_heap && shim.phase == SHIM_TRACING) {
        has_destroyed_heap = true;
        allocators_publish();
    }
}

/* One that an earlier attach prepared is used again. */
static struct linked *find_or_add(const struct link_map *map, const struct patch_plan *plan) {
    size_t at = 0;
    for (; at < LINKED_ALLOCATOR_LIMIT && all[at]; at++)
        if (all[at]->map == map)
            return all[at];
    struct linked *linked = at < LINKED_ALLOCATOR_LIMIT ? pages_new(sizeof *linked) : NULL;
    if (!linked || (!plan->mallctl && !code_patches_prepare(&linked->patches, plan, map->l_addr))) {
        pages_free(linked, sizeof *linked);
        return NULL;
    }
    owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)linked, sizeof *linked);
    linked->map = map;
    linked->bias = map->l_addr;
    linked->mallctl = plan->mallctl ? (mallctl_function *)(map->l_addr + plan->mallctl) : NULL;
    linked->range_count = plan->range_count;
    memcpy(linked->ranges, plan->ranges, sizeof linked->ranges);
    return all[at] = linked;
}

/* The collector's answer: the number of a plan, or 0 or less. */
static int64_t ask_about(const void *address, enum module_role role) {
    struct reentry_guard outer = this_thread.guard;
    reentry_guard_end(
        (struct reentry_guard){0}); /* an attach has one, which would keep us from the ring */
    struct recorder *recorder = recorder_enter();
    int64_t number = recorder ? modules_ask_for_plan(recorder, address, role) : 0;
    if (recorder)
        recorder_leave(recorder);
    reentry_guard_end(outer);
    return number;
}

static bool is_new(const struct link_map *map) {
    for (size_t i = 0; i < examined_count; i++)
        if (examined[i] == map)
            return false;
    if (examined_count < EXAMINED_LIMIT)
        examined[examined_count++] = map;
    return true;
}

enum moment { BEFORE_IT_RUNS, WHILE_IT_RUNS, TOO_LATE };

/* `may_be_shared`: if it has a malloc, that is behind our own hooks already. */
static void examine(const void *address, bool may_be_shared, enum moment moment) {
    struct loaded_object module, program;
    if (shim.phase != SHIM_TRACING || !glibc_find_object(address, &module) ||
        !glibc_find_object((void *)getauxval(AT_PHDR), &program))
        return;
    bool may_allocate = dynamic_module_may_be_allocator(address);
    if ((!may_allocate && module.map != program.map) ||
        !shim_lock_within(&lock, moment == TOO_LATE ? 0 : SHIM_FOR_EVER))
        return;
    bool is_shared = may_be_shared && module.map != program.map &&
                     dynamic_module_defines(address, "malloc") &&
                     !code_range_holds(real_range_of(address), real_facts.overriding_malloc);
    int64_t number = is_new(module.map) && !is_shared
                         ? ask_about(address, may_allocate ? MODULE_MAY_ALLOCATE : MODULE_PROGRAM)
                         : 0;
    struct linked *linked =
        number > 0 && moment != TOO_LATE ? find_or_add(module.map, &shim.block->plan) : NULL;
    if (linked) {
        linked->number = (uint32_t)number;
        if (linked->mallctl)
            linked->reports = jemalloc_reports_start(linked->mallctl);
        else if (moment == BEFORE_IT_RUNS)
            linked->is_written = code_patches_write(&linked->patches, true);
        allocators_publish();
    }
    shim_unlock(&lock);
}

void allocators_hook_module(const void *address) {
    examine(address, false, BEFORE_IT_RUNS);
}

void allocators_report_late_module(const void *address) {
    examine(address, false, TOO_LATE);
}

static int examine_loaded(struct dl_phdr_info *module, size_t size, void *may_write) {
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            examine((void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr), true,
                    *(bool *)may_write ? BEFORE_IT_RUNS : WHILE_IT_RUNS);
    return 0;
}

void allocators_hook_all(bool may_write) {
    examined_count = 0;
    has_destroyed_heap = false;
    dl_iterate_phdr(examine_loaded, &may_write);
}

void allocators_stop(void) {
    EACH_LINKED(linked) {
        if (linked->reports && linked->map)
            jemalloc_reports_stop(linked->mallctl, linked->reports);
        linked->reports = NULL;
        linked->number = 0;
    }
}

static bool must_rewrite(const struct linked *linked) {
    return linked->map && !linked->mallctl && linked->is_written != (linked->number != 0);
}

bool allocators_must_rewrite(void) {
    EACH_LINKED(linked)
    if (must_rewrite(linked))
        return true;
    return false;
}

void allocators_rewrite(void) {
    EACH_LINKED(linked)
    if (must_rewrite(linked) && code_patches_write(&linked->patches, linked->number))
        linked->is_written = linked->number;
    if (shim.phase == SHIM_TRACING)
        allocators_publish();
}

void allocators_note_loader_free(const void *block) {
    for (size_t i = 0; block && i < examined_count; i++)
        if (examined[i] == block)
            examined[i] = examined[--examined_count];
    EACH_LINKED(linked)
    if (linked->map == block)
        linked->map = NULL;
}

void allocators_after_fork(void) {
    lock = 0;
}
