#include "preload/hooks/allocators.h"

#include "preload/hooks/jemalloc_reports.h"
#include "preload/hooks/reentry.h"
#include "preload/loader/code_patches.h"
#include "preload/loader/dynamic.h"
#include "preload/record/modules.h"
#include "preload/record/owned_ranges.h"
#include "protocol/pages.h"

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
static struct examined {
    const struct link_map *map;
    bool awaits_mapping; /* which would make it worth the search for a stripped allocator */
} examined[EXAMINED_LIMIT];
static size_t examined_count;
static _Atomic uint32_t lock;
static bool has_examined_all, has_destroyed_heap;

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `each` */
#define EACH_LINKED(each)                                                                          \
    for (struct linked *_Atomic *at = all, *each;                                                  \
         at < all + LINKED_ALLOCATOR_LIMIT && (each = *at); at++)
/* NOLINTEND(bugprone-macro-parentheses) */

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
    EACH_LINKED (linked)
        if (linked->number && holds(linked, code))
            return true;
    return false;
}

bool allocators_have_own_malloc_hooked(void) {
    struct loaded_object owner;
    bool is_known = glibc_find_object(real_facts.overriding_malloc, &owner);
    EACH_LINKED (
        linked) /* if malloc only passes the call on, its blocks are seen where that arrives */
        if (is_known && is_hooked(linked) && linked->map == owner.map)
            return true;
    return false;
}

void allocators_publish(void) {
    struct allocator_state state = {0, allocators_have_own_malloc_hooked(), has_destroyed_heap};
    EACH_LINKED (linked)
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
    all[at] = linked;
    return linked;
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

static struct examined *find_examined(const struct link_map *map) {
    for (size_t i = 0; i < examined_count; i++)
        if (examined[i].map == map)
            return &examined[i];
    return NULL;
}

static void remember(const struct link_map *map, bool awaits_mapping) {
    if (examined_count < EXAMINED_LIMIT)
        examined[examined_count++] = (struct examined){map, awaits_mapping};
}

/* False if the collector has no plan for it. */
static bool hook(const void *address, const struct link_map *map, bool may_write) {
    int64_t number = ask_about(address, MODULE_MAY_ALLOCATE);
    struct linked *linked = number > 0 ? find_or_add(map, &shim.block->plan) : NULL;
    if (linked) {
        linked->number = (uint32_t)number;
        if (linked->mallctl)
            linked->reports = jemalloc_reports_start(linked->mallctl);
        else if (may_write)
            linked->is_written = code_patches_write(&linked->patches, true);
        allocators_publish();
    }
    return number > 0;
}

/* `may_be_shared`: if it has a malloc, that is behind our own hooks already. */
static void examine(const void *address, bool may_be_shared, bool may_write) {
    struct loaded_object module;
    if (shim.phase != SHIM_TRACING || !glibc_find_object(address, &module) ||
        find_examined(module.map))
        return;
    bool is_program = !module.map->l_prev, may_allocate = dynamic_module_may_be_allocator(address),
         overrides = code_range_holds(real_range_of(address), real_facts.overriding_malloc);
    if (!may_allocate && !is_program)
        return;
    shim_lock(&lock);
    bool is_shared = may_be_shared && !is_program && !overrides &&
                     dynamic_module_defines(address, "malloc"),
         is_unknown = may_allocate && !is_shared && !hook(address, module.map, may_write);
    /* These have taken memory already, or will without passing our hooks, as tcmalloc does. */
    bool takes_memory =
        is_unknown && (!may_write || overrides || dynamic_module_imports(address, "__sbrk"));
    if (takes_memory || !may_allocate)
        ask_about(address, takes_memory ? MODULE_TAKES_MEMORY : MODULE_PROGRAM);
    remember(module.map, is_unknown && !takes_memory);
    shim_unlock(&lock);
}

void allocators_hook_module(const void *address) {
    examine(address, false, true);
}

void allocators_note_mapping(const void *caller) {
    struct loaded_object module;
    if (shim.phase != SHIM_TRACING || !has_examined_all || this_thread.guard.frame ||
        !glibc_find_object(caller, &module))
        return;
    struct examined *known = find_examined(module.map);
    if ((known && !known->awaits_mapping) || !shim_lock_within(&lock, 0))
        return;
    if (known || dynamic_module_may_be_allocator(caller))
        ask_about(caller, MODULE_TAKES_MEMORY);
    if (known)
        known->awaits_mapping = false;
    else
        remember(module.map, false);
    shim_unlock(&lock);
}

static int examine_loaded(struct dl_phdr_info *module, size_t size, void *may_write) {
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            examine((void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr), true,
                    *(bool *)may_write);
    return 0;
}

void allocators_hook_all(bool may_write) {
    has_examined_all = has_destroyed_heap = false;
    examined_count = 0;
    dl_iterate_phdr(examine_loaded, &may_write);
    has_examined_all = true;
}

void allocators_stop(void) {
    EACH_LINKED (linked) {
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
    EACH_LINKED (linked)
        if (must_rewrite(linked))
            return true;
    return false;
}

void allocators_rewrite(void) {
    EACH_LINKED (linked)
        if (must_rewrite(linked) && code_patches_write(&linked->patches, linked->number))
            linked->is_written = linked->number;
    if (shim.phase == SHIM_TRACING)
        allocators_publish();
}

void allocators_note_loader_free(const void *block) {
    struct examined *known = block ? find_examined(block) : NULL;
    if (known)
        *known = examined[--examined_count];
    EACH_LINKED (linked)
        if (linked->map == block)
            linked->map = NULL;
}

void allocators_after_fork(void) {
    lock = 0;
}
