#include "report/analysis/replay.h"
#include "report/text/event_lines.h"
#include "tests/fuzz/splice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const char *path = splice_into("tests/fixtures/format-1.mtlog", &event_log_format, data, size);
    struct error err;
    struct sheet *sheet = sheet_new(replay_until(path, INT64_MAX, &err), NULL);
    if (sheet)
        use_sheet(sheet);
    sheet_free(sheet);
    struct event_log *log = event_log_open(path, &err);
    if (!log)
        return 0;
    struct event_lines lines = {log->snapshot, &(struct view){.simplifies = true}, size % 2};
    struct buffer out = {0};
    for (struct event event; event_log_next(log, &event, &err); out.count = 0)
        event_lines_add(&out, &lines, &event);
    VEC_FREE(out);
    event_lines_release(&lines);
    event_log_close(log);
    return 0;
}
