#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct snapshot *snapshot;
    struct error err;
    if (!snapshot) {
        struct source *source =
            source_open("tests/fixtures/format-1.snap", &(struct source_needs){0}, &err);
        snapshot = source_load(source, source->entries.items, &err);
        source_close(source);
    }
    struct view view = {0};
    if (filter_read_suppressions(&view.filter, as_file("", data, size), &err))
        report_ranked(nowhere(), sheet, view);
    filter_release(&view.filter);
    return 0;
}
