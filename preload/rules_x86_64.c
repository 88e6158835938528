#include "preload/rules_x86_64.h"

#include "preload/glibc.h"

_Atomic uint64_t rule_cache[RULE_WAYS][RULE_SETS];
static uintptr_t context_trampoline;

/* makecontext plants the start of a function as a return address. There the stack is whole. */
void rules_start(void) {
    static uintptr_t stack[16];
    static ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    makecontext(&context, rules_start, 0);
    context_trampoline = *(uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
}

void rules_forget(void) {
    for (unsigned way = 0; way < RULE_WAYS; way++)
        for (unsigned set = 0; set < RULE_SETS; set++)
            /* Relaxed: the new generation publishes these. Untouched pages stay untouched. */
            if (atomic_load_explicit(&rule_cache[way][set], memory_order_relaxed))
                atomic_store_explicit(&rule_cache[way][set], 0, memory_order_relaxed);
}

static rule_t rule_in(const struct dl_find_object *module, uintptr_t pc) {
    return pc == context_trampoline ? RULE_END : cfi_rule_at(module->dlfo_eh_frame, pc - 1);
}

rule_t rule_read(uintptr_t pc) {
    struct dl_find_object found;
    return _dl_find_object((void *)(pc - 1), &found) ? RULE_UNKNOWN : rule_in(&found, pc);
}

rule_t rule_find_slowly(uintptr_t pc) {
    unsigned set = rule_set_of(pc), way = 0;
    uint64_t tag = pc >> RULE_SET_BITS;
    for (; way < RULE_WAYS; way++) {
        uint64_t entry = atomic_load_explicit(&rule_cache[way][set], memory_order_relaxed);
        if (!entry)
            break;
        if (entry >> RULE_BITS == tag)
            return entry & ((1U << RULE_BITS) - 1);
    }
    struct dl_find_object found;
    /* Not cached: a module may be loaded there later. */
    if (_dl_find_object((void *)(pc - 1), &found))
        return RULE_UNKNOWN;
    rule_t rule = rule_in(&found, pc);
    if (!(tag >> (64 - RULE_BITS)))
        atomic_store_explicit(&rule_cache[way < RULE_WAYS ? way : pc / 4 % RULE_WAYS][set],
                              tag << RULE_BITS | rule, memory_order_relaxed);
    return rule;
}
