#include "formats/snap.h"
#include "report/analysis/holder_rows.h"
#include "tests/fuzz/splice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error err;
    struct buffer file = {0};
    const char *path =
        splice_into("tests/fixtures/format-1-holders.snap", &snap_format, data, size);
    file_read(AT_FDCWD, path, &file);
    struct snapshot *snapshot = snap_decode(file.items, file.count, false, &err);
    VEC_FREE(file);
    if (!snapshot)
        return 0;
    if (snapshot_has(snapshot, UNREACHABLE_BYTES))
        report_ranked(nowhere(), snapshot, (struct view){UNREACHABLE_BYTES});
    struct view view = {.grouping = (enum grouping)(BY_HOLDER + size % 3), .simplifies = true};
    if (holder_rows_split(snapshot, view.grouping, &err)) {
        struct snapshot *difference = compare_snapshots(snapshot, snapshot, NULL);
        report_ranked(nowhere(), snapshot, view);
        report_json(nowhere()->out, snapshot, &view);
        report_json(nowhere()->out, difference, &view);
        snapshot_free(difference);
        use_as_page(path, 1);
    }
    snapshot_free(snapshot);
    return 0;
}
