/* place.h: files in a folder that another user may control. Whoever put a file there gets no more
 * out of us than they could read themselves, and cannot make us wait. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"

#include <sys/stat.h>

/* The folder that was checked, so that no other can be put in its place. Zeroed, any will do. */
struct pin {
    uint64_t device, inode;
    bool is_peers; /* another process named it, to which links in it may mean other files */
};

/* A folder, or a file in it. */
struct place {
    const char *path;
    struct pin pin;
};

static inline struct pin pin_of(const struct stat *folder, bool is_peers) {
    return (struct pin){.device = folder->st_dev, .inode = folder->st_ino, .is_peers = is_peers};
}

/* False if `path` is no folder, or is another user's link to one that is not theirs. */
bool place_find_folder(const char *path, struct place *place);
/* Each place_open function gives a descriptor for reading; or -1, with an error that does not name
 * the path. */
int place_open_folder(struct place folder, struct error *err);
int place_open_folder_of(struct place file, struct error *err);
/* Opens only a regular file. */
int place_open_file(struct place file, struct error *err);
/* A file with holes cost its maker nothing, however much memory it would cost us. */
bool place_has_no_holes(int fd, struct error *err);
/* Reads a regular file that has no holes. */
bool place_read_whole(int fd, uint64_t limit_bytes, struct buffer *out, struct error *err);
/* Gives that mode to the folder's owner's files in it, and the one that goes with it to the folder.
 */
bool place_share(int folder_fd, mode_t mode, struct error *err);
