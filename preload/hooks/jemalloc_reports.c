/* An allocation is reported after it is made and a free before, as track.h needs. A block that
 * moves is reported as both. */
#include "preload/hooks/jemalloc_reports.h"

#include "preload/hooks/track.h"

#include <string.h>

static void on_alloc(void *extra, unsigned kind, void *block, uintptr_t result,
                     const uintptr_t *arguments) {
    static const struct {
        uint8_t entry_point, size; /* which argument that is */
    } kinds[] = {{ENTRY_MALLOC, 0},  {ENTRY_POSIX_MEMALIGN, 2}, {ENTRY_ALIGNED_ALLOC, 1},
                 {ENTRY_CALLOC, 1},  {ENTRY_MEMALIGN, 1},       {ENTRY_VALLOC, 0},
                 {ENTRY_MALLOCX, 0}, {ENTRY_REALLOC, 1},        {ENTRY_RALLOCX, 1}};
    (void)extra, (void)result;
    if (kind >= sizeof kinds / sizeof *kinds)
        return;
    size_t size = arguments[kinds[kind].size];
    if (kinds[kind].entry_point == ENTRY_CALLOC)
        size *= arguments[0];
    if (!sampler_skips(size))
        track_alloc(block, size, kinds[kind].entry_point, HOOK_FRAME);
    atomic_signal_fence(memory_order_seq_cst); /* no tail call: the frame is in use */
}

static void on_free(void *extra, unsigned kind, void *block) {
    (void)extra, (void)kind;
    track_free(block);
}

static void on_resize_in_place(void *extra, unsigned kind, void *block, size_t old_usable,
                               size_t usable, uintptr_t result, const uintptr_t *arguments) {
    enum { BY_REALLOC, BY_RALLOCX, BY_XALLOCX };
    (void)extra, (void)old_usable, (void)result;
    struct recorder *recorder = track_resize_begin(block);
    if (kind == BY_XALLOCX)
        track_xallocx_end(recorder, block, arguments[1], arguments[2], usable, HOOK_FRAME);
    else
        track_resize_end(recorder, block, block, arguments[1],
                         kind == BY_REALLOC ? ENTRY_REALLOC : ENTRY_RALLOCX, HOOK_FRAME);
    atomic_signal_fence(memory_order_seq_cst);
}

void *jemalloc_reports_start(mallctl_function *mallctl) {
    /* Soon after 5.3.0, the kinds got other numbers. */
    static const char *const known[] = {"5.2.", "5.3.0-0-", "5.3.0-1-"};
    void *hooks[] = {on_alloc, on_free, on_resize_in_place, NULL};
    void *handle = NULL;
    const char *version = "";
    mallctl("version", &version, &(size_t){sizeof version}, NULL, 0);
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (!strncmp(version, known[i], strlen(known[i])))
            mallctl("experimental.hooks.install", &handle, &(size_t){sizeof handle}, hooks,
                    sizeof hooks);
    return handle;
}

void jemalloc_reports_stop(mallctl_function *mallctl, void *handle) {
    mallctl("experimental.hooks.remove", NULL, NULL, &handle, sizeof handle);
}
