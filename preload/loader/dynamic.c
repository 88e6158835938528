#include "preload/loader/dynamic.h"

#include "preload/hooks/real.h"

#include <sys/param.h>

enum { ENDS_CHAIN = 1 }; /* a bit in a word of `chains` */

struct gnu_hash {
    uint32_t bucket_count, first; /* symbols before `first` are in no chain */
    const uint32_t *buckets, *chains;
};

uintptr_t dynamic_value(const struct dynamic_tables *tables, long tag) {
    bool is_size = tag == DT_RELASZ || tag == DT_PLTRELSZ;
    for (const ElfW(Dyn) *entry = tables->dynamic; entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag != tag)
            continue;
        /* The loader has added the bias, unless the section is read-only. */
        if (!is_size && entry->d_un.d_ptr < tables->bias)
            return entry->d_un.d_ptr + tables->bias;
        return entry->d_un.d_ptr;
    }
    return 0;
}

static const struct link_map *map_at(const void *address) {
    struct loaded_object object;
    if (!libc_find_object(address, &object))
        return NULL;
    return object.map;
}

bool dynamic_tables_at(const void *address, struct dynamic_tables *tables) {
    const struct link_map *map = map_at(address);
    if (!map || !map->l_ld)
        return false;
    *tables = (struct dynamic_tables){.bias = map->l_addr, .dynamic = map->l_ld};
    tables->symbols = (ElfW(Sym) *)dynamic_value(tables, DT_SYMTAB);
    tables->names = (const char *)dynamic_value(tables, DT_STRTAB);
    return tables->symbols && tables->names;
}

static struct gnu_hash gnu_hash_of(const struct dynamic_tables *tables) {
    const uint32_t *words = (const uint32_t *)dynamic_value(tables, DT_GNU_HASH);
    if (!words)
        return (struct gnu_hash){0};
    /* A header of four words, then a Bloom filter of words[2] 64-bit words. */
    const uint32_t *buckets = words + 4 + 2 * (size_t)words[2];
    return (struct gnu_hash){.bucket_count = words[0],
                             .first = words[1],
                             .buckets = buckets,
                             .chains = buckets + words[0]};
}

size_t dynamic_symbol_count(const struct dynamic_tables *tables) {
    struct gnu_hash table = gnu_hash_of(tables);
    if (!table.bucket_count) {
        const uint32_t *hash = (const uint32_t *)dynamic_value(tables, DT_HASH);
        return hash ? hash[1] : 0;
    }
    uint32_t last = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last = MAX(last, table.buckets[i]);
    while (last >= table.first && !(table.chains[last - table.first] & ENDS_CHAIN))
        last++;
    return last + 1;
}

/* No strcmp: a sanitizer's would start it up, and it would call hooks that are not resolved yet. */
static bool is_named(const struct dynamic_tables *tables, size_t symbol, const char *name) {
    const char *own = tables->names + tables->symbols[symbol].st_name;
    for (; *own && *own == *name; own++)
        name++;
    return *own == *name;
}

static bool defines(const struct dynamic_tables *tables, size_t symbol, const char *name) {
    return is_named(tables, symbol, name) && tables->symbols[symbol].st_shndx != SHN_UNDEF;
}

bool dynamic_module_imports(const void *address, const char *name) {
    struct dynamic_tables tables;
    if (!dynamic_tables_at(address, &tables))
        return false;
    /* A library's imports come before the symbols of its hash table. A program's may be among them.
     */
    struct gnu_hash table = gnu_hash_of(&tables);
    size_t candidates = table.first;
    if (!table.bucket_count || !map_at(address)->l_prev)
        candidates = dynamic_symbol_count(&tables);
    for (size_t symbol = candidates; symbol--;)
        if (tables.symbols[symbol].st_shndx == SHN_UNDEF && is_named(&tables, symbol, name))
            return true;
    return false;
}

bool dynamic_module_may_be_allocator(const void *address) {
    return dynamic_module_imports(address, "madvise") &&
           dynamic_module_imports(address, "pthread_key_create");
}

/* The symbol's number; 0 if there is none. */
static size_t find_definition(const struct dynamic_tables *tables, const char *name) {
    struct gnu_hash table = gnu_hash_of(tables);
    if (!table.bucket_count) {
        for (size_t symbol = dynamic_symbol_count(tables); symbol--;)
            if (defines(tables, symbol, name))
                return symbol;
        return 0;
    }
    uint32_t hash = 5381;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        hash = hash * 33 + *at;
    for (uint32_t symbol = table.buckets[hash % table.bucket_count]; symbol; symbol++) {
        if (defines(tables, symbol, name))
            return symbol;
        if (table.chains[symbol - table.first] & ENDS_CHAIN)
            break;
    }
    return 0;
}

struct code_range dynamic_function_range(const struct dynamic_tables *tables, const char *name) {
    const ElfW(Sym) *symbol = tables->symbols + find_definition(tables, name);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC)
        return (struct code_range){0};
    return (struct code_range){tables->bias + symbol->st_value, symbol->st_size};
}

void *dynamic_function(const struct dynamic_tables *tables, const char *name) {
    return (void *)dynamic_function_range(tables, name).start;
}

static void *variable_in(const struct dynamic_tables *tables, const char *name) {
    const ElfW(Sym) *symbol = tables->symbols + find_definition(tables, name);
    if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT)
        return NULL;
    return (void *)(tables->bias + symbol->st_value);
}

void *dynamic_variable(const struct dynamic_tables *tables, const char *name) {
    const struct link_map *first = map_at(tables->dynamic);
    while (first && first->l_prev)
        first = first->l_prev;
    struct dynamic_tables program;
    void *own = variable_in(tables, name);
    if (!own || !first || !dynamic_tables_at(first->l_ld, &program))
        return own;
    void *copy = variable_in(&program, name);
    return copy ? copy : own;
}

static bool may_define(const struct link_map *map, const char *name) {
    struct dynamic_tables tables;
    return !dynamic_tables_at(map->l_ld, &tables) || find_definition(&tables, name);
}

bool dynamic_module_defines(const void *address, const char *name) {
    const struct link_map *map = map_at(address);
    return map && may_define(map, name);
}

/* Not by dl_iterate_phdr, which sanitizers intercept before they are ready. */
bool dynamic_later_module_may_define(const char *name) {
    const struct link_map *map = map_at(&real);
    if (!map)
        return true;
    for (map = map->l_next; map; map = map->l_next)
        if (may_define(map, name))
            return true;
    return false;
}
