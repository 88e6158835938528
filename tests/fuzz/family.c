/* A forked process's snapshot of any contents, summed with itself and with a sound one. */
#include "formats/snap.h"
#include "sources/family_sum.h"
#include "sources/source_kinds.h"
#include "tests/fuzz/splice.h"

#define FIXTURE "tests/fixtures/format-1-forked.snap"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct error err;
    struct snapshot *odd =
        directory_load((struct place){splice_into(FIXTURE, &snap_format, data, size)}, false, &err);
    if (!odd)
        return 0;
    struct snapshot *sound = directory_load((struct place){FIXTURE}, false, &err);
    struct family_sum *sum = family_sum_new(sound->facts[FACT_STARTED_UNIX_MS]);
    const struct snapshot *parts[] = {odd, sound, odd};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        family_sum_add(sum, parts[i], "directory", parts[i]->facts[FACT_STARTED_UNIX_MS]);
    struct family_members members;
    struct snapshot *total = family_sum_finish(sum, &members);
    struct sheet *whole = sheet_new(total, &members);
    use_sheet(whole);
    sheet_free(whole);
    snapshot_free(sound);
    snapshot_free(odd);
    return 0;
}
