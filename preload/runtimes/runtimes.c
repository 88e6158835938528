#include "preload/runtimes/runtimes.h"

#include "preload/record/recorder.h"
#include "preload/runtimes/go/runtime.h"
#include "preload/runtimes/python/runtime.h"
#include "preload/unwind/walker.h"
#include "protocol/pages.h"

static const struct runtime *const runtimes[] = {&python_runtime, &go_runtime, NULL};

static const struct runtime *followed;
static const struct link_map *followed_module;

static void follow(const struct runtime *runtime, const struct link_map *module,
                   struct code_range evaluator) {
    followed = runtime;
    followed_module = module;
    shim.evaluator[0] = evaluator;
    walker_find_cold_parts(evaluator, shim.evaluator + 1, EVALUATOR_PARTS - 1);
    shim.add_interpreted_frames = runtime->add_frames;
    shim.skips_stack_cache = true;
    shim_new_generation(); /* stacks that were numbered earlier lack the evaluator's mark */
}

void runtimes_examine_module(const void *address) {
    struct dynamic_tables tables;
    if (followed || shim.phase != SHIM_TRACING || !*shim.generation ||
        !dynamic_tables_at(address, &tables))
        return;
    for (const struct runtime *const *row = runtimes; *row && !followed; row++) {
        struct code_range evaluator = (*row)->find_evaluator(&tables);
        struct loaded_object module;
        if (!evaluator.bytes || !libc_find_object(address, &module))
            continue;
        bool is_known = (*row)->start(&tables);
        if (is_known)
            follow(*row, module.map, evaluator);
        shim.block->interpreter.is_followed = is_known;
        shim.block->interpreter.runtime = (*row)->id;
    }
}

static int examine_loaded(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    for (size_t i = 0; i < module->dlpi_phnum; i++)
        if (module->dlpi_phdr[i].p_type == PT_DYNAMIC)
            runtimes_examine_module((void *)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr));
    return 0;
}

void runtimes_examine_all(void) {
    dl_iterate_phdr(examine_loaded, NULL);
}

static void forget(bool is_unloaded) {
    const struct runtime *runtime = followed;
    followed = NULL;
    followed_module = NULL;
    for (size_t i = 0; i < EVALUATOR_PARTS; i++)
        shim.evaluator[i] = (struct code_range){0};
    runtime->forget(is_unloaded);
}

void runtimes_stop(void) {
    if (!followed)
        return;
    followed->stop();
    forget(false);
}

void runtimes_note_loader_free(const void *block) {
    if (block && block == followed_module)
        forget(true);
}

void *runtimes_add_cache(struct recorder *recorder, size_t bytes) {
    int saved = errno;
    pages_free(recorder->runtime_cache, recorder->runtime_cache_bytes);
    recorder->runtime_cache_bytes = bytes;
    recorder->runtime_cache = pages_new(bytes);
    recorder_publish_memory(recorder);
    errno = saved;
    return recorder->runtime_cache;
}
