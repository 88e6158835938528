#include "symbols/debug_search.h"

#include "base/buffer.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fts.h>
#include <gelf.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"
/* With a build-id after it, this is how a confined process asks for a file from the servers. */
#define SERVED_PREFIX "debuginfod:"

struct wanted {
    const char *build_id;
    GElf_Word checksum;  /* the debuglink's, for a module with no build-id */
    const char *section; /* that the file must have, if not NULL */
    struct elf_file *found;
    bool is_supplement;
};

static struct cursor contents_of(Elf *elf, const char *name) {
    Elf_Scn *section = elf_section_named(elf, name);
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED)
        elf_compress(section, 0, 0);
    Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
    if (!data || !data->d_buf)
        return (struct cursor){0};
    return cursor_over(data->d_buf, data->d_size);
}

/* GNU's link is a path and a build-id. DWARF 5's has three bytes before the path, and a length
 * before the id; a supplement has one too, with its own id. */
struct supplement debug_search_supplement_of(Elf *elf) {
    enum { STANDARD_HEAD_BYTES = 3 };
    struct supplement supplement = {0};
    struct cursor link = contents_of(elf, ".debug_sup");
    bool is_standard = link.at && link.end - link.at > STANDARD_HEAD_BYTES;
    if (is_standard)
        link.at += STANDARD_HEAD_BYTES;
    else
        link = contents_of(elf, ".gnu_debugaltlink");
    if (!link.at)
        return supplement;
    const uint8_t *end_of_path = memchr(link.at, 0, (size_t)(link.end - link.at));
    if (!end_of_path)
        return supplement;
    supplement.path = (const char *)link.at;
    link.at = end_of_path + 1;
    size_t bytes = (size_t)(link.end - link.at);
    if (is_standard)
        bytes = cursor_count(&link);
    build_id_to_text(link.at, bytes, supplement.id);
    return supplement;
}

static bool is_standard_supplement(const struct elf_file *file, const char *id) {
    Elf *elf = elf_file_parse(file);
    struct supplement own = debug_search_supplement_of(elf);
    bool is_it = own.path && !*own.path && !strcmp(own.id, id);
    elf_end(elf);
    return is_it;
}

static bool has_section(const struct elf_file *file, const char *name) {
    Elf *elf = elf_file_parse(file);
    bool has = elf_section_named(elf, name);
    elf_end(elf);
    return has;
}

static bool is_same_build(const struct wanted *wanted, const struct elf_file *file) {
    if (!wanted->build_id)
        return crc32_z(0, (uint8_t *)file->image, file->size) == wanted->checksum;
    if (elf_file_has_build_id(file, wanted->build_id))
        return true;
    return wanted->is_supplement && is_standard_supplement(file, wanted->build_id);
}

/* Closes the file that was found, unless it is the one. */
static bool is_wanted(const struct wanted *wanted) {
    struct elf_file *file = wanted->found;
    if (!is_same_build(wanted, file) || (wanted->section && !has_section(file, wanted->section)))
        elf_file_close(file);
    return file->image;
}

__attribute__((format(printf, 2, 3))) static bool try_path(const struct wanted *wanted,
                                                           const char *format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    return elf_file_open(wanted->found, AT_FDCWD, path) && is_wanted(wanted);
}

static bool try_build_id(const struct wanted *wanted, const char *root, const char *dir) {
    const char *id = wanted->build_id;
    return id && strlen(id) > 2 &&
           try_path(wanted, "%s%s/.build-id/%.2s/%s.debug", root, dir, id, id + 2);
}

void debug_search_add_dir(struct debug_search *search, struct arena *home, const char *dir) {
    VEC_PUSH(search->dirs, dir);
    FTS *walk = fts_open((char *[]){(char *)dir, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    if (!walk)
        return;
    for (FTSENT *entry; (entry = fts_read(walk));)
        if (entry->fts_info != FTS_D && entry->fts_info != FTS_DP)
            VEC_PUSH(search->files, arena_strdup(home, entry->fts_path));
    fts_close(walk);
}

static bool try_listed_files(const struct debug_search *search, const struct wanted *wanted) {
    VEC_EACH (path, search->files)
        if (wanted->build_id && try_path(wanted, "%s", *path))
            return true;
    return false;
}

/* Only a confined process is given servers, and its parent asks them. */
static bool try_servers(const struct debug_search *search, const struct wanted *wanted) {
    if (!search->servers || !wanted->build_id)
        return false;
    char name[sizeof SERVED_PREFIX + BUILD_ID_TEXT_BYTES];
    snprintf(name, sizeof name, SERVED_PREFIX "%s", wanted->build_id);
    return elf_file_adopt(wanted->found, confined_open(name), name) && is_wanted(wanted);
}

static int open_served(const struct debug_search *search, const char *build_id) {
    if (!search->servers || build_id[strspn(build_id, "0123456789abcdef")])
        return -1;
    char *path = debuginfod_fetch(search->servers, build_id);
    if (!path)
        return -1;
    int fd = elf_file_descriptor(AT_FDCWD, path);
    free(path);
    return fd;
}

/* What follows `folder` in the path, if it stays there; or NULL. */
static const char *part_below(const char *path, const char *folder) {
    if (!text_starts(path, folder))
        return NULL;
    const char *rest = path + strlen(folder) - text_ends(folder, "/");
    return *rest == '/' && !strstr(rest, "/../") ? rest : NULL;
}

/* Its links are another user's, so none may lead out of it. */
static int open_in_root(const char *root, const char *path) {
    int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int held = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof how);
    char reopened[32];
    snprintf(reopened, sizeof reopened, "/proc/self/fd/%d", held);
    int fd = -1;
    if (held >= 0)
        fd = elf_file_descriptor(AT_FDCWD, reopened);
    close(held);
    close(root_fd);
    return fd;
}

static int open_for_confined(const struct confinement *confinement, const char *name) {
    const struct debug_search *search = confinement->context;
    if (text_starts(name, SERVED_PREFIX))
        return open_served(search, name + strlen(SERVED_PREFIX));
    bool is_chosen = confinement->rights.is_as_ours || part_below(name, SYSTEM_DEBUG_DIR);
    VEC_EACH (dir, search->dirs)
        is_chosen |= part_below(name, *dir) != NULL;
    if (is_chosen)
        return elf_file_descriptor(AT_FDCWD, name);
    bool may_read_root = search->sysroot_is_chosen || confinement->rights.is_root_inside;
    if (may_read_root && search->sysroot && text_starts(name, search->sysroot))
        return open_in_root(search->sysroot, name + strlen(search->sysroot));
    return -1;
}

struct confinement debug_search_confinement(const struct debug_search *search,
                                            struct rights rights) {
    return (struct confinement){.rights = rights, .open = open_for_confined, .context = search};
}

/* Tries the path that a link gives, and then its last part beside the file that has the link. */
static bool try_link(const struct wanted *wanted, const char *root, const char *path,
                     const char *beside) {
    char real[PATH_MAX]; /* a debug file is often reached through a link named by its build-id */
    if (realpath(beside, real))
        beside = real;
    int folder = (int)(text_basename(beside) - beside);
    if (*path == '/') {
        if (root && try_path(wanted, "%s%s", root, path))
            return true;
        if (try_path(wanted, "%s", path))
            return true;
    } else if (try_path(wanted, "%.*s%s", folder, beside, path)) {
        return true;
    }
    return try_path(wanted, "%.*s%s", folder, beside, text_basename(path));
}

bool debug_search_supplement(const struct debug_search *search, const struct supplement *supplement,
                             const char *beside, struct elf_file *found) {
    struct wanted wanted = {.build_id = supplement->id, .found = found, .is_supplement = true};
    const char *root = search->sysroot;
    *found = (struct elf_file){0};
    if (!*supplement->id)
        return false;
    if (try_link(&wanted, root, supplement->path, beside))
        return true;
    if (root && try_build_id(&wanted, root, SYSTEM_DEBUG_DIR))
        return true;
    if (try_build_id(&wanted, "", SYSTEM_DEBUG_DIR))
        return true;
    VEC_EACH (dir, search->dirs)
        if (try_build_id(&wanted, "", *dir))
            return true;
    return try_listed_files(search, &wanted) || try_servers(search, &wanted);
}

bool debug_search_module(const struct debug_search *search, const struct module *module,
                         struct elf_file *found) {
    struct wanted wanted = {.build_id = module->build_id, .found = found};
    *found = (struct elf_file){0};
    if (!module->build_id)
        return false;
    if (search->sysroot && try_path(&wanted, "%s%s", search->sysroot, module->path))
        return true;
    return try_path(&wanted, "%s", module->path);
}

static bool try_root(const struct wanted *wanted, const char *root, const char *path,
                     const char *link) {
    int folder = (int)(text_basename(path) - path);
    if (try_build_id(wanted, root, SYSTEM_DEBUG_DIR))
        return true;
    return link && (try_path(wanted, "%s%.*s%s", root, folder, path, link) ||
                    try_path(wanted, "%s%.*s.debug/%s", root, folder, path, link) ||
                    try_path(wanted, "%s" SYSTEM_DEBUG_DIR "%.*s%s", root, folder, path, link));
}

bool debug_search_debug_file(const struct debug_search *search, const struct module *module,
                             Elf *elf, struct elf_file *found) {
    static const char *const best_first[] = {".debug_info", ".zdebug_info", ".symtab"};
    struct wanted wanted = {.build_id = module->build_id, .found = found};
    const char *link = NULL;
    if (elf)
        link = dwelf_elf_gnu_debuglink(elf, &wanted.checksum);
    *found = (struct elf_file){0};
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        wanted.section = best_first[i];
        VEC_EACH (dir, search->dirs)
            if (try_build_id(&wanted, "", *dir) || (link && try_path(&wanted, "%s/%s", *dir, link)))
                return true;
        if ((search->sysroot && try_root(&wanted, search->sysroot, module->path, link)) ||
            try_root(&wanted, "", module->path, link))
            return true;
        if (try_listed_files(search, &wanted) || try_servers(search, &wanted))
            return true;
    }
    return false;
}
