#include "preload/loader/segments.h"

#include <errno.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

bool segments_of(const struct loaded_object *module, struct dl_phdr_info *headers) {
    enum { SMALLEST_PAGE_BYTES = 4096 };
    *headers = (struct dl_phdr_info){.dlpi_addr = module->map->l_addr};

    /* If the program's segments have gaps between them, `module` is only one, with no header. */
    int saved = errno;
    const void *of_program = (const void *)getauxval(AT_PHDR);
    size_t count_of_program = getauxval(AT_PHNUM);
    errno = saved;
    struct loaded_object program;
    if (libc_find_object(of_program, &program) && program.map == module->map) {
        headers->dlpi_phdr = of_program;
        headers->dlpi_phnum = (ElfW(Half))count_of_program;
        return true;
    }

    const ElfW(Ehdr) *header = (const void *)module->start;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_phoff + header->e_phnum * sizeof(ElfW(Phdr)) > SMALLEST_PAGE_BYTES)
        return false;
    headers->dlpi_phdr = (const void *)(module->start + header->e_phoff);
    headers->dlpi_phnum = header->e_phnum;
    return true;
}

const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *module, uint32_t type, const void *address) {
    for (size_t i = 0; i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];
        uintptr_t into = (uintptr_t)address - module->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == type && (!address || into < segment->p_memsz))
            return segment;
    }
    return NULL;
}

/* The loader rounds both ends of the RELRO segment down. */
static bool is_read_only_after_relocation(const struct dl_phdr_info *module, uintptr_t address) {
    const ElfW(Phdr) *relro = segment_at(module, PT_GNU_RELRO, NULL);
    if (!relro)
        return false;
    uintptr_t mask = -(uintptr_t)getpagesize();
    uintptr_t start = module->dlpi_addr + relro->p_vaddr;
    return address >= (start & mask) && address < ((start + relro->p_memsz) & mask);
}

int segment_protection_at(const struct dl_phdr_info *module, const void *address) {
    if (is_read_only_after_relocation(module, (uintptr_t)address))
        return PROT_READ;
    const ElfW(Phdr) *load = segment_at(module, PT_LOAD, address);
    if (!load)
        return PROT_NONE;
    int protection = PROT_READ;
    if (load->p_flags & PF_W)
        protection |= PROT_WRITE;
    if (load->p_flags & PF_X)
        protection |= PROT_EXEC;
    return protection;
}
