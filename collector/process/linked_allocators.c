#include "collector/process/linked_allocators.h"

#include "base/text.h"
#include "patch/planner.h"

/* Returns its number from 1. The last place is never hooked, so that it can stand for all further
 * ones. */
static uint32_t add(struct program *program, uint32_t file, struct linked_allocator found) {
    uint32_t at = 0;
    while (at < program->linked_allocator_count && at < LINKED_ALLOCATOR_LIMIT - 1 &&
           program->linked_allocators[at].file != file)
        at++;
    program->linked_allocator_count += at == program->linked_allocator_count;
    program->linked_allocators[at] = (struct known_allocator){
        file, found.name,
        !program->settings.patch           ? "MTRACE_PATCH is 0"
        : at == LINKED_ALLOCATOR_LIMIT - 1 ? "the program has too many allocators"
                                           : found.obstacle};
    return at + 1;
}

void linked_allocators_examine(struct process *process, uint32_t file, enum module_role role,
                               struct ring *asker) {
    struct program *program = &process->program;
    const struct module_file *module = module_files_at(program->files, file);
    for (uint32_t i = 0; role == MODULE_TAKES_MEMORY && i < program->linked_allocator_count; i++)
        if (program->linked_allocators[i].file == file)
            return;
    struct patch_plan *plan =
        must_calloc(1, sizeof *plan); /* the program could change the shared one */
    struct linked_allocator found = planner_run(&module->module, &module->file, plan);
    if (!found.name && role == MODULE_TAKES_MEMORY)
        found = planner_find_stripped(&module->file);
    uint32_t number = found.name ? add(program, file, found) : 0;
    if (role == MODULE_MAY_ALLOCATE) {
        bool has_plan = number && !program->linked_allocators[number - 1].obstacle;
        if (has_plan)
            process->block->plan = *plan;
        ring_answer(asker, has_plan ? number : 0);
    }
    free(plan);
}

bool linked_allocators_describe_unhooked(const struct process *process, struct buffer *out) {
    const struct program *program = &process->program;
    for (uint32_t i = 0; i < program->linked_allocator_count; i++) {
        const struct known_allocator *known = &program->linked_allocators[i];
        if (known->obstacle || !(process->block->allocators.hooked >> i & 1)) {
            buffer_printf(out, "the %s in %s is not hooked, as %s", known->name,
                          text_basename(module_files_at(program->files, known->file)->module.path),
                          known->obstacle ? known->obstacle : "its code could not be changed");
            return true;
        }
    }
    return false;
}
