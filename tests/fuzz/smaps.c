#include "remote/kernel_view.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <unistd.h>

static void put(int folder_fd, const char *name, const uint8_t *data, size_t size) {
    int fd = openat(folder_fd, name, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    close(fd);
}

/* The input is both the smaps file and the status file of a process. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int folder_fd;
    if (!folder_fd)
        folder_fd = open(mkdtemp((char[]){"/tmp/smaps.XXXXXX"}), O_RDONLY);
    put(folder_fd, "smaps", data, size);
    put(folder_fd, "status", data, size);
    struct remote remote = {.proc_fd = folder_fd, .maps_fd = -1};
    struct kernel_view view = kernel_view_read(&remote, &(struct layout){0});
    uint64_t end = 0;
    VEC_EACH (mapping, view.mappings) {
        if (mapping->start < end)
            abort();
        end = mapping->end;
    }
    kernel_view_release(&view);
    return 0;
}
