/* The allocator is its entry points, and all that they call. Patching the entry points sees every
 * block, unless a compiler has copied one into a caller. Each copy still calls the allocator's slow
 * path, which is never inlined, so that gives it away:
 *
 *     zmalloc -> je_malloc -> malloc_default         sound
 *     zmalloc -------------> malloc_default          inlined
 *
 * Invariant: a plan has all of an allocator's entry points or none, since a free that is missed is
 * a false leak. Every entry point can reach libc, so no caller expects it to keep more registers
 * than any function does. */
#include "patch/planner.h"

#include "base/text.h"
#include "patch/instructions.h"
#include "symbols/allocators.h"
#include "symbols/debug_search.h"

#include <fnmatch.h>

/* Its lists are of globs, and end with NULL. */
static const struct family {
    const char *name, *library;
    const char *signs[6], *slow_paths[8];
    const char *insiders[4]; /* its other functions that may call those */
} families[] = {
    {"jemalloc",
     "libjemalloc",
     {"*allocx", "je_malloc", "_rjem_malloc", "*malloc_default*"},
     {"*malloc_default*", "*free_default*", "*sdallocx_default*", "*hook_invoke_*",
      "*fallback_impl*", "*fallbackNewImpl*"},
     {"*batch_alloc*"}},
    {"tcmalloc",
     "libtcmalloc",
     {"tc_malloc", "tc_new"},
     {"*tcmalloc*allocate_full*", "*free_null_or_invalid*", "*tcmalloc*ListTooLong*"},
     {"tc_*", "*tcmalloc*", "*TCMalloc*"}},
    {"mimalloc",
     "libmimalloc",
     {"mi_malloc", "mi_malloc_aligned", "_mi_malloc_generic*"},
     {"_mi_malloc_generic*", "*mi_free_generic*", "mi_free_block_mt*"},
     {"mi_*", "_mi_*"}},
};

struct planner {
    struct functions functions;
    const struct family *family;
    const char *prefix; /* of jemalloc's names, and its length */
    size_t prefix_length;
    bool is_library; /* the module is the allocator and nothing else */
    struct patch_plan *plan;
    VEC(struct entry {
        struct function *function;
        struct api api;
    })
    entries;
};

/* Most names are passed over by their first test, which is far quicker than the second. */
static bool matches(const char *const *globs, const char *name) {
    for (; *globs; globs++) {
        const char *word = *globs + (**globs == '*');
        if (memmem(name, strlen(name), word, strcspn(word, "*")) && !fnmatch(*globs, name, 0))
            return true;
    }
    return false;
}

static struct function *first_alias(const struct planner *planner,
                                    const struct function *function) {
    return functions_at(&planner->functions, function->start);
}

/* Libraries have stand-ins for jemalloc's functions, or weak ones, but no slow path. */
static bool recognise(struct planner *planner) {
    VEC_EACH (function, planner->functions) {
        const char *name = function->name;
        if (!strcmp(name, "PyObject_Malloc")) /* a runtime's own heap */
            return false;
        for (size_t i = 0;
             !planner->family && (strstr(name, "alloc") || text_starts(name, "tc_")) &&
             i < COUNT_OF(families);
             i++)
            if (matches(families[i].signs + (!i && !planner->is_library), name))
                planner->family = &families[i];
        const char *const endings[] = {"mallocx", "je_malloc", "_rjem_malloc"};
        for (size_t i = 0; i < COUNT_OF(endings) && !planner->prefix_length; i++) {
            if (text_ends(name, endings[i]) && *name != '.' && !text_starts(name, "_Z")) {
                planner->prefix = name;
                planner->prefix_length = strlen(name) - strlen(i ? "malloc" : "mallocx");
            }
        }
    }
    return planner->family;
}

/* Its name among the allocator's own functions; NULL if it has no such prefix. */
static const char *own_name(const struct planner *planner, const char *name) {
    if (planner->family != families)
        return text_starts(name, planner->family == families + 1 ? "tc_" : "mi_") ? name : NULL;
    if (text_ends(name, "sdallocx_noflags")) /* it is private, and has another prefix */
        return "sdallocx_noflags";
    if (planner->prefix_length)
        return strncmp(name, planner->prefix, planner->prefix_length) != 0
                   ? NULL
                   : name + planner->prefix_length;
    static const char *const standard[] = {
        "malloc",        "calloc",  "realloc",     "free",    "*allocx", "*memalign",
        "aligned_alloc", "*valloc", "free_*sized", "mallctl", NULL};
    return matches(standard, name) ? name : NULL;
}

static bool calls_slow_path(const struct planner *planner, const struct function *function) {
    for (struct branch_walk walk = functions_branches(&planner->functions, function);
         instructions_next_branch(&walk);) {
        const struct function *callee = functions_at(&planner->functions, walk.target);
        if (callee && callee->is_slow_path && callee->start != function->start)
            return true;
    }
    return false;
}

/* A compiler's copy of an entry point, as je_free.part.0, counts as a slow path too. */
static bool mark_slow_paths(struct planner *planner) {
    bool has_any = false;
    VEC_EACH (function, planner->functions) {
        char stem[64];
        size_t length = strcspn(function->name, ".");
        const char *own =
            function->name[length] && length < sizeof stem && !strstr(function->name, ".cold")
                ? own_name(planner, (*(char *)mempcpy(stem, function->name, length) = 0, stem))
                : NULL;
        bool is_slow_path = matches(planner->family->slow_paths, function->name);
        has_any |= is_slow_path;
        if (is_slow_path || (own && api_of(own).kind))
            first_alias(planner, function)->is_slow_path = true;
    }
    return has_any;
}

/* A malloc or an operator new that only passes the call on is seen where that arrives. The
 * allocator's own names come first, and then the standard ones, which say more exactly what was
 * called. */
static void list_entries(struct planner *planner) {
    for (int pass = 0; pass < 2; pass++) {
        VEC_EACH (alias, planner->functions) {
            const char *own = own_name(planner, alias->name);
            struct function *function = pass == !own ? first_alias(planner, alias) : NULL;
            if (function && text_same(own, "mallctl"))
                planner->plan->mallctl = function->start;
            /* This spares most C++ names the slower test. */
            if (!function || !alias->name ||
                (*alias->name == '_' && alias->name[1] == 'Z' && !strchr("nd", alias->name[2])))
                continue;
            struct api api = api_of(own ? own : alias->name);
            if (api.kind && !function->is_entry &&
                (own || planner->is_library || calls_slow_path(planner, function))) {
                function->is_entry = true;
                VEC_PUSH(planner->entries, (struct entry){function, api});
            }
        }
    }
}

static void mark_allocator(struct planner *planner) {
    VEC(struct function *) pending = {0};
    VEC_EACH (function, planner->functions)
        if ((function->is_in_allocator =
                 function->is_entry || function->is_slow_path || planner->is_library ||
                 (planner->plan->mallctl && function->start == planner->plan->mallctl)))
            VEC_PUSH(pending, function);
    while (pending.count) {
        struct branch_walk walk =
            functions_branches(&planner->functions, pending.items[--pending.count]);
        while (instructions_next_branch(&walk)) {
            struct function *callee = functions_at(&planner->functions, walk.target);
            if (callee && !callee->is_in_allocator) {
                callee->is_in_allocator = true;
                VEC_PUSH(pending, callee);
            }
        }
    }
    VEC_FREE(pending);
}

/* Neighbours are joined, over ever wider gaps until the ranges fit. */
static void list_ranges(const struct planner *planner) {
    struct patch_plan *plan = planner->plan;
    for (uint64_t gap = planner->is_library ? UINT32_MAX : 64, is_full = true; is_full; gap *= 2) {
        plan->range_count = is_full = 0;
        VEC_EACH (function, planner->functions) {
            struct patch_range *last =
                plan->range_count ? &plan->ranges[plan->range_count - 1] : NULL;
            if (!function->is_in_allocator)
                continue;
            if (last && function->start <= last->end + gap)
                last->end = function->end;
            else if (!(is_full |= plan->range_count == PATCH_RANGE_LIMIT))
                plan->ranges[plan->range_count++] =
                    (struct patch_range){function->start, function->end};
        }
        is_full &= gap < UINT32_MAX;
    }
}

static bool is_inlined(const struct planner *planner) {
    VEC_EACH (function, planner->functions)
        if ((function == planner->functions.items || function[-1].start != function->start) &&
            !function->is_in_allocator && calls_slow_path(planner, function) &&
            !matches(planner->family->insiders, function->name))
            return true;
    return false;
}

static bool is_jumped_into(const struct planner *planner) {
    const struct patch_plan *plan = planner->plan;
    VEC_EACH (function, planner->functions)
        for (struct branch_walk walk = function->is_in_allocator
                                           ? functions_branches(&planner->functions, function)
                                           : (struct branch_walk){0};
             instructions_next_branch(&walk);)
            for (uint32_t i = 0; i < plan->patch_count; i++)
                if (walk.target - plan->patches[i].address - 1 < PATCH_JUMP_BYTES - 1)
                    return true;
    return false;
}

static const char *plan_patches(const struct planner *planner) {
    struct patch_plan *plan = planner->plan;
    bool has_free = false, is_movable = planner->entries.count <= PATCH_LIMIT;
    for (size_t i = 0; is_movable && i < planner->entries.count; i++) {
        const struct entry *entry = &planner->entries.items[i];
        size_t room;
        const uint8_t *code = functions_code(&planner->functions, entry->function, &room);
        is_movable = code && instructions_move(code, entry->function->end - entry->function->start,
                                               room, entry->function->start, &plan->patches[i]);
        plan->patches[plan->patch_count++].api = entry->api;
        has_free |= entry->api.kind == API_FREE;
    }
    return !is_movable || is_jumped_into(planner)
               ? "the first instructions of one of its functions cannot be moved safely"
           : !has_free ? "some of its symbols are missing"
                       : NULL;
}

static const char *make_plan(struct planner *planner) {
    struct patch_plan *plan = planner->plan;
    bool knows_slow_paths = mark_slow_paths(planner);
    list_entries(planner);
    mark_allocator(planner);
    list_ranges(planner);
    const char *obstacle =
        !knows_slow_paths && !planner->is_library
            ? "it is no build that is known, and may have been inlined into its callers"
        : is_inlined(planner) ? "it was inlined into its callers"
                              : plan_patches(planner);
    plan->patch_count = obstacle ? 0 : plan->patch_count;
    plan->mallctl = obstacle && knows_slow_paths ? plan->mallctl : 0;
    return plan->mallctl ? NULL : obstacle;
}

/* Far quicker than reading the symbols, and true of few modules. */
static bool may_name_allocator(Elf *symbols) {
    static const char *const befores[] = {"je_", "_rjem_", "mi_", "tc_"};
    const Elf_Data *names = elf_rawdata(elf_section_named(symbols, ".strtab"), NULL);
    const char *start = names ? names->d_buf : NULL, *end = start ? start + names->d_size : NULL;
    for (const char *at = start; at && (at = memmem(at, (size_t)(end - at), "malloc", 6)); at++) {
        if (end - at > 14 && !memcmp(at + 6, "_default", 8))
            return true;
        for (size_t i = 0; i < COUNT_OF(befores); i++)
            if ((size_t)(at - start) >= strlen(befores[i]) &&
                !memcmp(at - strlen(befores[i]), befores[i], strlen(befores[i])))
                return true;
    }
    return false;
}

struct linked_allocator planner_run(const struct module *module, const struct elf_file *file,
                                    struct patch_plan *plan) {
    struct planner planner = {.plan = plan};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        planner.is_library |= text_starts(text_basename(module->path), families[i].library);
    struct elf_file debug_file = {0};
    Elf *elf = elf_file_parse(file), *debug = NULL;
    if (elf && !planner.is_library && !elf_section_named(elf, ".symtab") &&
        debug_search_debug_file(&(struct debug_search){0}, module, elf, &debug_file))
        debug = elf_file_parse(&debug_file);
    if (planner.is_library || may_name_allocator(debug ? debug : elf))
        planner.functions = functions_read(file, elf, debug ? debug : elf,
                                           planner.is_library ? ".dynsym" : ".symtab");
    struct linked_allocator found = {0};
    if (recognise(&planner)) {
        plan->mallctl = plan->patch_count = 0;
        found = (struct linked_allocator){planner.family->name, make_plan(&planner)};
    }
    VEC_FREE(planner.entries);
    VEC_FREE(planner.functions);
    elf_end(debug);
    elf_file_close(&debug_file);
    elf_end(elf);
    return found;
}

struct linked_allocator planner_find_stripped(const struct elf_file *file) {
    Elf *elf = elf_file_parse(file);
    struct linked_allocator found = {allocators_find_built_in(elf),
                                     "its symbols are stripped; install its debug file"};
    if (text_same(found.name, ALLOCATORS_GOOGLE_TCMALLOC))
        found.obstacle = "Google's tcmalloc is not supported, unlike that of gperftools";
    elf_end(elf);
    return found;
}
