#include "preload/unwind/rules_x86_64.h"

#include "preload/loader/dynamic.h"
#include "preload/loader/segments.h"
#include "preload/unwind/cfi.h"
#include "preload/unwind/columns_x86_64.h"
#include "preload/unwind/coroutines.h"

#include <sys/mman.h>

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

static rule_t reduce(const struct cfi_row *row) {
    struct cfi_location ret = row->return_address, bp = row->frame_pointer;
    if (ret.how == CFI_UNDEFINED)
        return RULE_END;
    bool is_realigned = row->how == CFA_LOADED_FROM_FRAME_POINTER;
    int64_t offset = is_realigned ? -row->offset : row->offset;
    if (ret.how != CFI_AT_CFA_OFFSET || ret.offset != -8 || offset <= 0 || offset % 8 ||
        offset >= RULE_OFFSET_LIMIT)
        return RULE_UNKNOWN;
    if (is_realigned && bp.how == CFI_AT_FRAME_POINTER)
        return rule_make(RULE_REALIGNED, BP_LOST, (uint32_t)offset);
    if (row->how != CFA_FROM_COLUMN || (row->column != COLUMN_SP && row->column != COLUMN_BP))
        return RULE_UNKNOWN;
    uint32_t bp_words = bp.how == CFI_SAME ? BP_KEPT : BP_LOST;
    if (bp.how == CFI_AT_CFA_OFFSET && bp.offset < 0 && bp.offset % 8 == 0 &&
        bp.offset > -8 * BP_LOST)
        bp_words = (uint32_t)(-bp.offset / 8);
    return rule_make(row->column == COLUMN_SP ? RULE_SP : RULE_BP, bp_words, (uint32_t)offset);
}

/* The length of the indirect call at `at`, from its ModRM and SIB bytes, given `room` bytes. */
static size_t indirect_call_bytes(const uint8_t *at, size_t room) {
    enum { MODE_PLAIN, MODE_PLUS_8_BITS, MODE_PLUS_32_BITS, MODE_REGISTER };
    enum { BASE_IN_SIB = 4, BASE_IS_32_BITS = 5 };
    unsigned mode = at[1] >> 6;
    unsigned base = at[1] & 7;
    size_t bytes = 2; /* the opcode and ModRM */
    if (mode != MODE_REGISTER && base == BASE_IN_SIB) {
        bytes++;
        if (room > 2)
            base = at[2] & 7;
    }
    if (mode == MODE_PLUS_8_BITS)
        return bytes + 1;
    if (mode == MODE_PLUS_32_BITS || (mode == MODE_PLAIN && base == BASE_IS_32_BITS))
        return bytes + 4;
    return bytes;
}

static bool ends_with_call(const uint8_t *end, size_t room) {
    enum { DIRECT = 0xe8, DIRECT_BYTES = 5, INDIRECT = 0xff, LONGEST = 7 };
    for (size_t length = 2; length <= LONGEST && length <= room; length++) {
        const uint8_t *at = end - length;
        if ((at[0] == DIRECT && length == DIRECT_BYTES) ||
            (at[0] == INDIRECT && (at[1] >> 3 & 7) == 2 &&
             length == indirect_call_bytes(at, length)))
            return true;
    }
    return false;
}

static bool is_data(const struct loaded_object *module, const void *address) {
    struct dl_phdr_info headers;
    return segments_of(module, &headers) && !(segment_protection_at(&headers, address) & PROT_EXEC);
}

static rule_t rule_in(const struct loaded_object *module, uintptr_t pc) {
    if (pc == context_trampoline)
        return RULE_END;
    struct cfi_frame frame;
    if (!cfi_find(module->eh_frame_hdr, pc - 1, (struct cfi_columns){COLUMN_BP, COLUMN_RETURN},
                  &frame))
        return is_data(module, (void *)(pc - 1)) ? RULE_WILD : RULE_UNKNOWN;
    if (coroutines_share_stack((void *)(pc - 1)))
        return RULE_COROUTINE;
    if (frame.is_signal_frame)
        return rule_make(RULE_SIGNAL, BP_LOST, 0);
    /* Coroutine libraries plant the start of a function as a return address, and `pc - 1` is then
     * in the function before it. That one's rule would lead off the coroutine's stack. */
    if (pc == frame.function_start + frame.function_bytes &&
        !ends_with_call((const uint8_t *)pc, frame.function_bytes))
        return RULE_UNKNOWN;
    return reduce(&frame.row);
}

rule_t rule_read(uintptr_t pc) {
    struct loaded_object found;
    if (!glibc_find_object((void *)(pc - 1), &found))
        return RULE_UNKNOWN;
    return rule_in(&found, pc);
}

/* V8 makes its built-in functions when it is compiled, and they have no unwind tables either. */
bool rule_is_for_jit(uintptr_t pc) {
    struct loaded_object found;
    return !glibc_find_object((void *)(pc - 1), &found) ||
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
    if (!glibc_find_object((void *)(pc - 1), &found))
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
