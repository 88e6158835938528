#include "formats/snap.h"
#include "report/analysis/holder_rows.h"
#include "tests/fuzz/splice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error err;
    struct buffer file = {0};
    const char *path =
        splice_into("tests/fixtures/format-1-holders.snap", &snap_format, data, size);
    file_read(AT_FDCWD, path, &file);
    struct sheet *sheet = sheet_new(snap_decode(file.items, file.count, false, &err), NULL);
    VEC_FREE(file);
    if (!sheet)
        return 0;
    if (snapshot_has(sheet->snapshot, UNREACHABLE_BYTES))
        report_ranked(nowhere(), sheet, (struct view){UNREACHABLE_BYTES});
    struct view view = {.grouping = (enum grouping)(BY_HOLDER + size % 3), .simplifies = true};
    if (holder_rows_split(sheet, view.grouping, &err)) {
        struct sheet *difference = compare_sheets(sheet, sheet, NULL);
        report_ranked(nowhere(), sheet, view);
        report_json(nowhere()->out, sheet, &view);
        report_json(nowhere()->out, difference, &view);
        sheet_free(difference);
        use_as_page(path, 1);
    }
    sheet_free(sheet);
    return 0;
}
