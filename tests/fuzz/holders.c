#include "report/analysis/holder_rows.h"
#include "snapshot/snap.h"
#include "tests/fuzz/splice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    use_file(splice_into("tests/fixtures/format-1-holders.snap", &snap_format, data, size));
    return 0;
}
