#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct sheet *sheet;
    struct error err;
    if (!sheet) {
        struct source *source =
            source_open("tests/fixtures/format-1.snap", &(struct source_needs){0}, &err);
        sheet = sheet_load(source, source->entries.items, &err);
        source_close(source);
    }
    struct view view = {0};
    if (filter_read_suppressions(&view.filter, as_file("", data, size), &err))
        report_ranked(nowhere(), sheet, view);
    filter_release(&view.filter);
    return 0;
}
