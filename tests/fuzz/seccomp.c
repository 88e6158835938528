#include "client/attach/seccomp.h"
#include "tests/fuzz/fuzz.h"

#include <sys/syscall.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    size_t length = size / sizeof(struct sock_filter);
    struct sock_filter *filter = must_calloc(length, sizeof *filter);
    memcpy(filter, data, length * sizeof *filter);
    seccomp_is_survived(filter, length, SYS_memfd_create);
    free(filter);
    return 0;
}
