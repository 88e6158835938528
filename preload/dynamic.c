#include "preload/dynamic.h"

#include "preload/real.h"

struct gnu_hash {
    uint32_t bucket_count, first; /* symbols before `first` are in no chain */
    const uint32_t *buckets, *chains;
};

uintptr_t dynamic_value(const struct dl_phdr_info *module, const ElfW(Dyn) * entry, long tag) {
    for (; entry->d_tag != DT_NULL; entry++) {
        bool is_size = tag == DT_RELASZ || tag == DT_PLTRELSZ;
        /* The loader has added the bias, unless the section is read-only. */
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr +
                   (!is_size && entry->d_un.d_ptr < module->dlpi_addr ? module->dlpi_addr : 0);
    }
    return 0;
}

const ElfW(Phdr) *
    dynamic_segment_at(const struct dl_phdr_info *module, uint32_t type, const void *address) {
    for (const ElfW(Phdr) *segment = module->dlpi_phdr;
         segment < module->dlpi_phdr + module->dlpi_phnum; segment++)
        if (segment->p_type == type &&
            (!address ||
             (uintptr_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz))
            return segment;
    return NULL;
}

bool dynamic_find_tables(const struct dl_phdr_info *module, struct dynamic_tables *tables) {
    const ElfW(Phdr) *dynamic = dynamic_segment_at(module, PT_DYNAMIC, NULL);
    tables->dynamic = dynamic ? (const ElfW(Dyn) *)(module->dlpi_addr + dynamic->p_vaddr) : NULL;
    if (!dynamic || !real_range_of(tables->dynamic).bytes)
        return false;
    tables->symbols = (ElfW(Sym) *)dynamic_value(module, tables->dynamic, DT_SYMTAB);
    tables->names = (const char *)dynamic_value(module, tables->dynamic, DT_STRTAB);
    return tables->symbols && tables->names;
}

static struct gnu_hash gnu_hash_of(const struct dl_phdr_info *module,
                                   const struct dynamic_tables *tables) {
    const uint32_t *words = (const uint32_t *)dynamic_value(module, tables->dynamic, DT_GNU_HASH);
    if (!words)
        return (struct gnu_hash){0};
    const uint32_t *buckets = words + 4 + 2 * (size_t)words[2];
    return (struct gnu_hash){words[0], words[1], buckets, buckets + words[0]};
}

size_t dynamic_symbol_count(const struct dl_phdr_info *module,
                            const struct dynamic_tables *tables) {
    struct gnu_hash table = gnu_hash_of(module, tables);
    if (!table.bucket_count) {
        const uint32_t *hash = (const uint32_t *)dynamic_value(module, tables->dynamic, DT_HASH);
        return hash ? hash[1] : 0;
    }
    uint32_t last = 0;
    for (uint32_t i = 0; i < table.bucket_count; i++)
        last = table.buckets[i] > last ? table.buckets[i] : last;
    while (last >= table.first && !(table.chains[last - table.first] & 1))
        last++;
    return last + 1;
}

/* No strcmp: a sanitizer's would start it up, and it would call hooks that are not resolved yet. */
static bool defines(const struct dynamic_tables *tables, size_t symbol, const char *name) {
    const char *own = tables->names + tables->symbols[symbol].st_name;
    for (; *own && *own == *name; own++)
        name++;
    return *own == *name && tables->symbols[symbol].st_shndx != SHN_UNDEF;
}

static bool may_define(const struct link_map *map, const char *name) {
    ElfW(Phdr) segment = {.p_type = PT_DYNAMIC, .p_vaddr = (uintptr_t)map->l_ld - map->l_addr};
    const struct dl_phdr_info *module =
        &(struct dl_phdr_info){.dlpi_addr = map->l_addr, .dlpi_phdr = &segment, .dlpi_phnum = 1};
    struct dynamic_tables tables;
    if (!dynamic_find_tables(module, &tables))
        return true;
    struct gnu_hash table = gnu_hash_of(module, &tables);
    if (!table.bucket_count) {
        size_t left = dynamic_symbol_count(module, &tables);
        while (left && !defines(&tables, left - 1, name))
            left--;
        return left > 0;
    }
    uint32_t hash = 5381;
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        hash = hash * 33 + *at;
    for (uint32_t symbol = table.buckets[hash % table.bucket_count]; symbol; symbol++) {
        if (defines(&tables, symbol, name))
            return true;
        if (table.chains[symbol - table.first] & 1)
            break;
    }
    return false;
}

static const struct link_map *map_at(const void *address) {
    struct dl_find_object found;
    return !_dl_find_object || _dl_find_object((void *)address, &found) ? NULL
                                                                        : found.dlfo_link_map;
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
    while ((map = map->l_next) && !may_define(map, name))
        continue;
    return map;
}
