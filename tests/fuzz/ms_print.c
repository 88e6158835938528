#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    use_file(as_file("Massif arguments: (none)\n", data, size));
    return 0;
}
