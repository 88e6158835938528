/* Massif and xtree files, and the unpacking before them. */
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    use_file(as_file("", data, size));
    return 0;
}
