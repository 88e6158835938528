/* The input is a list of changes to a real core: that of `sleep`, written by gcore. */
#include "scan/inspection.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>
#include <fcntl.h>

static struct buffer sound_core(void) {
    struct buffer core = {0};
    /* NOLINTNEXTLINE(cert-env33-c) */
    int status = system("sleep 60 & sleep 1; gcore -o build-fuzz/seed $! >/dev/null 2>&1; mv "
                        "build-fuzz/seed.$! build-fuzz/seed.core; kill $!");
    assert(!status && file_read(AT_FDCWD, "build-fuzz/seed.core", &core));
    return core;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct buffer sound;
    sound = sound.count ? sound : sound_core();
    struct buffer core = {0};
    buffer_add(&core, sound.items, sound.count);
    for (uint32_t change[2]; size >= sizeof change; data += sizeof change, size -= sizeof change) {
        memcpy(change, data, sizeof change);
        /* The headers are at its start, and the notes at its end. */
        size_t reach = core.count - sizeof *change, at = change[0] >> 2;
        at = change[0] % 4 == 0 ? at % 2048 : change[0] % 4 == 1 ? reach - at % 32768 : at % reach;
        memcpy(core.items + at, &change[1], sizeof *change);
    }
    struct error err;
    char name[PROGRAM_NAME_BYTES];
    snapshot_free(inspection_of_core(
        as_file("", core.items, core.count - (size ? core.count * *data / 1024 : 0)), NULL, name,
        &err));
    VEC_FREE(core);
    return 0;
}
