#include "cli/attach/target.h"

#include "base/glibc_files.h"
#include "base/maps.h"
#include "base/proc.h"
#include "patch/planner.h"
#include "protocol/attach.h"
#include "symbols/allocators.h"
#include "symbols/elf_file.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { FRAME_LIMIT = 4096 };

static bool is_mapped_at(int pid, uint64_t address, const char *path) {
    struct maps maps = maps_open(proc_open(pid, "maps", O_RDONLY));
    struct mapping mapping = {0};
    while (maps_next(&maps, &mapping) && mapping.end <= address)
        continue;
    close(maps.fd);
    maps_close(&maps);
    struct stat status;
    return !stat(path, &status) && status.st_ino == mapping.inode;
}

/* In a container, the same path may be another file than ours. Under a plain chroot it is ours. */
static int find_elf(Dwfl_Module *module, void **pid, const char *name, Dwarf_Addr base, char **path,
                    Elf **elf) {
    char rooted[PATH_MAX + 32];
    snprintf(rooted, sizeof rooted, "/proc/%d/root%s", *(int *)*pid, name);
    struct stat own, theirs;
    bool is_theirs = *name == '/' && !text_ends(name, " (deleted)") && !stat(rooted, &theirs) &&
                     (stat(name, &own) || own.st_ino == theirs.st_ino ||
                      !is_mapped_at(*(int *)*pid, base, name));
    return dwfl_linux_proc_find_elf(module, pid, is_theirs ? rooted : name, base, path, elf);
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

static void note_libc_symbol(struct target *target, const char *name, struct address_range range) {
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
        VEC_PUSH(target->unsafe, range);
    target->has_separate_libdl |= !strcmp(name, "__libc_dlopen_mode");
    if (!strcmp(name, "dlopen") || !strcmp(name, "__libc_dlopen_mode"))
        target->dlopen = range.start;
    if (!strcmp(name, "__libc_start_main"))
        target->start_main = range;
}

/* The collector comes to the same plan. Returns why there is none, or NULL. */
static const char *note_linked_allocator(struct target *target, Dwfl_Module *module,
                                         const char *path) {
    GElf_Addr bias;
    struct elf_file file = {0};
    file.image = elf_rawfile(dwfl_module_getelf(module, &bias), &file.size);
    char build_id[BUILD_ID_TEXT_BYTES];
    elf_file_build_id(&file, build_id);
    struct patch_plan *plan = must_calloc(1, sizeof *plan);
    struct linked_allocator found =
        planner_run(&(struct module){path, *build_id ? build_id : NULL}, &file, plan);
    for (uint32_t i = 0; i < plan->range_count; i++)
        VEC_PUSH(target->unsafe,
                 (struct address_range){bias + plan->ranges[i].start, bias + plan->ranges[i].end});
    for (uint32_t i = 0; i < plan->patch_count; i++) {
        uint64_t start = bias + plan->patches[i].address;
        VEC_PUSH(target->patched, (struct known_range){start + 1, start + PATCH_JUMP_BYTES});
    }
    free(plan);
    return found.name ? found.obstacle
                      : "it is not jemalloc, tcmalloc or mimalloc, or its symbols are stripped";
}

static int note_module(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr start,
                       void *argument) {
    struct target *target = argument;
    struct address_range whole = {start, 0};
    (void)data;
    dwfl_module_info(module, NULL, NULL, &whole.end, NULL, NULL, NULL, NULL);
    bool is_libc = glibc_file_is_libc(path), is_libpthread = glibc_file_is_libpthread(path),
         is_unsafe = glibc_file_is_loader(path) || glibc_file_is_libdl(path);
    if (is_libpthread)
        target->libpthread = whole;
    bool has_malloc = false, has_main = false, advises = false;
    for (int i = *path == '/' ? dwfl_module_getsymtab(module) : 0; i-- > 0;) {
        GElf_Sym symbol;
        GElf_Addr address;
        const char *name = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        has_main |= name && symbol.st_shndx == SHN_UNDEF && text_starts(name, "__libc_start_main");
        advises |= name && symbol.st_shndx == SHN_UNDEF && text_starts(name, "madvise");
        if (!name || symbol.st_shndx == SHN_UNDEF || GELF_ST_BIND(symbol.st_info) == STB_LOCAL ||
            address - start >= whole.end - start)
            continue;
        if (is_libc || is_libpthread) /* a full symbol table has the versions in the names */
            note_libc_symbol(target, strndupa(name, strcspn(name, "@") % NAME_MAX),
                             (struct address_range){address, address + symbol.st_size});
        has_malloc |= !is_libc && !strcmp(name, "malloc");
        if (!strcmp(name, ATTACH_ENTRY))
            target->entry = address;
    }
    const char *obstacle = has_main || advises ? note_linked_allocator(target, module, path) : NULL;
    if (has_malloc && has_main)
        target->own_malloc_obstacle = obstacle;
    if (is_unsafe || (has_malloc && !has_main))
        VEC_PUSH(target->unsafe, whole);
    GElf_Addr bias = 0;
    struct code_range allocator =
        allocators_find_glibcs(is_libc ? dwfl_module_getelf(module, &bias) : NULL);
    if (allocator.end && !target->libc.end) {
        target->libc = whole;
        VEC_PUSH(target->unsafe,
                 (struct address_range){bias + allocator.start, bias + allocator.end});
    }
    return DWARF_CB_OK;
}

static int give_pid(Dwfl_Module *module, void **data, const char *path, Dwarf_Addr start,
                    void *pid) {
    (void)module, (void)path, (void)start;
    *data = pid;
    return DWARF_CB_OK;
}

static bool is_go_program(int pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    struct elf_file file;
    Elf *elf = elf_file_open(&file, AT_FDCWD, path) ? elf_file_parse(&file) : NULL;
    bool found = elf_section_named(elf, ".go.buildinfo");
    elf_end(elf);
    elf_file_close(&file);
    return found;
}

bool target_open(struct target *target, int pid, struct error *err) {
    static const Dwfl_Callbacks callbacks = {.find_elf = find_elf,
                                             .find_debuginfo = find_no_debug_file};
    *target =
        (struct target){.pid = pid, .is_go = is_go_program(pid), .dwfl = dwfl_begin(&callbacks)};
    if (!target->dwfl || dwfl_linux_proc_report(target->dwfl, pid) ||
        dwfl_report_end(target->dwfl, NULL, NULL))
        return error_set(err, "its memory map cannot be read");
    dwfl_getmodules(target->dwfl, give_pid, &target->pid, 0);
    dwfl_linux_proc_attach(target->dwfl, pid, true);
    dwfl_getmodules(target->dwfl, note_module, target, 0);
    return true;
}

void target_close(struct target *target) {
    dwfl_end(target->dwfl);
    VEC_FREE(target->unsafe);
    VEC_FREE(target->patched);
    *target = (struct target){0};
}

struct walk {
    const struct target *target;
    bool is_waiting, is_unsafe, has_reached_main;
    unsigned depth, libc_run; /* the latter counts the latest frames that are in libc */
};

static bool holds(struct address_range range, uint64_t address) {
    return address >= range.start && address < range.end;
}

static int judge_frame(Dwfl_Frame *frame, void *argument) {
    struct walk *walk = argument;
    Dwarf_Addr pc = 0;
    bool was_interrupted = false;
    walk->is_unsafe = !dwfl_frame_pc(frame, &pc, &was_interrupted) ||
                      (was_interrupted && walk->depth) || walk->depth == FRAME_LIMIT;
    pc -= !was_interrupted;
    VEC_EACH (range, walk->target->unsafe)
        walk->is_unsafe |= holds(*range, pc);
    bool is_in_libc = holds(walk->target->libc, pc) || holds(walk->target->libpthread, pc);
    walk->is_unsafe |= is_in_libc && !walk->depth && !walk->is_waiting;
    walk->libc_run = is_in_libc ? walk->libc_run + 1 : 0;
    walk->has_reached_main = holds(walk->target->start_main, pc);
    walk->depth++;
    return walk->is_unsafe || walk->has_reached_main ? DWARF_CB_ABORT : DWARF_CB_OK;
}

bool target_is_safe_point(const struct target *target, int tid, bool is_waiting) {
    struct walk walk = {.target = target, .is_waiting = is_waiting};
    dwfl_getthread_frames(target->dwfl, tid, judge_frame, &walk);
    /* A stack that cannot be followed to its end may hide anything. A thread's ends in libc. */
    return !walk.is_unsafe &&
           (walk.has_reached_main || (walk.libc_run >= 2 && walk.libc_run < walk.depth));
}
