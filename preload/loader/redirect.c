#include "preload/loader/redirect.h"

#include "preload/hooks/any_api.h"
#include "preload/hooks/libc_malloc.h"
#include "preload/hooks/real.h"
#include "preload/hooks/reentry.h"
#include "preload/loader/dynamic.h"
#include "preload/loader/segments.h"
#include "preload/probes.h"
#include "preload/shim.h"
#include "protocol/attach.h"

#include <sys/auxv.h>
#include <sys/mman.h>

enum { HOOK_LIMIT = 384 };

static struct hook {
    const char *name;
    uintptr_t addresses[2]; /* the real function's, and ours */
    bool is_further;        /* see redirect_further_functions */
} hooks[HOOK_LIMIT];
static size_t hook_count;

struct pass {
    bool to_hooks, ok, is_only_further;
};

/* False for a module that the loader has not finished with: its protections are not ours to set. */
static bool find_tables(const struct dl_phdr_info *module, struct dynamic_tables *tables) {
    const ElfW(Phdr) *dynamic = segment_at(module, PT_DYNAMIC, NULL);
    return dynamic && dynamic_tables_at((void *)(module->dlpi_addr + dynamic->p_vaddr), tables);
}

/* The program may have changed the page's rights since the loader set them, so they are tested. */
static bool exchange(const struct dl_phdr_info *module, uintptr_t *word, uintptr_t from,
                     uintptr_t to) {
    void *page = (void *)((uintptr_t)word & -(uintptr_t)getpagesize());
    int protection = segment_protection_at(module, word) & ~PROT_WRITE;
    bool is_writable = probe_is_writable((uintptr_t)word);
    if (!is_writable && mprotect(page, 1, protection | PROT_WRITE))
        return false;
    atomic_compare_exchange_strong((_Atomic uintptr_t *)word, &from, to);
    if (!is_writable)
        mprotect(page, 1, protection);
    return true;
}

/* Switches a word that holds one of the hook's addresses, less `bias`, to the other. */
static void swap(struct pass *pass, const struct dl_phdr_info *module, void *word,
                 const struct hook *hook, uintptr_t bias) {
    uintptr_t from = hook->addresses[!pass->to_hooks] - bias;
    if ((uintptr_t)word % sizeof from || !segment_at(module, PT_LOAD, word) ||
        *(uintptr_t *)word != from)
        return;
    if (!exchange(module, word, from, hook->addresses[pass->to_hooks] - bias))
        pass->ok = false;
}

/* Every program's start looks at thousands of symbols. Their first two letters rule out most. */
static bool is_hooked_prefix[UINT8_MAX + 1];

static uint8_t hash_of_prefix(const char *name) {
    if (!name[0])
        return 0;
    return (uint8_t)(name[0] * 31 + name[1]);
}

static void swap_named(struct pass *pass, const struct dl_phdr_info *module, void *word,
                       const char *name, uintptr_t bias) {
    if (!is_hooked_prefix[hash_of_prefix(name)])
        return;
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
        if (*hook->name == *name && (hook->is_further || !pass->is_only_further) &&
            !strcmp(hook->name, name))
            if (bias || !hook->is_further ||
                !segment_at(module, PT_LOAD, (void *)hook->addresses[0]))
                swap(pass, module, word, hook, bias);
}

static void add_to_list(struct hook hook) {
    if (hook_count == HOOK_LIMIT)
        return;
    is_hooked_prefix[hash_of_prefix(hook.name)] = true;
    hooks[hook_count++] = hook;
}

static void add_hook(const char *name, void *function, void *hook) {
    add_to_list((struct hook){.name = name, .addresses = {(uintptr_t)function, (uintptr_t)hook}});
}

/* `wants` chooses among our exports, and finds the function that each stands in front of. */
static void list_hooks(bool (*wants)(const char *name, void **function)) {
    struct dynamic_tables own;
    if (!dynamic_tables_at(hooks, &own))
        return;
    size_t count = dynamic_symbol_count(&own);
    for (size_t i = 0; i < count; i++) {
        const ElfW(Sym) *symbol = own.symbols + i;
        const char *name = own.names + symbol->st_name;
        void *function = NULL;
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
            wants(name, &function))
            add_hook(name, function, (void *)(own.bias + symbol->st_value));
    }
}

/* Until its first call, a slot leads into its own module. */
static bool is_unbound(const struct dl_phdr_info *module, const uintptr_t *slot) {
    return segment_at(module, PT_LOAD, slot) && *slot && segment_at(module, PT_LOAD, (void *)*slot);
}

/* The allocator's calls of its own functions are part of the outer call. Those that it has not
 * bound yet would go to the hooks, so they are bound now. */
static void bind_own_calls(const struct dl_phdr_info *module, const struct dynamic_tables *tables) {
    const ElfW(Rela) *relocation = (const ElfW(Rela) *)dynamic_value(tables, DT_JMPREL);
    for (size_t left = dynamic_value(tables, DT_PLTRELSZ) / sizeof *relocation; left;
         left--, relocation++) {
        uintptr_t *slot = (uintptr_t *)(tables->bias + relocation->r_offset);
        const char *name = tables->names + tables->symbols[ELF64_R_SYM(relocation->r_info)].st_name;
        for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
            if (hook->is_further && hook->name == name && is_unbound(module, slot))
                exchange(module, slot, *slot, hook->addresses[0]);
    }
}

static int list_further_functions(struct dl_phdr_info *module, size_t size, void *own) {
    (void)size;
    struct dynamic_tables tables;
    if (!find_tables(module, &tables) || !*module->dlpi_name ||
        !dynamic_function(&tables, "malloc") ||
        segment_at(module, PT_LOAD,
                   real_facts.overriding_malloc ? real_facts.overriding_malloc : hooks) ||
        !dynamic_module_may_be_allocator(tables.dynamic))
        return 0;
    /* After an attach the list is kept, and any other allocator might be unloaded under it. */
    if (real_facts.needs_redirect && !code_range_holds(real_facts.allocator, tables.dynamic))
        return 0;
    for (size_t i = dynamic_symbol_count(&tables); i--;) {
        const char *name = tables.names + tables.symbols[i].st_name;
        void *function = dynamic_function(&tables, name);
        struct api api = api_of(name);
        if (!function || !api.kind || dynamic_function(own, name) || hook_count >= HOOK_LIMIT)
            continue;
        void *hook = hooks_for_api(api, function);
        if (hook)
            add_to_list((struct hook){.name = name,
                                      .addresses = {(uintptr_t)function, (uintptr_t)hook},
                                      .is_further = true});
    }
    bind_own_calls(module, &tables);
    return 0;
}

/* False if there are none. */
static bool list_further_hooks(void) {
    struct dynamic_tables own;
    size_t count = hook_count;
    if (dynamic_tables_at(hooks, &own))
        dl_iterate_phdr(list_further_functions, &own);
    return hook_count > count;
}

static bool is_of_a_library_or_the_api(const char *name, void **function) {
    if (!strncmp(name, "mtrace_", strlen("mtrace_")))
        return true;
    *function = real_lookup(name);
    return *function && !code_range_holds(real_range_of((void *)getauxval(AT_PHDR)), *function);
}

static bool is_about_memory(const char *name, void **function) {
    *function = real_allocator_function(name);
    if (!*function)
        *function = hooks_mappings_function(name);
    if (*function)
        return true;
    /* Another allocator also has operator new, or mallocx. */
    if (!real_facts.allocator_is_libc)
        *function = real_lookup(name);
    return code_range_holds(real_facts.allocator, *function);
}

/* Python's ctypes takes prctl from libc's handle, to make a subreaper or a sandbox. */
static bool must_not_be_bypassed(const char *name, void **function) {
    if (strcmp(name, "prctl") != 0)
        return is_about_memory(name, function);
    *function = real_lookup(name);
    return *function != NULL;
}

static int swap_definitions(struct dl_phdr_info *module, size_t size, void *pass) {
    (void)size;
    struct dynamic_tables tables;
    bool defines_any = false;
    for (const struct hook *hook = hooks; hook < hooks + hook_count; hook++)
        defines_any |=
            hook->addresses[0] && segment_at(module, PT_LOAD, (void *)hook->addresses[0]);
    if (!defines_any || !find_tables(module, &tables))
        return 0;
    for (size_t i = dynamic_symbol_count(&tables); i--;) {
        if (tables.symbols[i].st_shndx != SHN_UNDEF)
            swap_named(pass, module, &tables.symbols[i].st_value,
                       tables.names + tables.symbols[i].st_name, module->dlpi_addr);
    }
    return 0;
}

static void swap_relocations(struct pass *pass, const struct dl_phdr_info *module,
                             const struct dynamic_tables *tables, long start_tag, long size_tag) {
    const ElfW(Rela) *relocation = (const ElfW(Rela) *)dynamic_value(tables, start_tag);
    for (size_t left = dynamic_value(tables, size_tag) / sizeof *relocation; left;
         left--, relocation++) {
        size_t symbol = ELF64_R_SYM(relocation->r_info);
        if (symbol)
            swap_named(pass, module, (void *)(module->dlpi_addr + relocation->r_offset),
                       tables->names + tables->symbols[symbol].st_name, 0);
    }
}

/* The loader keeps pointers to the allocator of its own, with no relocations. */
static void swap_loaders_pointers(struct pass *pass, const struct dl_phdr_info *loader) {
    const ElfW(Phdr) *relro = segment_at(loader, PT_GNU_RELRO, NULL);
    if (!relro || pass->is_only_further)
        return;
    uintptr_t *words = (uintptr_t *)((loader->dlpi_addr + relro->p_vaddr) & -sizeof *words);
    for (size_t i = 0; i < relro->p_memsz / sizeof *words; i++)
        for (const struct hook *hook = hooks; words[i] && hook < hooks + hook_count; hook++)
            if (!hook->is_further &&
                (words[i] == hook->addresses[0] || words[i] == hook->addresses[1]))
                swap(pass, loader, words + i, hook, 0);
}

static int swap_bindings(struct dl_phdr_info *module, size_t size, void *pass) {
    (void)size;
    struct dynamic_tables tables;
    if (!find_tables(module, &tables))
        return 0;
    swap_relocations(pass, module, &tables, DT_RELA, DT_RELASZ);
    swap_relocations(pass, module, &tables, DT_JMPREL, DT_PLTRELSZ);
    if (code_range_holds(real_facts.loader, tables.dynamic))
        swap_loaders_pointers(pass, module);
    return 0;
}

static bool swap_all(struct pass pass) {
    dl_iterate_phdr(swap_definitions, &pass);
    Dl_info unused;
    dladdr(hooks, &unused); /* takes the loader's lock: a load that read the old tables is over */
    dl_iterate_phdr(swap_bindings, &pass);
    return pass.ok;
}

static bool must_stay_exported(const char *name) {
    return !strcmp(name, "__gmon_start__") || !strncmp(name, "mtrace_", strlen("mtrace_"));
}

/* The loader passes over a symbol that is local. */
static bool hide_exports(const struct loaded_object *own) {
    struct dl_phdr_info headers;
    struct dynamic_tables tables;
    if (!segments_of(own, &headers) || !dynamic_tables_at(hooks, &tables))
        return false;
    for (size_t i = dynamic_symbol_count(&tables); i--;) {
        ElfW(Sym) *symbol = &tables.symbols[i];
        ElfW(Sym) local = *symbol;
        if (symbol->st_shndx == SHN_UNDEF || must_stay_exported(tables.names + symbol->st_name))
            continue;
        local.st_info = ELF64_ST_INFO(STB_LOCAL, ELF64_ST_TYPE(symbol->st_info));
        uintptr_t *first_word = (uintptr_t *)symbol;
        uintptr_t wanted;
        memcpy(&wanted, &local, sizeof wanted);
        if (!exchange(&headers, first_word, *first_word, wanted))
            return false;
    }
    return true;
}

/* A module calls __gmon_start__ before its constructors only if that is in the global scope. Our
 * other functions must not get there, or a plugin would take our operator new for its own. */
static void join_global_scope(void) {
    struct loaded_object own;
    bool is_there = dlsym(dlopen(NULL, RTLD_LAZY), ATTACH_ENTRY);
    if (!is_there && libc_find_object(hooks, &own) && hide_exports(&own))
        dlopen(own.map->l_name, RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL);
    if (dlerror()) /* as in real_lookup */
        dlerror();
}

bool redirect_calls(void) {
    if (!hook_count) {
        list_hooks(is_of_a_library_or_the_api);
        hooks_libc_list(add_hook);
        list_further_hooks();
        join_global_scope();
    }
    return swap_all((struct pass){.to_hooks = true, .ok = true});
}

void redirect_further_functions(void) {
    size_t count = hook_count;
    if (list_further_hooks())
        swap_all((struct pass){.to_hooks = true, .ok = true, .is_only_further = true});
    hook_count = count;
}

void redirect_prepare_lookups(void) {
    if (!real_facts.overriding_module)
        list_hooks(must_not_be_bypassed);
}

void redirect_lookups(void) {
    if (real_facts.overriding_module)
        return;
    struct reentry_guard outer = reentry_guard_begin();
    hooks_libc_list(add_hook);
    reentry_guard_end(outer);
    dl_iterate_phdr(swap_definitions, &(struct pass){.to_hooks = true});
    hook_count = 0;
}

void redirect_undo(void) {
    swap_all((struct pass){.to_hooks = false, .ok = true});
}
