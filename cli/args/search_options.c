#include "cli/args/search_options.h"

#include <sys/stat.h>

static bool is_folder(const char *path, struct error *err) {
    struct stat status;
    if (stat(path, &status))
        return error_errno(err, "cannot search %s", path);
    if (!S_ISDIR(status.st_mode))
        return error_set(err, "cannot search %s: it is not a folder", path);
    return true;
}

bool search_from_arguments(struct debug_search *search, struct arguments *arguments,
                           struct error *err) {
    const char *sysroot = arguments_value(arguments, OPTION_SYSROOT);
    *search = (struct debug_search){.skips_glibc_lines = !arguments_value(arguments, OPTION_GLIBC),
                                    .sysroot = sysroot,
                                    .sysroot_is_chosen = sysroot};
    if (sysroot && !is_folder(sysroot, err))
        return false;
    VEC_EACH (dir, arguments->options[OPTION_DEBUG_DIR]) {
        if (!is_folder(*dir, err))
            return false;
        debug_search_add_dir(search, &arguments->arena, *dir);
    }
    if (!arguments_value(arguments, OPTION_DEBUGINFOD))
        return true;
    search->servers = debuginfod_open(err);
    if (!search->servers)
        return error_wrap(err, "--debuginfod");
    return true;
}

void search_release(struct debug_search *search) {
    if (debuginfod_failure(search->servers))
        complain("warning: a server in DEBUGINFOD_URLS failed: %s",
                 debuginfod_failure(search->servers));
    debuginfod_close(search->servers);
    VEC_FREE(search->dirs);
    VEC_FREE(search->files);
}
