#include "symbols/debug_search.h"

#include "base/buffer.h"
#include "base/text.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fts.h>
#include <gelf.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#define SYSTEM_DEBUG_DIR "/usr/lib/debug"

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
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : (struct cursor){0};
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
    const uint8_t *end_of_path = link.at ? memchr(link.at, 0, (size_t)(link.end - link.at)) : NULL;
    if (!end_of_path)
        return supplement;
    supplement.path = (const char *)link.at;
    link.at = end_of_path + 1;
    size_t bytes = is_standard ? cursor_count(&link) : (size_t)(link.end - link.at);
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

__attribute__((format(printf, 2, 3))) static bool try_path(const struct wanted *wanted,
                                                           const char *format, ...) {
    char path[PATH_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(path, sizeof path, format, args);
    va_end(args);
    struct elf_file *file = wanted->found;
    if (!elf_file_open(file, AT_FDCWD, path))
        return false;
    bool same = wanted->build_id
                    ? elf_file_has_build_id(file, wanted->build_id) ||
                          (wanted->is_supplement && is_standard_supplement(file, wanted->build_id))
                    : crc32_z(0, (uint8_t *)file->image, file->size) == wanted->checksum;
    if (!same || (wanted->section && !has_section(file, wanted->section)))
        elf_file_close(file);
    return file->image;
}

static bool try_build_id(const struct wanted *wanted, const char *root, const char *dir) {
    const char *id = wanted->build_id;
    return id && strlen(id) > 2 &&
           try_path(wanted, "%s%s/.build-id/%.2s/%s.debug", root, dir, id, id + 2);
}

static bool try_all_below(const struct wanted *wanted, const char *dir) {
    FTS *walk = wanted->build_id
                    ? fts_open((char *[]){(char *)dir, NULL},
                               FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL)
                    : NULL;
    bool found = false;
    for (FTSENT *entry; walk && !found && (entry = fts_read(walk));)
        found = try_path(wanted, "%s", entry->fts_path);
    if (walk)
        fts_close(walk);
    return found;
}

static bool try_servers(const struct debug_search *search, const struct wanted *wanted) {
    char *path = search->servers && wanted->build_id
                     ? debuginfod_fetch(search->servers, wanted->build_id)
                     : NULL;
    bool found = path && try_path(wanted, "%s", path);
    free(path);
    return found;
}

bool debug_search_supplement(const struct debug_search *search, const struct supplement *supplement,
                             const char *beside, struct elf_file *found) {
    struct wanted wanted = {.build_id = supplement->id, .found = found, .is_supplement = true};
    const char *path = supplement->path, *root = search->sysroot;
    *found = (struct elf_file){0};
    if (!*supplement->id)
        return false;
    char real[PATH_MAX]; /* a debug file is often reached through a link named by its build-id */
    beside = realpath(beside, real) ? real : beside;
    int folder = (int)(text_basename(beside) - beside);
    if ((*path == '/'
             ? (root && try_path(&wanted, "%s%s", root, path)) || try_path(&wanted, "%s", path)
             : try_path(&wanted, "%.*s%s", folder, beside, path)) ||
        try_path(&wanted, "%.*s%s", folder, beside, text_basename(path)) ||
        (root && try_build_id(&wanted, root, SYSTEM_DEBUG_DIR)) ||
        try_build_id(&wanted, "", SYSTEM_DEBUG_DIR))
        return true;
    VEC_EACH (dir, search->dirs)
        if (try_build_id(&wanted, "", *dir) || try_all_below(&wanted, *dir))
            return true;
    return try_servers(search, &wanted);
}

bool debug_search_module(const struct debug_search *search, const struct module *module,
                         struct elf_file *found) {
    struct wanted wanted = {.build_id = module->build_id, .found = found};
    *found = (struct elf_file){0};
    return module->build_id &&
           ((search->sysroot && try_path(&wanted, "%s%s", search->sysroot, module->path)) ||
            try_path(&wanted, "%s", module->path));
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
    const char *link = elf ? dwelf_elf_gnu_debuglink(elf, &wanted.checksum) : NULL;
    *found = (struct elf_file){0};
    for (size_t i = 0; i < COUNT_OF(best_first); i++) {
        wanted.section = best_first[i];
        VEC_EACH (dir, search->dirs)
            if (try_build_id(&wanted, "", *dir) || (link && try_path(&wanted, "%s/%s", *dir, link)))
                return true;
        if ((search->sysroot && try_root(&wanted, search->sysroot, module->path, link)) ||
            try_root(&wanted, "", module->path, link))
            return true;
        VEC_EACH (dir, search->dirs)
            if (try_all_below(&wanted, *dir))
                return true;
        if (try_servers(search, &wanted))
            return true;
    }
    return false;
}
