#include "preload/unwind/rules.h"

#include "epilogues/epilogues.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/segments.h"
#include "preload/unwind/coroutines.h"
#include "preload/unwind/frames.h"

#include <sys/mman.h>

_Atomic uint64_t rule_cache[RULE_WAYS][RULE_SETS];

static uintptr_t context_trampoline;

/* makecontext plants the start of a function as a return address. There the stack is whole. */
void rules_start(void) {
    static uintptr_t stack[16];
    static ucontext_t context = {.uc_stack = {.ss_sp = stack, .ss_size = sizeof stack}};
    if (!makecontext)
        return;
    makecontext(&context, rules_start, 0);
    context_trampoline = rule_return_of_context(&context);
}

void rules_forget(void) {
    for (unsigned way = 0; way < RULE_WAYS; way++)
        for (unsigned set = 0; set < RULE_SETS; set++)
            /* Relaxed: the new generation publishes these. Untouched pages stay untouched. */
            if (atomic_load_explicit(&rule_cache[way][set], memory_order_relaxed))
                atomic_store_explicit(&rule_cache[way][set], 0, memory_order_relaxed);
}

static bool is_data(const struct loaded_object *module, const void *address) {
    struct dl_phdr_info headers;
    return segments_of(module, &headers) && !(segment_protection_at(&headers, address) & PROT_EXEC);
}

static rule_t rule_from_code(const struct loaded_object *module, uintptr_t pc) {
    struct dl_phdr_info headers;
    const ElfW(Phdr) *code =
        segments_of(module, &headers) ? segment_at(&headers, PT_LOAD, (void *)pc) : NULL;
    if (!code)
        return RULE_UNKNOWN;
    uintptr_t start = headers.dlpi_addr + code->p_vaddr;
    if (!epilogue_follows_call((const uint8_t *)pc, pc - start))
        return RULE_UNKNOWN;
    struct epilogue found = epilogue_find((const uint8_t *)start, code->p_filesz, pc - start);
    if (found.outcome != EPILOGUE_FOUND)
        return found.outcome == EPILOGUE_NONE ? RULE_END : RULE_UNKNOWN;
    struct cfi_frame frame = {
        .row = {.column = found.is_from_bp ? COLUMN_BP : COLUMN_SP,
                .offset = found.cfa_offset,
                .frame_pointer = {found.bp_offset ? CFI_AT_CFA_OFFSET : CFI_SAME, found.bp_offset},
                .return_address = {CFI_AT_CFA_OFFSET, found.return_offset}}};
    return rule_of_frame(&frame);
}

static rule_t rule_without_table(const struct loaded_object *module, uintptr_t pc) {
    if (is_data(module, (void *)(pc - 1)))
        return RULE_WILD;
    bool is_libc = (uintptr_t)libc_address() - module->start < module->end - module->start;
    if (is_libc && libc_facts.lacks_unwind_tables)
        return rule_from_code(module, pc);
    return RULE_UNKNOWN;
}

/* Coroutine libraries plant the start of a function as a return address, and `pc - 1` is then in
 * the function before it. That one's rule would lead off the coroutine's stack. */
static bool is_planted(const struct cfi_frame *frame, uintptr_t pc) {
    return !frame->is_signal_frame && pc == frame->function_start + frame->function_bytes &&
           !epilogue_follows_call((const uint8_t *)pc, frame->function_bytes);
}

static rule_t rule_in(const struct loaded_object *module, uintptr_t pc) {
    if (pc == context_trampoline)
        return RULE_END;
    rule_t of_signal = rule_of_signal_return(pc);
    if (of_signal != RULE_UNKNOWN)
        return of_signal;
    struct cfi_frame frame;
    if (!cfi_find(&module->tables, pc - 1, (struct cfi_columns){COLUMN_BP, COLUMN_RETURN}, &frame))
        return rule_without_table(module, pc);
    if (coroutines_share_stack((void *)(pc - 1)))
        return RULE_COROUTINE;
    return is_planted(&frame, pc) ? RULE_UNKNOWN : rule_of_frame(&frame);
}

rule_t rule_read(uintptr_t pc) {
    struct loaded_object found;
    if (!libc_find_object((void *)(pc - 1), &found))
        return RULE_UNKNOWN;
    return rule_in(&found, pc);
}

/* V8 makes its built-in functions when it is compiled, and they have no unwind tables either. */
bool rule_is_for_jit(uintptr_t pc) {
    struct loaded_object found;
    return !libc_find_object((void *)(pc - 1), &found) ||
           dynamic_module_defines((void *)(pc - 1), "_ZN2v82V810GetVersionEv");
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
    struct loaded_object found;
    /* Not cached: a module may be loaded there later. */
    if (!libc_find_object((void *)(pc - 1), &found))
        return RULE_UNKNOWN;
    rule_t rule = rule_in(&found, pc);
    if (rule == RULE_WILD) /* its module is not announced, so its unload would go unnoticed */
        return rule;
    if (tag >> (64 - RULE_BITS) || rule >> RULE_BITS) /* it does not fit in an entry */
        return rule;
    if (way == RULE_WAYS) /* the set is full, so the address picks an entry to replace */
        way = pc / 4 % RULE_WAYS;
    atomic_store_explicit(&rule_cache[way][set], tag << RULE_BITS | rule, memory_order_relaxed);
    return rule;
}
