#include "preload/redirect.h"

#include "preload/glibc.h"
#include "preload/real.h"
#include "preload/shim.h"

#include <sys/auxv.h>
#include <sys/mman.h>

enum { HOOK_LIMIT = 128 };

static struct hook {
    const char *name;
    uintptr_t addresses[2]; /* the real function's, and ours */
} hooks[HOOK_LIMIT];
static size_t hook_count;

struct pass {
    bool to_hooks, ok;
};

static uintptr_t dynamic_value(const struct dl_phdr_info *module, const ElfW(Dyn) * entry,
                               long tag) {
    for (; entry->d_tag != DT_NULL; entry++) {
        bool is_size = tag == DT_RELASZ || tag == DT_PLTRELSZ;
        /* The loader has added the bias, unless the section is read-only. */
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr +
                   (!is_size && entry->d_un.d_ptr < module->dlpi_addr ? module->dlpi_addr : 0);
    }
    return 0;
}

static const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *module, uint32_t type, const void *address) {
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == type &&
            (!address ||
             (uintptr_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

struct tables {
    const ElfW(Dyn) * dynamic;
    ElfW(Sym) * symbols;
    const char *names;
};

/* False for a module that the loader has not finished with: its protections are not ours to set. */
static bool find_tables(const struct dl_phdr_info *module, struct tables *tables) {
    const ElfW(Phdr) *dynamic = segment_at(module, PT_DYNAMIC, NULL);
    tables->dynamic = dynamic ? (const ElfW(Dyn) *)(module->dlpi_addr + dynamic->p_vaddr) : NULL;
    if (!dynamic || !real_range_of(tables->dynamic).bytes)
        return false;
    tables->symbols = (ElfW(Sym) *)dynamic_value(module, tables->dynamic, DT_SYMTAB);
    tables->names = (const char *)dynamic_value(module, tables->dynamic, DT_STRTAB);
    return tables->symbols && tables->names;
}

static size_t symbol_count(const struct dl_phdr_info *module, const struct tables *tables) {
    const uint32_t *hash = (const uint32_t *)dynamic_value(module, tables->dynamic, DT_GNU_HASH);
    if (!hash) {
        hash = (const uint32_t *)dynamic_value(module, tables->dynamic, DT_HASH);
        return hash ? hash[1] : 0;
    }
    uint32_t bucket_count = hash[0], first = hash[1], last = 0;
    const uint32_t *buckets = hash + 4 + 2 * (size_t)hash[2], *chains = buckets + bucket_count;
    for (uint32_t i = 0; i < bucket_count; i++)
        last = buckets[i] > last ? buckets[i] : last;
    while (last >= first && !(chains[last - first] & 1))
        last++;
    return last + 1;
}

static int protection_at(const struct dl_phdr_info *module, const void *address) {
    const ElfW(Phdr) *load = segment_at(module, PT_LOAD, address),
                     *relro = segment_at(module, PT_GNU_RELRO, NULL);
    uintptr_t mask = -(uintptr_t)getpagesize(),
              start = relro ? module->dlpi_addr + relro->p_vaddr : 0;
    if (relro && (uintptr_t)address >= (start & mask) &&
        (uintptr_t)address < ((start + relro->p_memsz) & mask))
        return PROT_READ;
    return !load ? PROT_NONE
                 : PROT_READ | (load->p_flags & PF_W ? PROT_WRITE : 0) |
                       (load->p_flags & PF_X ? PROT_EXEC : 0);
}

/* Switches a word that holds one of the hook's addresses, less `bias`, to the other. */
static void swap(struct pass *pass, const struct dl_phdr_info *module, void *word,
                 const struct hook *hook, uintptr_t bias) {
    uintptr_t from = hook->addresses[!pass->to_hooks] - bias,
              page = (uintptr_t)word & -(uintptr_t)getpagesize();
    int protection = (uintptr_t)word % sizeof from ? PROT_NONE : protection_at(module, word);
    if (protection == PROT_NONE || *(uintptr_t *)word != from)
        return;
    if (!(protection & PROT_WRITE) && mprotect((void *)page, 1, protection | PROT_WRITE)) {
        pass->ok = false;
        return;
    }
    atomic_compare_exchange_strong((_Atomic uintptr_t *)word, &from,
                                   hook->addresses[pass->to_hooks] - bias);
    if (!(protection & PROT_WRITE))
        mprotect((void *)page, 1, protection);
}

static const struct hook *hook_named(const char *name) {
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
        if (*hook->name == *name && !strcmp(hook->name, name))
            return hook;
    return NULL;
}

static int list_hooks(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    struct tables tables;
    if (!segment_at(module, PT_LOAD, hooks) || !find_tables(module, &tables))
        return 0;
    for (size_t i = symbol_count(module, &tables); i-- && hook_count < HOOK_LIMIT;)
        if (tables.symbols[i].st_shndx != SHN_UNDEF &&
            ELF64_ST_TYPE(tables.symbols[i].st_info) == STT_FUNC)
            hooks[hook_count++] =
                (struct hook){tables.names + tables.symbols[i].st_name,
                              {0, module->dlpi_addr + tables.symbols[i].st_value}};
    return 1;
}

/* Keeps the hooks that stand in front of a library's function, and those of mtrace.h. */
static void find_hooks(void) {
    dl_iterate_phdr(list_hooks, NULL);
    struct code_range program = real_range_of((void *)getauxval(AT_PHDR));
    size_t kept = 0;
    for (struct hook *hook = hooks; hook < hooks + hook_count; hook++) {
        bool is_api = !strncmp(hook->name, "mtrace_", strlen("mtrace_"));
        void *function = is_api ? NULL : real_lookup(hook->name);
        hook->addresses[0] = (uintptr_t)function;
        if (is_api || (function && !code_range_holds(program, function)))
            hooks[kept++] = *hook;
    }
    hook_count = kept;
}

static int swap_definitions(struct dl_phdr_info *module, size_t size, void *pass) {
    (void)size;
    struct tables tables;
    bool defines_any = false;
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
        defines_any |=
            hook->addresses[0] && segment_at(module, PT_LOAD, (void *)hook->addresses[0]);
    for (size_t i = defines_any && find_tables(module, &tables) ? symbol_count(module, &tables) : 0;
         i--;) {
        const struct hook *hook = hook_named(tables.names + tables.symbols[i].st_name);
        if (hook && tables.symbols[i].st_shndx != SHN_UNDEF)
            swap(pass, module, &tables.symbols[i].st_value, hook, module->dlpi_addr);
    }
    return 0;
}

static void swap_relocations(struct pass *pass, const struct dl_phdr_info *module,
                             const struct tables *tables, long start_tag, long size_tag) {
    const ElfW(Rela) *relocation =
        (const ElfW(Rela) *)dynamic_value(module, tables->dynamic, start_tag);
    for (size_t left = dynamic_value(module, tables->dynamic, size_tag) / sizeof *relocation; left;
         left--, relocation++) {
        size_t symbol = ELF64_R_SYM(relocation->r_info);
        const struct hook *hook =
            symbol ? hook_named(tables->names + tables->symbols[symbol].st_name) : NULL;
        if (hook)
            swap(pass, module, (void *)(module->dlpi_addr + relocation->r_offset), hook, 0);
    }
}

static int swap_bindings(struct dl_phdr_info *module, size_t size, void *pass) {
    (void)size;
    struct tables tables;
    if (!find_tables(module, &tables))
        return 0;
    swap_relocations(pass, module, &tables, DT_RELA, DT_RELASZ);
    swap_relocations(pass, module, &tables, DT_JMPREL, DT_PLTRELSZ);
    /* The loader keeps pointers to the allocator of its own, with no relocations. */
    const ElfW(Phdr) *relro = segment_at(module, PT_GNU_RELRO, NULL);
    if (!relro || !code_range_holds(real_facts.loader, tables.dynamic))
        return 0;
    uintptr_t *words = (uintptr_t *)((module->dlpi_addr + relro->p_vaddr) & -sizeof *words);
    for (size_t i = 0; i < relro->p_memsz / sizeof *words; i++)
        for (const struct hook *hook = hooks; words[i] && hook < hooks + hook_count; hook++)
            if (words[i] == hook->addresses[0] || words[i] == hook->addresses[1])
                swap(pass, module, words + i, hook, 0);
    return 0;
}

static bool swap_all(bool to_hooks) {
    struct pass pass = {to_hooks, true};
    dl_iterate_phdr(swap_definitions, &pass);
    Dl_info unused;
    dladdr(hooks, &unused); /* takes the loader's lock: a load that read the old tables is over */
    dl_iterate_phdr(swap_bindings, &pass);
    return pass.ok;
}

bool redirect_calls(void) {
    if (!hook_count)
        find_hooks();
    return swap_all(true);
}

void redirect_libc_lookups(void) {
    if (!real_facts.allocator_is_libc || real_facts.overriding_module)
        return;
    dl_iterate_phdr(list_hooks, NULL);
    size_t kept = 0;
    for (struct hook *hook = hooks; hook < hooks + hook_count; hook++) {
        /* Not where a wrapper stands between us and libc: its RTLD_NEXT would lead back to us. */
        void *function = real_allocator_function(hook->name);
        hook->addresses[0] = (uintptr_t)function;
        if (code_range_holds(real_facts.allocator, function))
            hooks[kept++] = *hook;
    }
    hook_count = kept;
    dl_iterate_phdr(swap_definitions, &(struct pass){.to_hooks = true});
    hook_count = 0;
}

void redirect_undo(void) {
    swap_all(false);
}
