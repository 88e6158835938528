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

static bool read_saved(int mem_fd, uint64_t cfa, int32_t offset, uint64_t *value) {
    return !offset || pread(mem_fd, value, sizeof *value, (off_t)cfa + offset) == sizeof *value;
}

bool bare_libc_step(const struct bare_libc *libc, int mem_fd, struct thread_state *thread) {
    struct epilogue found = epilogue_find(libc->code, libc->size, thread->pc - libc->address);
    uint64_t *sp = &thread->general[processor.stack_pointer];
    uint64_t *bp = &thread->general[processor.frame_pointer];
    uint64_t *link = &thread->general[processor.return_address];
    uint64_t cfa = (found.is_from_bp ? *bp : *sp) + (uint64_t)found.cfa_offset;
    if (found.outcome != EPILOGUE_FOUND || !read_saved(mem_fd, cfa, found.return_offset, link) ||
        !read_saved(mem_fd, cfa, found.bp_offset, bp))
        return false;
    *sp = cfa;
    thread->pc = *link & processor.code_mask;
    return true;
}
