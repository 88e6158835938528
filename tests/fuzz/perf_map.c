#include "symbols/perf_map.h"
#include "snapshot/languages.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    if (!file)
        return 0;
    struct perf_query queries[] = {{1}, {2}, {0x1000}, {0x7f0000001234}, {UINT64_MAX}};
    perf_map_read(file, queries, COUNT_OF(queries));
    fclose(file);
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        if (queries[i].name) {
            struct frame frame = perf_map_frame(queries[i].name, queries[i].address);
            frame_author(&(struct snapshot){0}, &frame);
        }
        free(queries[i].name);
    }
    return 0;
}
