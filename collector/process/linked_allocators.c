#include "collector/process/linked_allocators.h"

#include "base/text.h"
#include "patch/planner.h"
#include "symbols/debug_search.h"

#include <stdio.h>

static struct known_allocator *find(const struct program *program, uint32_t file) {
    VEC_EACH (known, program->linked_allocators)
        if (known->file == file)
            return known;
    return NULL;
}

struct search {
    const struct module_file *module;
    enum module_role role;
};

/* Empty texts stand for none. */
struct finding {
    char name[32], obstacle[160];
    struct patch_plan plan;
};

static bool find_allocator(void *context, struct buffer *result, struct error *err) {
    const struct search *search = context;
    const struct module_file *module = search->module;
    confined_close_others(NULL, 0);
    if (!confined_lock(err))
        return false;
    struct finding *finding = must_calloc(1, sizeof *finding);
    struct linked_allocator found = planner_run(&module->module, &module->file, &finding->plan);
    if (!found.name && search->role == MODULE_TAKES_MEMORY)
        found = planner_find_stripped(&module->file);
    snprintf(finding->name, sizeof finding->name, "%s", text_or(found.name, ""));
    snprintf(finding->obstacle, sizeof finding->obstacle, "%s", text_or(found.obstacle, ""));
    *result = (struct buffer){
        .items = (char *)finding, .count = sizeof *finding, .capacity = sizeof *finding};
    return true;
}

/* The caller frees it. */
static struct finding *search_module(const struct module_file *module, enum module_role role) {
    struct search search = {module, role};
    struct buffer result = {0};
    struct error err;
    bool ok;
    if (module->confined_to) {
        struct confinement confinement =
            debug_search_confinement(&(const struct debug_search){0}, *module->confined_to);
        ok = confined_run(&confinement, find_allocator, &search, &result, &err);
    } else {
        ok = find_allocator(&search, &result, &err);
    }
    struct finding *finding = must_realloc(result.items, 1, sizeof *finding);
    if (!ok || result.count != sizeof *finding)
        *finding = (struct finding){.name = "allocator, if any,",
                                    .obstacle = "its file could not be read"};
    finding->name[sizeof finding->name - 1] = finding->obstacle[sizeof finding->obstacle - 1] = 0;
    return finding;
}

/* NULL if the file has none. An obstacle stays, since blocks have been missed for it. */
static struct known_allocator *take(struct program *program, uint32_t file,
                                    const struct finding *found) {
    if (!*found->name)
        return NULL;
    if (!find(program, file))
        VEC_PUSH(program->linked_allocators,
                 (struct known_allocator){.file = file, .name = must_strdup(found->name)});
    struct known_allocator *known = find(program, file);
    if (!program->settings.patch)
        known->obstacle = "MTRACE_PATCH is 0";
    else if (!known->obstacle && *found->obstacle)
        known->obstacle = must_strdup(found->obstacle);
    return known;
}

void linked_allocators_examine(struct process *process, uint32_t file, enum module_role role,
                               struct ring *asker) {
    struct program *program = &process->program;
    struct known_allocator *known = role == MODULE_TAKES_MEMORY ? find(program, file) : NULL;
    struct finding *found = NULL;
    if (!known) {
        found = search_module(module_files_at(program->files, file), role);
        known = take(program, file, found);
    }
    bool has_plan = known && !known->obstacle;
    bool hooks_another = known && found && *found->obstacle && program->settings.patch &&
                         (found->plan.patch_count || found->plan.mallctl);
    if (role != MODULE_MAY_ALLOCATE) {
        if (has_plan)
            known->obstacle = "it was in use before it was noticed";
    } else if (has_plan || hooks_another) {
        process->block->plan = found->plan;
        ring_answer(asker, known - program->linked_allocators.items + 1);
    } else {
        ring_answer(asker, 0);
    }
    free(found);
}

static const char *obstacle_of(const struct process *process, const struct known_allocator *known) {
    uint32_t number = (uint32_t)(known - process->program.linked_allocators.items) + 1;
    if (known->obstacle)
        return known->obstacle;
    if (process->block->allocators.failed_plan == number)
        return "its code could not be changed";
    if (process->block->allocators.unwritten_plan == number)
        return "the attach did not finish; detach, and attach again";
    return NULL;
}

bool linked_allocators_describe_unhooked(const struct process *process, struct buffer *out) {
    const struct program *program = &process->program;
    VEC_EACH (known, program->linked_allocators) {
        const char *obstacle = obstacle_of(process, known);
        if (obstacle) {
            const char *path = module_files_at(program->files, known->file)->module.path;
            buffer_printf(out, "the %s in %s is not hooked, as %s", known->name,
                          text_basename(path), obstacle);
            return true;
        }
    }
    return false;
}
