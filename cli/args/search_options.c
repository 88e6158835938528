#include "cli/args/search_options.h"

#include <sys/stat.h>

static bool is_folder(const char *path, struct error *err) {
    struct stat status;
    if (stat(path, &status))
        return error_errno(err, "cannot search %s", path);
    return S_ISDIR(status.st_mode) || error_set(err, "cannot search %s: it is not a folder", path);
}

bool search_from_arguments(struct debug_search *search, struct arguments *arguments,
                           struct error *err) {
    const char *sysroot = arguments_value(arguments, OPTION_SYSROOT);
    *search = (struct debug_search){.skips_glibc_lines = !arguments_value(arguments, OPTION_GLIBC),
                                    .sysroot = sysroot,
                                    .sysroot_is_chosen = sysroot};
    bool ok = !sysroot || is_folder(sysroot, err);
    VEC_EACH (dir, arguments->options[OPTION_DEBUG_DIR]) {
        ok = ok && is_folder(*dir, err);
        if (ok)
            debug_search_add_dir(search, &arguments->arena, *dir);
    }
    if (ok && arguments_value(arguments, OPTION_DEBUGINFOD))
        ok = (search->servers = debuginfod_open(err)) || error_wrap(err, "--debuginfod");
    return ok;
}

void search_release(struct debug_search *search) {
    if (debuginfod_failure(search->servers))
        complain("warning: a server in DEBUGINFOD_URLS failed: %s",
                 debuginfod_failure(search->servers));
    debuginfod_close(search->servers);
    VEC_FREE(search->dirs);
    VEC_FREE(search->files);
}
