#include "preload/runtimes/go/runtime.h"

#include "preload/loader/segments.h"

#include <sys/auxv.h>

/* Every module that has Go's runtime exports the function by which C calls it. */
static struct code_range find_entry(const struct dynamic_tables *module) {
    const void *entry = dynamic_function(module, "crosscall2");
    return (struct code_range){(uintptr_t)entry, entry != NULL};
}

static bool start(const struct dynamic_tables *module) {
    const void *entry = (const void *)find_entry(module).start;
    struct loaded_object found;
    struct dl_phdr_info headers;
    if (!shim.settings.leaks || !libc_find_object(entry, &found) || !segments_of(&found, &headers))
        return true;
    const ElfW(Phdr) *code = segment_at(&headers, PT_LOAD, entry);
    bool is_program = (uintptr_t)headers.dlpi_phdr == getauxval(AT_PHDR);
    if (code && is_program)
        go_hook_exit((struct code_range){headers.dlpi_addr + code->p_vaddr, code->p_filesz});
    return true;
}

static void stop(void) {
}

static void forget(bool is_unloaded) {
    (void)is_unloaded;
}

const struct runtime go_runtime = {.id = RUNTIME_OF_GO,
                                   .find_evaluator = find_entry,
                                   .start = start,
                                   .add_frames = go_stack,
                                   .stop = stop,
                                   .forget = forget};
