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

enum { JEMALLOC, TCMALLOC, MIMALLOC };

/* Its lists are of globs, and end with NULL. */
static const struct family {
    const char *name, *library;
    const char *prefix; /* of its functions' names; NULL if that depends on the build */
    const char *signs[6], *slow_paths[8];
    const char *insiders[4]; /* its other functions that may call the slow paths */
} families[] = {
    [JEMALLOC] = {.name = "jemalloc",
                  .library = "libjemalloc",
                  .signs = {"*allocx", "je_malloc", "_rjem_malloc", "*malloc_default*",
                            "*sdallocx_default*"},
                  .slow_paths = {"*malloc_default*", "*free_default*", "*sdallocx_default*",
                                 "*hook_invoke_*", "*fallback_impl*", "*fallbackNewImpl*"},
                  .insiders = {"*batch_alloc*"}},
    [TCMALLOC] = {.name = "tcmalloc",
                  .library = "libtcmalloc",
                  .prefix = "tc_",
                  .signs = {"tc_malloc", "tc_new"},
                  .slow_paths = {"*tcmalloc*allocate_full*", "*free_null_or_invalid*",
                                 "*tcmalloc*ListTooLong*"},
                  .insiders = {"tc_*", "*tcmalloc*", "*TCMalloc*"}},
    [MIMALLOC] = {.name = "mimalloc",
                  .library = "libmimalloc",
                  .prefix = "mi_",
                  .signs = {"mi_malloc", "mi_malloc_aligned", "_mi_malloc_generic*"},
                  .slow_paths = {"_mi_malloc_generic*", "*mi_free_generic*", "mi_free_block_mt*"},
                  .insiders = {"mi_*", "_mi_*"}},
};

struct planner {
    struct functions functions;
    const struct family *family; /* the one that is being planned for */
    uint64_t mallctl;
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

/* The family that a function's name is a sign of, or NULL. */
static const struct family *family_shown_by(const char *name, bool is_library) {
    if (!strstr(name, "alloc") && !text_starts(name, "tc_"))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const char *const *signs = families[i].signs;
        /* Other libraries have stand-ins for jemalloc's functions, or weak ones, but no slow path.
         * So its first sign counts only in its own library. */
        if (i == JEMALLOC && !is_library)
            signs++;
        if (matches(signs, name))
            return &families[i];
    }
    return NULL;
}

static void note_jemalloc_prefix(struct planner *planner, const char *name) {
    static const struct {
        const char *ending, *unprefixed;
    } names[] = {{"mallocx", "mallocx"}, {"je_malloc", "malloc"}, {"_rjem_malloc", "malloc"}};
    for (size_t i = 0; i < COUNT_OF(names) && !planner->prefix_length; i++) {
        if (text_ends(name, names[i].ending) && *name != '.' && !text_starts(name, "_Z")) {
            planner->prefix = name;
            planner->prefix_length = strlen(name) - strlen(names[i].unprefixed);
        }
    }
}

/* Returns a bit for each family that the module has. */
static unsigned recognise(struct planner *planner) {
    unsigned found = 0;
    VEC_EACH (function, planner->functions) {
        if (!strcmp(function->name, "PyObject_Malloc")) /* a runtime's own heap */
            return 0;
        const struct family *family = family_shown_by(function->name, planner->is_library);
        if (family && !(found && planner->is_library))
            found |= 1U << (family - families);
        note_jemalloc_prefix(planner, function->name);
    }
    return found;
}

/* Its name among the allocator's own functions; NULL if it has no such prefix. */
static const char *own_name(const struct planner *planner, const char *name) {
    if (planner->family->prefix)
        return text_starts(name, planner->family->prefix) ? name : NULL;
    if (text_ends(name, "sdallocx_noflags")) /* it is private, and has another prefix */
        return "sdallocx_noflags";
    if (planner->prefix_length) {
        if (strncmp(name, planner->prefix, planner->prefix_length) != 0)
            return NULL;
        return name + planner->prefix_length;
    }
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

/* Whether it is a compiler's copy of an entry point, as je_free.part.0 is. */
static bool is_copy_of_entry(const struct planner *planner, const char *name) {
    char stem[64];
    size_t length = strcspn(name, ".");
    if (!name[length] || length >= sizeof stem || strstr(name, ".cold"))
        return false;
    memcpy(stem, name, length);
    stem[length] = 0;
    const char *own = own_name(planner, stem);
    return own && api_of(own).kind;
}

/* A copy of an entry point is marked too. False if none of the family's slow paths is there. */
static bool mark_slow_paths(struct planner *planner) {
    bool has_any = false;
    VEC_EACH (function, planner->functions)
        function->is_slow_path = false;
    VEC_EACH (function, planner->functions) {
        bool is_slow_path = matches(planner->family->slow_paths, function->name);
        has_any |= is_slow_path;
        if (is_slow_path || is_copy_of_entry(planner, function->name))
            first_alias(planner, function)->is_slow_path = true;
    }
    return has_any;
}

/* Operators new and delete start with _Zn and _Zd. This spares other C++ names a slower test. */
static bool is_other_cxx_name(const char *name) {
    return text_starts(name, "_Z") && !strchr("nd", name[2]);
}

static void add_entry(struct planner *planner, struct function *function, struct api api) {
    function->is_entry = true;
    VEC_PUSH(planner->entries, (struct entry){function, api});
}

/* Lists the entry points that have the allocator's own names, and finds mallctl. */
static void list_own_entries(struct planner *planner) {
    VEC_EACH (alias, planner->functions) {
        const char *own = own_name(planner, alias->name);
        if (!own)
            continue;
        struct function *function = first_alias(planner, alias);
        if (!function)
            continue;
        if (!strcmp(own, "mallctl"))
            planner->mallctl = function->start;
        if (is_other_cxx_name(alias->name))
            continue;
        struct api api = api_of(own);
        if (api.kind && !function->is_entry)
            add_entry(planner, function, api);
    }
}

/* Lists the other entry points, which have standard names. A malloc or an operator new that only
 * passes the call on is left out, as the call is seen where it arrives. */
static void list_standard_entries(struct planner *planner) {
    VEC_EACH (alias, planner->functions) {
        if (own_name(planner, alias->name) || is_other_cxx_name(alias->name))
            continue;
        struct function *function = first_alias(planner, alias);
        if (!function || function->is_entry)
            continue;
        struct api api = api_of(alias->name);
        if (api.kind && (planner->is_library || calls_slow_path(planner, function)))
            add_entry(planner, function, api);
    }
}

static void mark_allocator(struct planner *planner) {
    VEC(struct function *) pending = {0};
    VEC_EACH (function, planner->functions) {
        bool is_mallctl = planner->mallctl && function->start == planner->mallctl;
        function->is_in_allocator |=
            function->is_entry || function->is_slow_path || planner->is_library || is_mallctl;
        if (function->is_in_allocator)
            VEC_PUSH(pending, function);
    }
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

/* Joins the neighbours that are at most `gap` apart. False if some range did not fit the plan. */
static bool list_ranges_joined(const struct planner *planner, uint64_t gap) {
    struct patch_plan *plan = planner->plan;
    struct patch_range *last = NULL;
    bool all_fit = true;
    plan->range_count = 0;
    VEC_EACH (function, planner->functions) {
        if (!function->is_in_allocator)
            continue;
        if (last && function->start <= last->end + gap) {
            last->end = function->end;
        } else if (plan->range_count == PATCH_RANGE_LIMIT) {
            all_fit = false;
        } else {
            last = &plan->ranges[plan->range_count++];
            *last = (struct patch_range){function->start, function->end};
        }
    }
    return all_fit;
}

/* Neighbours are joined, over ever wider gaps until the ranges fit. */
static void list_ranges(const struct planner *planner) {
    const uint64_t narrowest_gap = 64, widest_gap = UINT32_MAX;
    uint64_t gap = planner->is_library ? widest_gap : narrowest_gap;
    while (!list_ranges_joined(planner, gap) && gap < widest_gap)
        gap *= 2;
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
    VEC_EACH (function, planner->functions) {
        if (!function->is_in_allocator)
            continue;
        struct branch_walk walk = functions_branches(&planner->functions, function);
        while (instructions_next_branch(&walk))
            for (uint32_t i = 0; i < plan->patch_count; i++)
                if (walk.target - plan->patches[i].address - 1 < PATCH_JUMP_BYTES - 1)
                    return true;
    }
    return false;
}

static const char *plan_patches(const struct planner *planner) {
    struct patch_plan *plan = planner->plan;
    bool has_free = false;
    bool is_movable = plan->patch_count + planner->entries.count <= PATCH_LIMIT;
    for (size_t i = 0; is_movable && i < planner->entries.count; i++) {
        const struct entry *entry = &planner->entries.items[i];
        struct patch *patch = &plan->patches[plan->patch_count++];
        size_t room;
        const uint8_t *code = functions_code(&planner->functions, entry->function, &room);
        is_movable = code && instructions_move(code, entry->function->end - entry->function->start,
                                               room, entry->function->start, patch);
        patch->api = entry->api;
        has_free |= entry->api.kind == API_FREE;
    }
    if (!is_movable || is_jumped_into(planner))
        return "the first instructions of one of its functions cannot be moved safely";
    if (!has_free)
        return "some of its symbols are missing";
    return NULL;
}

/* Returns the obstacle, or NULL if the plan has gained patches or a mallctl. */
static const char *add_to_plan(struct planner *planner, const struct family *family) {
    struct patch_plan *plan = planner->plan;
    uint32_t earlier_patches = plan->patch_count;
    planner->family = family;
    planner->mallctl = 0;
    planner->entries.count = 0;
    bool knows_slow_paths = mark_slow_paths(planner);
    list_own_entries(planner);
    list_standard_entries(planner);
    mark_allocator(planner);
    list_ranges(planner);
    const char *obstacle;
    if (!knows_slow_paths && !planner->is_library)
        obstacle = "it is no build that is known, and may have been inlined into its callers";
    else if (is_inlined(planner))
        obstacle = "it was inlined into its callers";
    else
        obstacle = plan_patches(planner);
    if (!obstacle)
        return NULL;
    plan->patch_count = earlier_patches;
    /* mallctl is only for a known build that cannot be patched. */
    if (!knows_slow_paths || !planner->mallctl)
        return obstacle;
    plan->mallctl = planner->mallctl;
    return NULL;
}

/* Each allocator is hooked or not by itself. One that is not goes first in the result. */
static struct linked_allocator make_plan(struct planner *planner) {
    struct linked_allocator found = {0};
    unsigned recognised = recognise(planner);
    planner->plan->mallctl = planner->plan->patch_count = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (!(recognised >> i & 1))
            continue;
        const char *obstacle = add_to_plan(planner, &families[i]);
        if (!found.obstacle)
            found = (struct linked_allocator){families[i].name, obstacle};
    }
    return found;
}

/* Far quicker than reading the symbols, and true of few modules. */
static bool may_name_allocator(Elf *symbols) {
    static const char *const signs[] = {"je_malloc", "_rjem_malloc",   "mi_malloc",
                                        "tc_malloc", "malloc_default", "sdallocx_default"};
    const Elf_Data *names = elf_rawdata(elf_section_named(symbols, ".strtab"), NULL);
    if (!names || !names->d_buf)
        return false;
    const char *start = names->d_buf;
    const char *end = start + names->d_size;
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), "alloc", strlen("alloc")));
         at++) {
        for (size_t i = 0; i < COUNT_OF(signs); i++) {
            size_t before = (size_t)(strstr(signs[i], "alloc") - signs[i]);
            if ((size_t)(at - start) >= before && (size_t)(end - at) >= strlen(signs[i]) - before &&
                !memcmp(at - before, signs[i], strlen(signs[i])))
                return true;
        }
    }
    return false;
}

struct linked_allocator planner_run(const struct module *module, const struct elf_file *file,
                                    struct patch_plan *plan) {
    struct planner planner = {.plan = plan};
    for (size_t i = 0; i < COUNT_OF(families); i++)
        planner.is_library |= text_starts(text_basename(module->path), families[i].library);
    struct elf_file debug_file = {0};
    Elf *elf = elf_file_parse(file);
    Elf *debug = NULL;
    if (elf && !planner.is_library && !elf_section_named(elf, ".symtab") &&
        debug_search_debug_file(&(struct debug_search){0}, module, elf, &debug_file))
        debug = elf_file_parse(&debug_file);
    Elf *symbols = debug ? debug : elf;
    if (planner.is_library || may_name_allocator(symbols))
        planner.functions =
            functions_read(file, elf, symbols, planner.is_library ? ".dynsym" : ".symtab");
    struct linked_allocator found = make_plan(&planner);
    VEC_FREE(planner.entries);
    VEC_FREE(planner.functions);
    elf_end(debug);
    elf_file_close(&debug_file);
    elf_end(elf);
    return found;
}

struct linked_allocator planner_find_stripped(const struct elf_file *file) {
    Elf *elf = elf_file_parse(file);
    struct linked_allocator found = {allocators_find_built_in(elf).items[0],
                                     "its symbols are stripped; install its debug file"};
    if (text_same(found.name, ALLOCATORS_GOOGLE_TCMALLOC))
        found.obstacle = "Google's tcmalloc is not supported, unlike that of gperftools";
    elf_end(elf);
    return found;
}
