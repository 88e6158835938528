/* images.h: the modules that a process has loaded, with their files, symbols and types. */
#pragma once
#include "remote/pointer_map.h"
#include "symbols/resolver.h"
#include "symbols/types.h"

struct image {
    struct module module;
    uint64_t start, end;
    uint64_t data_start;         /* of its writable part, before which may be a gap; or 0 */
    size_t outer;                /* 1 + the index of the image in whose gap it lies, or 0 */
    uint64_t dynamic, tls_bytes; /* the address of its dynamic section; the size of its TLS block */
    struct elf_file file;        /* may be empty */
    const struct debug_search *search;
    struct resolver *resolver; /* made by image_resolver, on first use */
    Dwarf_CFI *unwind_table;   /* made by image_unwind_table, on first use */
};

struct images {
    VEC(struct image) list; /* by address */
    const struct pointer_map *memory;
    struct types *types;
    struct snapshot *names; /* holds frames and strings */
};

/* The search for that process's debug files: `chosen`, or the usual places if that is NULL, and the
 * process's own root. It borrows both. */
struct debug_search images_search_for(const struct remote *remote,
                                      const struct debug_search *chosen);
/* It holds the files, so the process may then end. It parses only their headers. `memory` may be
 * filled in later. It borrows `search`. */
struct images *images_open(const struct remote *remote, const struct pointer_map *memory,
                           const struct debug_search *search);
void images_close(struct images *images);

/* These give NULL if there is none. */
struct image *images_find(const struct images *images, uint64_t address);
struct image *images_find_module(const struct images *images, const struct module *module);
struct dwarf_index *image_dwarf(struct image *image);
Dwarf_CFI *image_unwind_table(struct image *image);
struct resolver *image_resolver(struct image *image);

/* What a module's file has at `address`, and how much of its segment is left there; or NULL. */
const char *images_find_in_file(const struct images *images, uint64_t address, size_t *left);
/* A module's word as the process has it, if that is a pointer, and else as its file has it. */
uint64_t images_read_word(const struct images *images, uint64_t address);
/* The demangled name of the class whose vtable that is, or NULL. The caller frees it. */
char *images_class_name(const struct images *images, uint64_t table);
