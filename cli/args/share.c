#include "cli/args/share.h"

#include "base/files.h"
#include "protocol/settings.h"

#include <unistd.h>

bool share_from_arguments(const struct arguments *arguments, uint32_t *mode, struct error *err) {
    const char *flag = arguments_value(arguments, OPTION_SHARE);
    const char *variable = getenv("MTRACE_SHARE");
    *mode = FILE_PRIVATE;
    if (flag && !settings_parse_share(flag, mode))
        return error_set(err, "--share: \"%s\" is not none, group or all", flag);
    if (!flag && variable && *variable && !settings_parse_share(variable, mode))
        return error_set(err, "MTRACE_SHARE=%s is not none, group or all", variable);
    return true;
}

bool share_saved(struct place saved, uint32_t mode, struct error *err) {
    if (mode == FILE_PRIVATE)
        return true;
    int fd;
    if (file_is_folder(saved.path))
        fd = place_open_folder(saved, err);
    else
        fd = place_open_folder_of(saved, err);
    bool ok = false;
    if (fd >= 0) {
        ok = place_share(fd, mode, err);
        close(fd);
    }
    if (!ok)
        return error_wrap(err, "cannot share %s", saved.path);
    return true;
}
