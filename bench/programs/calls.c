/* calls malloc|realloc COUNT: makes that many calls of malloc and free, or of realloc, ten frames
 * deep. */
#include "timing.h"

#include <stdlib.h>

enum { OWN_FRAMES = 6 }; /* main and its three callers make ten */

__attribute__((noinline)) static void *descend(int frames, int resizes, long count) {
    if (frames > 1)
        return keep(descend(frames - 1, resizes, count));
    void *block = malloc(64);
    for (long i = 0; i < count; i++) {
        if (resizes)
            block = realloc(block, 60 + (size_t)i % 4);
        else
            free(keep(malloc(40)));
    }
    return block;
}

int main(int argc, char **argv) {
    if (argc == 3)
        free(descend(OWN_FRAMES, *argv[1] == 'r', atol(argv[2])));
    return argc != 3;
}
