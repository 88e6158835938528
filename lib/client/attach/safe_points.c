#include "client/attach/safe_points.h"

#include "base/libc_files.h"
#include "base/maps.h"
#include "client/attach/bare_libc.h"
#include "heaps/heaps.h"
#include "patch/planner.h"
#include "protocol/attach.h"

#include <elfutils/libdwfl.h>
#include <stdio.h>
#include <unistd.h>

enum { FRAME_LIMIT = 4096, COPY_LIMIT_BYTES = 256 << 20 };
enum { ONLY_THREAD_ID = 1 }; /* libdw is shown just the thread that is being judged */

struct safe_points {
    const struct remote *remote;
    const struct images *images;
    VEC(struct mapping) mappings; /* of files, with no paths */
    struct image vdso;
    Dwfl *dwfl;
    struct target_facts facts;
    struct address_range libpthread, start_main, shim;
    struct bare_libc bare_libc;        /* empty unless its libc has no unwind tables */
    VEC(struct address_range) unsafe;  /* code that may hold a lock that we need */
    const struct thread_state *thread; /* that is being judged */
};

struct safe_points *safe_points_new(const struct remote *remote, const struct images *images) {
    struct safe_points *points = must_calloc(1, sizeof *points);
    *points = (struct safe_points){.remote = remote, .images = images};
    struct maps maps = maps_open(remote->maps_fd);
    for (struct mapping mapping; maps_next(&maps, &mapping);) {
        bool is_vdso = !strcmp(mapping.path, "[vdso]");
        if (is_vdso)
            points->vdso =
                (struct image){.module.path = "[vdso]", .start = mapping.start, .end = mapping.end};
        mapping.path = NULL;
        if (mapping.inode || is_vdso)
            VEC_PUSH(points->mappings, mapping);
    }
    maps_close(&maps);
    return points;
}

/* For a module whose file cannot be opened, as one that was deleted: the parts of it that are
 * mapped, which have its exports and its unwind tables. */
static struct elf_file copy_from_memory(const struct safe_points *points,
                                        const struct image *image) {
    struct buffer copy = {0};
    VEC_EACH (mapping, points->mappings) {
        uint64_t size = mapping->end - mapping->start;
        if (mapping->start < image->start || mapping->start >= image->end ||
            !mapping->is_readable || mapping->offset > COPY_LIMIT_BYTES || size > COPY_LIMIT_BYTES)
            continue;
        size_t end = mapping->offset + size;
        VEC_RESERVE(copy, end);
        if (end > copy.count) {
            memset(copy.items + copy.count, 0, end - copy.count);
            copy.count = end;
        }
        (void)!pread(points->remote->mem_fd, copy.items + mapping->offset, size,
                     (off_t)mapping->start);
    }
    Elf64_Ehdr *header = (Elf64_Ehdr *)copy.items;
    if (copy.count) /* its table of sections is not mapped */
        header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
    return (struct elf_file){.image = copy.items, .size = copy.count};
}

static int find_elf(Dwfl_Module *module, void **file, const char *name, Dwarf_Addr base,
                    char **path, Elf **elf) {
    (void)module, (void)name, (void)base, (void)path;
    *elf = elf_file_parse(*file);
    return -1;
}

static int find_no_debug_file(Dwfl_Module *module, void **data, const char *name, Dwarf_Addr base,
                              const char *file, const char *link, GElf_Word crc, char **path) {
    (void)module, (void)data, (void)name, (void)base, (void)file, (void)link, (void)crc, (void)path;
    return -1;
}

static bool is_among(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static void note_libc_symbol(struct safe_points *points, const char *name,
                             struct address_range range) {
    static const char *const locking[] = {"fork",
                                          "exit",
                                          "dl_iterate_phdr",
                                          "dlopen",
                                          "dlmopen",
                                          "dlclose",
                                          "dlsym",
                                          "dlvsym",
                                          "_dl_catch_exception",
                                          "pthread_create",
                                          "__libc_dlopen_mode",
                                          "__libc_dlclose",
                                          "_dl_catch_error",
                                          NULL};
    if (is_among(name, locking))
        VEC_PUSH(points->unsafe, range);
    points->facts.has_separate_libdl |= !strcmp(name, "__libc_dlopen_mode");
    if (!strcmp(name, "dlopen") || !strcmp(name, "__libc_dlopen_mode"))
        points->facts.dlopen = range.start;
    if (!strcmp(name, "__libc_start_main"))
        points->start_main = range;
}

/* The collector comes to the same plan. Returns why there is none, or NULL. */
static const char *note_linked_allocator(struct safe_points *points, const struct image *image) {
    struct patch_plan *plan = must_calloc(1, sizeof *plan);
    struct linked_allocator found = planner_run(&image->module, &image->file, plan);
    uint64_t bias = image->module.bias;
    for (uint32_t i = 0; i < plan->range_count; i++)
        VEC_PUSH(points->unsafe,
                 (struct address_range){bias + plan->ranges[i].start, bias + plan->ranges[i].end});
    free(plan);
    return found.name ? found.obstacle : PLANNER_UNKNOWN_ALLOCATOR;
}

struct exports {
    bool has_malloc, has_entry, calls_main, calls_madvise;
};

static struct exports note_symbols(struct safe_points *points, Dwfl_Module *module,
                                   const struct image *image) {
    const char *path = image->module.path;
    bool is_libc = glibc_file_is_libc(path) || musl_file_is_libc(path);
    bool is_of_libc = is_libc || glibc_file_is_libpthread(path);
    struct exports exports = {0};
    for (int i = dwfl_module_getsymtab(module); i-- > 0;) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        if (name && symbol.st_shndx == SHN_UNDEF) {
            exports.calls_main |= text_starts(name, "__libc_start_main");
            exports.calls_madvise |= text_starts(name, "madvise");
        }
        if (!name || symbol.st_shndx == SHN_UNDEF || GELF_ST_BIND(symbol.st_info) == STB_LOCAL ||
            address < image->start || address >= image->end)
            continue;
        if (is_of_libc) {
            char bare[64]; /* a full symbol table has the versions in the names */
            snprintf(bare, sizeof bare, "%.*s", (int)strcspn(name, "@"), name);
            note_libc_symbol(points, bare,
                             (struct address_range){address, address + symbol.st_size});
        }
        exports.has_malloc |= !is_libc && !strcmp(name, "malloc");
        if (!strcmp(name, ATTACH_ENTRY)) {
            exports.has_entry = true;
            points->facts.entry = address;
        }
    }
    return exports;
}

static void note_program(struct safe_points *points, Elf *elf, const struct image *image,
                         bool has_malloc) {
    struct target_facts *facts = &points->facts;
    facts->is_go = elf_section_named(elf, ".go.buildinfo") != NULL;
    const char *obstacle = note_linked_allocator(points, image);
    if (!has_malloc || !obstacle)
        return;
    struct linked_allocator stripped = {0};
    if (text_same(obstacle, PLANNER_UNKNOWN_ALLOCATOR))
        stripped = planner_find_stripped(&image->file);
    snprintf(facts->own_malloc_obstacle, sizeof facts->own_malloc_obstacle, "%s",
             stripped.name ? stripped.obstacle : obstacle);
}

static void note_module(struct safe_points *points, Dwfl_Module *module, const struct image *image,
                        struct address_range whole) {
    const char *path = image->module.path;
    GElf_Addr bias = 0;
    Elf *elf = dwfl_module_getelf(module, &bias);
    struct exports exports = note_symbols(points, module, image);
    if (exports.calls_main)
        note_program(points, elf, image, exports.has_malloc);
    else if (exports.calls_madvise)
        note_linked_allocator(points, image);
    if (exports.has_entry)
        points->shim = whole;
    else if (glibc_file_is_loader(path) || glibc_file_is_libdl(path) ||
             (exports.has_malloc && !exports.calls_main))
        VEC_PUSH(points->unsafe, whole);
    if (musl_file_is_libc(path)) {
        points->facts.libc = whole;
        points->bare_libc = bare_libc_of(elf, bias);
    }
    if (glibc_file_is_libpthread(path))
        points->libpthread = whole;
    struct code_range allocator = heaps_find_busy_code(path, elf);
    if (allocator.end && glibc_file_is_libc(path) && !points->facts.libc.end) {
        points->facts.libc = whole;
        VEC_PUSH(points->unsafe,
                 (struct address_range){bias + allocator.start, bias + allocator.end});
    }
}

/* libdw takes no modules that overlap, so one ends where another begins in the gap after its code.
 */
static struct address_range range_of(const struct safe_points *points, const struct image *image) {
    struct address_range range = {image->start, image->end};
    VEC_EACH (other, points->images->list)
        if (other->start > range.start && other->start < range.end)
            range.end = other->start;
    if (points->vdso.start > range.start && points->vdso.start < range.end)
        range.end = points->vdso.start;
    return range;
}

static void add_module(struct safe_points *points, const struct image *image) {
    struct address_range range = range_of(points, image);
    Dwfl_Module *module =
        dwfl_report_module(points->dwfl, image->module.path, range.start, range.end);
    void **data;
    if (!dwfl_module_info(module, &data, NULL, NULL, NULL, NULL, NULL, NULL))
        return;
    struct elf_file *file = must_calloc(1, sizeof *file);
    *data = file; /* for find_elf */
    if (image->file.image)
        *file = image->file;
    else
        *file = copy_from_memory(points, image);
    note_module(points, module, image, range);
}

static pid_t next_thread(Dwfl *dwfl, void *points, void **thread) {
    (void)dwfl;
    if (*thread) /* it has been given already */
        return 0;
    *thread = points;
    return ONLY_THREAD_ID;
}

static bool read_word(Dwfl *dwfl, Dwarf_Addr address, Dwarf_Word *word, void *argument) {
    const struct safe_points *points = argument;
    (void)dwfl;
    if (pread(points->remote->mem_fd, word, sizeof *word, (off_t)address) != sizeof *word)
        return false;
    *word &= processor.code_mask; /* only addresses matter here */
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *argument) {
    const struct safe_points *points = argument;
    for (int i = 0; i < GENERAL_REGISTER_LIMIT;
         i++) { /* it refuses those that the processor lacks */
        Dwarf_Word value = points->thread->general[i] & processor.code_mask;
        dwfl_thread_state_registers(thread, i, 1, &value);
    }
    dwfl_thread_state_register_pc(thread, points->thread->pc);
    return true;
}

struct target_facts safe_points_read(struct safe_points *points) {
    static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
                                             .find_debuginfo = find_no_debug_file};
    static const Dwfl_Thread_Callbacks of_threads = {.next_thread = next_thread,
                                                     .memory_read = read_word,
                                                     .set_initial_registers = set_registers};
    points->dwfl = dwfl_begin(&callbacks);
    VEC_EACH (image, points->images->list)
        add_module(points, image);
    if (points->vdso.end)
        add_module(points, &points->vdso);
    dwfl_report_end(points->dwfl, NULL, NULL);
    dwfl_attach_state(points->dwfl, NULL, points->remote->pid, &of_threads, points);
    return points->facts;
}

struct walk {
    const struct safe_points *points;
    bool is_waiting, is_unsafe, has_reached_main;
    unsigned depth;
    unsigned libc_run;   /* how many of the latest frames, in a row, are in libc */
    unsigned shim_depth; /* of a frame in the shim, from 1 */
};

static bool holds(struct address_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

static bool is_unsafe_code(const struct safe_points *points, uint64_t pc) {
    VEC_EACH (range, points->unsafe)
        if (holds(*range, pc))
            return true;
    return false;
}

/* Without tables, libc is not followed further. Its first frame must be the thread's outermost,
 * which never returns. The shim's only frame may be the next one, from which it calls main. */
static void judge_bare_libc(struct walk *walk, uint64_t return_address) {
    walk->has_reached_main = true;
    walk->is_unsafe |= !bare_libc_never_returns(&walk->points->bare_libc, return_address);
    if (walk->shim_depth > 1 && walk->shim_depth == walk->depth - 1)
        walk->shim_depth = 0;
}

static int judge_frame(Dwfl_Frame *frame, void *argument) {
    struct walk *walk = argument;
    const struct safe_points *points = walk->points;
    Dwarf_Addr pc = 0;
    bool was_interrupted = false;
    walk->is_unsafe = !dwfl_frame_pc(frame, &pc, &was_interrupted) ||
                      (was_interrupted && walk->depth) || walk->depth == FRAME_LIMIT;
    if (!was_interrupted) /* a return address may be past the end of the function that called */
        pc--;
    walk->is_unsafe |= is_unsafe_code(points, pc);
    bool is_in_libc = holds(points->facts.libc, pc) || holds(points->libpthread, pc);
    walk->is_unsafe |= is_in_libc && !walk->depth && !walk->is_waiting;
    walk->libc_run = is_in_libc ? walk->libc_run + 1 : 0;
    walk->has_reached_main = holds(points->start_main, pc);
    walk->depth++;
    if (holds(points->shim, pc) && !walk->shim_depth)
        walk->shim_depth = walk->depth;
    if (is_in_libc && points->bare_libc.code)
        judge_bare_libc(walk, pc + 1);
    return walk->is_unsafe || walk->has_reached_main ? DWARF_CB_ABORT : DWARF_CB_OK;
}

/* Moves a waiting thread out to the code that called libc. */
static bool leave_bare_libc(const struct safe_points *points, struct thread_state *thread) {
    enum { LIBC_FRAME_LIMIT = 32 };
    for (int left = LIBC_FRAME_LIMIT; holds(points->facts.libc, thread->pc); left--)
        if (!left || is_unsafe_code(points, thread->pc) ||
            !bare_libc_step(&points->bare_libc, points->remote->mem_fd, thread))
            return false;
    return true;
}

bool safe_points_judge(struct safe_points *points, const struct thread_state *thread,
                       bool is_waiting) {
    struct walk walk = {.points = points, .is_waiting = is_waiting};
    struct thread_state outside = *thread;
    if (points->bare_libc.code && is_waiting && !leave_bare_libc(points, &outside))
        return false;
    points->thread = &outside;
    dwfl_getthread_frames(points->dwfl, ONLY_THREAD_ID, judge_frame, &walk);
    /* A stack that cannot be followed to its end may hide anything. A thread's ends in libc. */
    points->thread = NULL;
    return !walk.is_unsafe && !walk.shim_depth &&
           (walk.has_reached_main || (walk.libc_run >= 2 && walk.libc_run < walk.depth));
}
