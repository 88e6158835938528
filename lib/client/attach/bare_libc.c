#include "client/attach/bare_libc.h"

#include "epilogues/epilogues.h"

#include <gelf.h>
#include <unistd.h>

struct bare_libc bare_libc_of(Elf *elf, uint64_t bias) {
    size_t size = 0;
    const char *file = elf_rawfile(elf, &size);
    GElf_Phdr segment;
    for (int i = 0; file && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && segment.p_offset < size &&
            segment.p_filesz <= size - segment.p_offset)
            return (struct bare_libc){.code = (const uint8_t *)file + segment.p_offset,
                                      .size = segment.p_filesz,
                                      .address = bias + segment.p_vaddr};
    return (struct bare_libc){0};
}

bool bare_libc_never_returns(const struct bare_libc *libc, uint64_t return_address) {
    uint64_t at = return_address - libc->address;
    return at < libc->size && epilogue_follows_call(libc->code + at, at) &&
           epilogue_find(libc->code, libc->size, at).outcome == EPILOGUE_NONE;
}

static bool read_word(const void *mem_fd, uint64_t address, uint64_t *word) {
    return pread(*(const int *)mem_fd, word, sizeof *word, (off_t)address) == sizeof *word;
}

bool bare_libc_step(const struct bare_libc *libc, int mem_fd, struct thread_state *thread) {
    struct epilogue found = epilogue_find(libc->code, libc->size, thread->pc - libc->address);
    struct epilogue_registers registers = {.sp = thread->general[processor.stack_pointer],
                                           .bp = thread->general[processor.frame_pointer],
                                           .link = thread->general[processor.return_address]};
    if (!epilogue_step(found, &registers, read_word, &mem_fd))
        return false;
    thread->general[processor.stack_pointer] = registers.sp;
    thread->general[processor.frame_pointer] = registers.bp;
    thread->general[processor.return_address] = registers.link;
    thread->pc = registers.link & processor.code_mask;
    return true;
}
