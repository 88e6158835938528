/* While we are attached, the loader's free of a link_map tells us of each unload. After a detach it
 * does not, and the next module may get the same link_map and the same addresses. So an entry that
 * has outlived a detach is believed only as far as the code at its places bears it out. */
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
    const struct link_map *_Atomic map; /* NULL while the entry is free */
    uint32_t number;                    /* that the collector gave its plan; 0 after a detach */
    bool is_written;
    void *reports;
    uintptr_t bias;
    struct code_patches patches;
    struct patch_plan plan;
};

/* Changed only under the lock, and reused but never freed, since hooks read them without it. */
static struct linked *_Atomic all[LINKED_ALLOCATOR_LIMIT];
static struct examined {
    const struct link_map *map;
    bool is_shared;      /* its functions are hooked by their names, for good */
    bool awaits_mapping; /* which would make it worth the search for a stripped allocator */
} examined[EXAMINED_LIMIT];
static size_t examined_count;
static _Atomic uint32_t lock;
static bool has_examined_all, has_destroyed_heap;
static uint32_t failed_plan; /* the number of one that could not be carried out, or 0 */

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `each` */
#define EACH_LINKED(each)                                                                          \
    for (struct linked *_Atomic *at = all, *each;                                                  \
         at < all + LINKED_ALLOCATOR_LIMIT && (each = *at); at++)
/* NOLINTEND(bugprone-macro-parentheses) */

static bool holds(const struct linked *linked, const void *code) {
    const struct patch_plan *plan = &linked->plan;
    for (uint32_t i = 0; i < plan->range_count; i++)
        if ((uintptr_t)code - linked->bias - plan->ranges[i].start <=
            plan->ranges[i].end - plan->ranges[i].start)
            return true;
    return false;
}

bool allocators_hold(const void *code) {
    EACH_LINKED (linked)
        if (linked->number && holds(linked, code))
            return true;
    return false;
}

bool allocators_cover_own_malloc(void) {
    struct loaded_object owner;
    if (!libc_find_object(real_facts.overriding_malloc, &owner))
        return false;
    /* If malloc only passes the call on, its blocks are seen where that arrives. */
    EACH_LINKED (linked)
        if (linked->number && linked->map == owner.map)
            return true;
    return false;
}

static bool must_rewrite(const struct linked *linked) {
    return linked->patches.count && linked->is_written != (linked->number != 0);
}

void allocators_publish(void) {
    struct allocator_state state = {.failed_plan = failed_plan,
                                    .covers_own_malloc = allocators_cover_own_malloc(),
                                    .has_destroyed_heap = has_destroyed_heap};
    EACH_LINKED (linked)
        if (linked->number && must_rewrite(linked))
            state.unwritten_plan = linked->number;
    if (shim.generation && *shim.generation) /* else the block may be a parent's */
        shim.block->allocators = state;
}

void allocators_note_destroyed_heap(void) {
    if (!has_destroyed_heap && shim.phase == SHIM_TRACING) {
        has_destroyed_heap = true;
        allocators_publish();
    }
}

static void release(struct linked *linked) {
    linked->number = 0;
    linked->map = NULL;
    linked->is_written = false;
    linked->reports = NULL;
    code_patches_release(&linked->patches);
}

static void give_up_on(struct linked *linked) {
    failed_plan = linked->number;
    linked->number = 0;
}

/* Frees the entries whose modules have gone unnoticed. No module may be unloaded meanwhile. */
static void release_stale(void) {
    EACH_LINKED (linked) {
        if (!linked->patches.count)
            continue;
        struct patch_census census = code_patches_census(&linked->patches);
        struct loaded_object module;
        bool is_in_place = libc_find_object(linked->patches.items[0].at, &module) &&
                           module.map == linked->map && module.map->l_addr == linked->bias;
        linked->is_written = census.jumps;
        if (!census.jumps && (census.strangers || !is_in_place) && !linked->number)
            release(linked);
    }
}

static bool is_same_patch(const struct patch *a, const struct patch *b) {
    return a->address == b->address && a->relative == b->relative &&
           !memcmp(&a->api, &b->api, sizeof a->api) &&
           !memcmp(a->original, b->original, sizeof a->original) &&
           !memcmp(a->code, b->code, sizeof a->code);
}

static bool has_patches_of(const struct linked *linked, const struct patch_plan *plan) {
    if (linked->patches.count != plan->patch_count)
        return false;
    for (uint32_t i = 0; i < plan->patch_count; i++)
        if (!is_same_patch(&linked->plan.patches[i], &plan->patches[i]))
            return false;
    return true;
}

/* That module's entry, or else a free one; NULL if none is left. */
static struct linked *entry_for(const struct link_map *map) {
    struct linked *unused = NULL;
    size_t count = 0;
    EACH_LINKED (linked) {
        if (linked->map == map)
            return linked;
        if (!linked->map)
            unused = linked;
        count++;
    }
    if (unused || count == LINKED_ALLOCATOR_LIMIT)
        return unused;
    unused = pages_new(sizeof *unused);
    if (unused)
        owned_ranges_add(RANGE_OF_TRACER, (uintptr_t)unused, sizeof *unused);
    all[count] = unused;
    return unused;
}

/* Patches that an earlier attach prepared are used again if they are the same, since a thread may
 * still be in their moved code. If they are not, that was another module's. */
static struct linked *prepare(const struct link_map *map, const struct patch_plan *plan) {
    struct linked *linked = entry_for(map);
    if (!linked || plan->patch_count > PATCH_LIMIT || plan->range_count > PATCH_RANGE_LIMIT)
        return NULL;
    if (!linked->map || !has_patches_of(linked, plan)) {
        if (linked->is_written)
            return NULL;
        release(linked);
        if (plan->patch_count && !code_patches_prepare(&linked->patches, plan, map->l_addr))
            return NULL;
    }
    linked->plan = *plan;
    linked->bias = map->l_addr;
    linked->map = map;
    return linked;
}

static mallctl_function *mallctl_of(const struct linked *linked) {
    return (mallctl_function *)(linked->bias + linked->plan.mallctl);
}

/* The collector's answer: the number of a plan, or 0 or less. */
static int64_t ask_about(const void *address, enum module_role role) {
    struct reentry_guard outer = this_thread.guard;
    /* An attach runs under a guard, which would keep us from the ring. */
    reentry_guard_end((struct reentry_guard){0});
    struct recorder *recorder = recorder_enter();
    int64_t number = 0;
    if (recorder) {
        number = modules_ask_for_plan(recorder, address, role);
        recorder_leave(recorder);
    }
    reentry_guard_end(outer);
    return number;
}

static struct examined *find_examined(const struct link_map *map) {
    for (size_t i = 0; i < examined_count; i++)
        if (examined[i].map == map)
            return &examined[i];
    return NULL;
}

static void remember(struct examined module) {
    if (examined_count < EXAMINED_LIMIT)
        examined[examined_count++] = module;
}

static void write_patches(struct linked *linked) {
    bool are_jumps = linked->number;
    if (code_patches_write(&linked->patches, are_jumps))
        linked->is_written = are_jumps;
    else if (are_jumps)
        give_up_on(linked);
}

static void carry_out(uint32_t number, const struct link_map *map, bool may_write) {
    struct linked *linked = prepare(map, &shim.block->plan);
    if (!linked) {
        failed_plan = number;
        return;
    }
    linked->number = number;
    if (linked->plan.mallctl) {
        linked->reports = jemalloc_reports_start(mallctl_of(linked));
        if (!linked->reports)
            give_up_on(linked);
    }
    if (may_write && must_rewrite(linked))
        write_patches(linked);
}

/* When a module is met. */
enum moment { AT_START, AT_ATTACH, AT_LOAD };

/* Whether its functions are behind our own hooks already: see redirect.h. */
static bool is_shared_allocator(const void *address, enum moment moment) {
    if (moment == AT_START)
        return dynamic_module_defines(address, "malloc");
    return code_range_holds(real_facts.allocator, address);
}

/* Under the lock. */
static void examine_allocator(const void *address, const struct link_map *map, enum moment moment) {
    bool overrides = code_range_holds(real_range_of(address), real_facts.overriding_malloc);
    if (map->l_prev && !overrides && is_shared_allocator(address, moment)) {
        remember((struct examined){map, .is_shared = true});
        return;
    }
    int64_t number = ask_about(address, MODULE_MAY_ALLOCATE);
    if (number > 0) {
        carry_out((uint32_t)number, map, moment != AT_ATTACH);
        allocators_publish();
        remember((struct examined){map});
        return;
    }
    /* These have taken memory already, or will without passing our hooks, as tcmalloc does. */
    bool takes_memory =
        moment == AT_ATTACH || overrides || dynamic_module_imports(address, "__sbrk");
    if (takes_memory)
        ask_about(address, MODULE_TAKES_MEMORY);
    remember((struct examined){map, .awaits_mapping = !takes_memory});
}

static void examine(const void *address, enum moment moment) {
    struct loaded_object module;
    if (shim.phase != SHIM_TRACING || !libc_find_object(address, &module) ||
        find_examined(module.map))
        return;
    bool is_program = !module.map->l_prev;
    bool may_allocate = dynamic_module_may_be_allocator(address);
    if (!may_allocate && !is_program)
        return;
    shim_lock(&lock);
    bool is_new = !find_examined(module.map); /* an attach may have met it as it was being loaded */
    if (is_new && may_allocate) {
        examine_allocator(address, module.map, moment);
    } else if (is_new) {
        ask_about(address, MODULE_PROGRAM);
        remember((struct examined){module.map});
    }
    shim_unlock(&lock);
}

void allocators_hook_module(const void *address) {
    examine(address, AT_LOAD);
}

void allocators_note_mapping(const void *caller) {
    struct loaded_object module;
    if (shim.phase != SHIM_TRACING || !has_examined_all || this_thread.guard.frame ||
        !libc_find_object(caller, &module))
        return;
    struct examined *known = find_examined(module.map);
    if ((known && !known->awaits_mapping) || !shim_lock_within(&lock, 0))
        return;
    if (known || dynamic_module_may_be_allocator(caller))
        ask_about(caller, MODULE_TAKES_MEMORY);
    if (known)
        known->awaits_mapping = false;
    else
        remember((struct examined){module.map});
    shim_unlock(&lock);
}

static int examine_loaded(struct dl_phdr_info *module, size_t size, void *moment) {
    (void)size;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            examine((void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr),
                    *(enum moment *)moment);
    return 0;
}

void allocators_hook_all(bool is_late) {
    enum moment moment = is_late ? AT_ATTACH : AT_START;
    dl_iterate_phdr(examine_loaded, &moment);
    has_examined_all = true;
}

/* A callback of dl_iterate_phdr's, during which no module is unloaded. */
static int forget_session(struct dl_phdr_info *first, size_t size, void *unused) {
    (void)first, (void)size, (void)unused;
    shim_lock(&lock);
    EACH_LINKED (linked) {
        if (linked->reports)
            jemalloc_reports_stop(mallctl_of(linked), linked->reports);
        linked->reports = NULL;
        linked->number = 0;
        if (!linked->patches.count)
            release(linked);
    }
    release_stale();
    size_t kept = 0;
    for (size_t i = 0; i < examined_count; i++)
        if (examined[i].is_shared)
            examined[kept++] = examined[i];
    examined_count = kept;
    has_examined_all = has_destroyed_heap = false;
    failed_plan = 0;
    shim_unlock(&lock);
    return true;
}

void allocators_stop(void) {
    dl_iterate_phdr(forget_session, NULL);
}

uint32_t allocators_list_rewrites(const uint64_t **addresses) {
    static uint64_t list[LINKED_ALLOCATOR_LIMIT * PATCH_LIMIT];
    uint32_t count = 0;
    EACH_LINKED (linked)
        for (uint32_t i = 0; must_rewrite(linked) && i < linked->patches.count; i++)
            list[count++] = (uintptr_t)linked->patches.items[i].at;
    *addresses = list;
    return count;
}

void allocators_rewrite(void) {
    /* A thread that stands still may be in the middle of an unload, or of one of our own changes.
     */
    if (libc_is_changing_modules() || !shim_lock_within(&lock, 0))
        return;
    release_stale();
    EACH_LINKED (linked)
        if (must_rewrite(linked))
            write_patches(linked);
    if (shim.phase == SHIM_TRACING)
        allocators_publish();
    shim_unlock(&lock);
}

static bool is_known(const void *map) {
    EACH_LINKED (linked)
        if (linked->map == map)
            return true;
    return find_examined(map);
}

void allocators_note_loader_free(const void *block) {
    if (!block || !is_known(block))
        return;
    int saved = errno;
    shim_lock(&lock);
    struct examined *known = find_examined(block);
    if (known)
        *known = examined[--examined_count];
    EACH_LINKED (linked)
        if (linked->map == block)
            release(linked);
    shim_unlock(&lock);
    errno = saved;
}

void allocators_after_fork(void) {
    lock = 0;
}
