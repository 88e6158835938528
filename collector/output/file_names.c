#include "collector/output/file_names.h"

#include "base/files.h"
#include "base/text.h"
#include "formats/event_codec.h"
#include "snapshot/kinds.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define NUMBER "%04u"

void file_names_of_number(uint32_t number, char name[SNAPSHOT_NAME_BYTES]) {
    snprintf(name, SNAPSHOT_NAME_BYTES, NUMBER, number);
}

bool file_names_is_ours(const char *name) {
    const char *suffix = strrchr(name, '.');
    static const char *const hidden[] = {BOUNDED_MARK "*",          ".[0-9]*" REQUESTED_SUFFIX,
                                         ".*.snap.[0-9]*.tmp",      ".*.massif.[0-9]*.tmp",
                                         "." EVENT_LOG_FILE ".tmp", NULL};
    if (*name == '.')
        return text_matches_any(name, hidden);
    if (text_same(suffix, ".snap") || text_same(suffix, ".massif"))
        return !strcmp(name, "timeline.massif") ||
               snapshot_kind_is_saved(snapshot_kind_of(strndupa(name, (size_t)(suffix - name))));
    return !strcmp(name, "log") || !strcmp(name, EVENT_LOG_FILE);
}

void file_names_mark_bounded(int dir_fd, const char *directory_name) {
    char name[2 * NAME_MAX];
    snprintf(name, sizeof name, BOUNDED_MARK "%s", directory_name);
    file_make_empty(dir_fd, name);
}

bool file_names_is_bounded(int dir_fd, const char *directory_name) {
    char name[2 * NAME_MAX];
    snprintf(name, sizeof name, BOUNDED_MARK "%s", directory_name);
    return !fstatat(dir_fd, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW);
}

void file_names_mark_requested(int dir_fd, uint32_t number) {
    char name[NAME_MAX];
    snprintf(name, sizeof name, "." NUMBER REQUESTED_SUFFIX, number);
    file_make_empty(dir_fd, name);
}

void file_names_remove_massif(int dir_fd, uint32_t number) {
    char name[NAME_MAX];
    snprintf(name, sizeof name, NUMBER ".massif", number);
    unlinkat(dir_fd, name, 0);
}

void file_names_remove_snapshot(int dir_fd, uint32_t number) {
    static const char *const formats[] = {NUMBER ".massif", NUMBER ".snap",
                                          "." NUMBER REQUESTED_SUFFIX};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        char name[NAME_MAX];
        snprintf(name, sizeof name, formats[i], number);
        unlinkat(dir_fd, name, 0);
    }
}
