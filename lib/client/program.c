#include "client/program.h"

#include "base/libc_files.h"
#include "base/text.h"
#include "symbols/elf_file.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

const char *program_find_collector(struct arena *home, const char *shim, struct error *err) {
    static const char *const places[] = COLLECTOR_PLACES;
    int folder_bytes = (int)(text_basename(shim) - shim) - 1;
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        const char *path = arena_printf(home, "%.*s%s", folder_bytes, shim, places[i]);
        if (!access(path, X_OK))
            return path;
    }
    error_format(err,
                 "cannot find mtrace-collector in %.*s or in %s from there; copy it with mtracer "
                 "and libmtrace.so",
                 folder_bytes, shim, COLLECTOR_FROM_LIBDIR);
    return NULL;
}

const char *program_find(struct arena *home, const char *name) {
    if (strchr(name, '/'))
        return name;
    char *rest = arena_strdup(home, text_or(getenv("PATH"), "/bin:/usr/bin"));
    while (rest) {
        const char *folder = strsep(&rest, ":");
        const char *path = arena_printf(home, "%s/%s", *folder ? folder : ".", name);
        struct stat status;
        if (!access(path, X_OK) && !stat(path, &status) && S_ISREG(status.st_mode))
            return path;
    }
    return NULL;
}

struct linkage {
    bool is_elf, is_loader;
    int machine, word_class;
    char interpreter[256];
};

static struct linkage linkage_of(const char *path) {
    struct linkage linkage = {0};
    struct elf_file file;
    Elf *elf = NULL;
    if (elf_file_open(&file, AT_FDCWD, path))
        elf = elf_file_parse(&file);
    GElf_Ehdr header;
    if (gelf_getehdr(elf, &header)) {
        char real[PATH_MAX];
        linkage.is_elf = true;
        linkage.is_loader = realpath(path, real) && glibc_file_is_loader(real);
        linkage.machine = header.e_machine;
        linkage.word_class = header.e_ident[EI_CLASS];
    }
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_INTERP && segment.p_filesz < sizeof linkage.interpreter &&
            segment.p_offset < file.size && segment.p_filesz <= file.size - segment.p_offset)
            memcpy(linkage.interpreter, file.image + segment.p_offset, segment.p_filesz);
    elf_end(elf);
    elf_file_close(&file);
    return linkage;
}

const char *program_find_shim(struct arena *home, const char *program, struct error *err) {
    const char *name = "libmtrace.so";
    if (program && musl_file_is_libc(linkage_of(program).interpreter))
        name = "libmtrace-musl.so";
    static const char *const places[] = {".", LIBDIR_FROM_BINDIR};
    char self[PATH_MAX] = "", found[PATH_MAX];
    if (!realpath("/proc/self/exe", self)) {
        error_format_errno(err, "/proc must be mounted; cannot read /proc/self/exe");
        return NULL;
    }
    *strrchr(self, '/') = 0;
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (realpath(arena_printf(home, "%s/%s/%s", self, places[i], name), found))
            return arena_strdup(home, found);
    error_format(err, "cannot find %s in %s or in %s from there", name, self, LIBDIR_FROM_BINDIR);
    return NULL;
}

bool program_can_load_shim(const char *path, struct error *err) {
    struct linkage linkage = linkage_of(path);
    if (!linkage.is_elf || linkage.is_loader)
        return true;
    struct linkage own = linkage_of("/proc/self/exe");
    if (own.is_elf && (linkage.machine != own.machine || linkage.word_class != own.word_class))
        return error_set(err, "it is built for another processor or word size than this mtrace");
    if (!*linkage.interpreter)
        return error_set(
            err,
            "it is statically linked, so no library can be loaded into it; link it dynamically");
    if (!glibc_file_is_loader(linkage.interpreter) && !musl_file_is_libc(linkage.interpreter))
        return error_set(err, "it uses another C library (%s), and mtrace needs glibc or musl",
                         linkage.interpreter);
    return true;
}

bool program_honours_preload(const char *path, struct error *err) {
    struct stat status;
    if (stat(path, &status))
        return true;
    bool changes_ids =
        (status.st_mode & S_ISUID && status.st_uid != getuid()) ||
        (status.st_mode & S_ISGID && status.st_mode & S_IXGRP && status.st_gid != getgid());
    if (changes_ids || (getuid() && getxattr(path, "security.capability", NULL, 0) > 0))
        return error_set(
            err, "it is setuid, setgid or has file capabilities, so the loader ignores LD_PRELOAD; "
                 "trace a copy without them, or run as the user that it becomes");
    return true;
}

const char *program_pin_dir(struct arena *home, const struct settings *settings) {
    const char *dir = text_or(settings->dir, "");
    char folder[PATH_MAX];
    if (*dir == '/')
        return dir;
    if (!getcwd(folder, sizeof folder))
        return NULL;
    dir = arena_printf(home, "%s/%s", folder, dir);
    setenv("MTRACE_DIR", dir, 1);
    return dir;
}
