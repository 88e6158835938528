#include "formats/snap.h"
#include "tests/fuzz/splice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    use_file(splice_into("tests/fixtures/format-1-heaps.snap", &snap_format, data, size));
    return 0;
}
