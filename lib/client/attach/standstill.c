#include "client/attach/standstill.h"

#include "base/now.h"
#include "remote/remote_memory.h"

enum { ATTEMPTS = 20, RETRY_MS = 2, HANDLER_STACK_BYTES = 64 << 10, STEP_WORDS = 512 };

/* A signal's frame has the interrupted address. An old frame's copy only costs another attempt;
 * those that are left at the last attempt are taken for such. */
static bool may_return_there(const struct remote_memory *memory, const struct freeze *freeze,
                             uint64_t stack) {
    uint64_t words[STEP_WORDS];
    for (uint64_t at = stack & -(uint64_t)sizeof words;
         at < stack + HANDLER_STACK_BYTES && remote_memory_read(memory, at, words, sizeof words);
         at += sizeof words)
        for (size_t i = 0; i < STEP_WORDS; i++)
            if (at + i * sizeof *words >= stack && freeze_rules_avoid(&freeze->rules, words[i]))
                return true;
    return false;
}

static bool is_clear(const struct standstill *standstill, bool looks_at_stacks) {
    const struct freeze *freeze = &standstill->freeze;
    struct remote_memory memory = remote_memory_open(&standstill->remote, 0);
    bool ok = true;
    for (size_t i = 0; ok && i < freeze->threads.count; i++) {
        const struct registers *registers = &freeze->threads.items[i].registers;
        if (freeze_rules_avoid(&freeze->rules, registers->pc))
            ok = false;
        else if (looks_at_stacks)
            ok = !may_return_there(&memory, freeze, registers->general[processor.stack_pointer]);
    }
    remote_memory_close(&memory);
    return ok;
}

bool standstill_begin(struct standstill *standstill, int pid, const struct known_ranges *replaced,
                      int exempt_tid, struct error *err) {
    struct freeze_rules rules = {
        .avoided = replaced->items, .avoided_count = replaced->count, .exempt_tid = exempt_tid};
    standstill->remote = remote_open(pid);
    for (int attempt = 1; attempt <= ATTEMPTS; attempt++) {
        if (!freeze_begin(&standstill->freeze, &standstill->remote, rules, err))
            break;
        bool looks_at_stacks = attempt < ATTEMPTS;
        if (is_clear(standstill, looks_at_stacks))
            return true;
        freeze_end(&standstill->freeze);
        error_format(err, "a thread stays at the start of one of its functions");
        sleep_ms(RETRY_MS);
    }
    remote_close(&standstill->remote);
    return false;
}

void standstill_end(struct standstill *standstill) {
    freeze_end(&standstill->freeze);
    remote_close(&standstill->remote);
}
