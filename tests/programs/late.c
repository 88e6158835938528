/* A library that is loaded after an attach. */
#include <stdlib.h>

void *late_kept;
static void *(*volatile stored_malloc)(size_t) = malloc;

__attribute__((constructor)) static void late_constructor(void) {
    late_kept = malloc(11);
}

__attribute__((destructor)) static void late_destructor(void) {
    free(late_kept);
}

void late_call(void) {
    late_kept = realloc(late_kept, 22);
    if (!stored_malloc(33))
        abort();
}
