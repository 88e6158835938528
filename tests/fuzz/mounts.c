#include "base/mounts.h"
#include "tests/fuzz/fuzz.h"

/* The input's halves are their mountinfo and ours. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *theirs = strndup((const char *)data, size / 2),
         *ours = strndup((const char *)data + size / 2, size - size / 2), found[PATH_MAX];
    struct stat file, reached;
    if (stat("/tmp", &file) || (mounts_find(theirs, ours, "/tmp", &file, found) &&
                                (stat(found, &reached) || reached.st_ino != file.st_ino)))
        abort();
    free(theirs);
    free(ours);
    return 0;
}
