#include "symbols/resolver.h"

#include "base/text.h"
#include "symbols/dwarf_index.h"
#include "symbols/spans.h"

#include <gelf.h>
#include <libiberty/demangle.h>
#include <string.h>

/* The demangler's stack use grows with the name. */
enum { DEMANGLE_LIMIT = 32 << 10, COMPRESSED_WITH_ZSTD = 2 };

struct resolver {
    struct elf_file file, debug_file;
    Elf *elf, *debug_elf;
    struct dwarf_index *dwarf;
    struct spans symbols; /* of names */
    bool has_tried_dwarf, has_zstd_sections;
};

static bool add_symbols(struct resolver *resolver, Elf *elf, const char *table) {
    Elf_Scn *section = elf_section_named(elf, table);
    GElf_Shdr header;
    Elf_Data *data = gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF)
            continue;
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && *name)
            spans_add(&resolver->symbols, symbol.st_value, symbol.st_value + symbol.st_size, name);
    }
    return resolver->symbols.count;
}

static bool uses_zstd(Elf *elf) {
    Elf_Scn *section = elf_section_named(elf, ".debug_info");
    GElf_Chdr header;
    return section && gelf_getchdr(section, &header) && header.ch_type == COMPRESSED_WITH_ZSTD;
}

struct resolver *resolver_new(const struct module *module, const struct elf_file *file,
                              const struct debug_search *search) {
    struct resolver *resolver = must_calloc(1, sizeof *resolver);
    resolver->file = *file;
    resolver->elf = elf_file_parse(file);
    bool has_dwarf = elf_section_named(resolver->elf, ".debug_info") ||
                     elf_section_named(resolver->elf, ".zdebug_info");
    if (!has_dwarf && debug_search_debug_file(search, module, resolver->elf, &resolver->debug_file))
        resolver->debug_elf = elf_file_parse(&resolver->debug_file);
    if (!add_symbols(resolver, resolver->debug_elf, ".symtab") &&
        !add_symbols(resolver, resolver->elf, ".symtab"))
        add_symbols(resolver, resolver->elf, ".dynsym");
    spans_sort(&resolver->symbols);
    const char *name = text_basename(module->path);
    resolver->has_tried_dwarf =
        search->skips_glibc_lines && (!strcmp(name, "libc.so.6") || text_starts(name, "ld-linux"));
    return resolver;
}

void resolver_free(struct resolver *resolver) {
    if (!resolver)
        return;
    VEC_FREE(resolver->symbols);
    dwarf_index_free(resolver->dwarf);
    elf_end(resolver->elf);
    elf_end(resolver->debug_elf);
    elf_file_close(&resolver->debug_file);
    free(resolver);
}

/* Of a function's aliases, the one that callers write: strdup, not __GI___strdup. */
static bool is_plainer(const char *a, const char *b) {
    size_t left = strspn(a, "_"), right = strspn(b, "_");
    if (left == right) {
        left = strcspn(a, "@");
        right = strcspn(b, "@");
    }
    return left != right ? left < right : strcmp(a, b) < 0;
}

static const char *symbol_at(const struct resolver *resolver, uint64_t address) {
    const struct span *best = spans_find(&resolver->symbols, address, NULL);
    for (const struct span *alias = best;
         alias && (alias = spans_find(&resolver->symbols, address, alias)) &&
         alias->start == best->start;)
        if (is_plainer(alias->item, best->item))
            best = alias;
    return best ? best->item : NULL;
}

/* The caller frees the result. */
static char *readable(const char *symbol) {
    char *name = must_strdup(symbol);
    name[strcspn(name, "@")] = 0;
    char *demangled =
        strlen(name) < DEMANGLE_LIMIT
            ? cplus_demangle(name, DMGL_AUTO | DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT)
            : NULL;
    if (!demangled)
        return name;
    free(name);
    char *clone = strstr(demangled, " [clone ");
    if (clone)
        *clone = 0;
    return demangled;
}

static char *name_of(const struct dwarf_level *level, const char *symbol) {
    if (level->mangled)
        return readable(level->mangled);
    bool symbol_is_better = symbol && (!level->name || text_starts(symbol, "_Z") ||
                                       (*level->name == '_' && !strchr(symbol, '.')));
    return symbol_is_better ? readable(symbol) : level->name ? must_strdup(level->name) : NULL;
}

static void add_notes(const struct resolver *resolver, struct snapshot *snapshot,
                      struct frame place) {
    const char *name = text_basename(frame_module(snapshot, &place)->path);
    if (resolver->has_zstd_sections)
        snapshot_add_message(
            snapshot, NOTE_MISSING_NAMES,
            "%s has zstd-compressed debug sections, which this libdw cannot read: unpack a copy "
            "with `objcopy --decompress-debug-sections`, then run `mtracer symbolize`",
            name);
    else if (resolver->dwarf && dwarf_index_misses_split_files(resolver->dwarf))
        snapshot_add_message(
            snapshot, NOTE_MISSING_NAMES,
            "%s has split debug info whose .dwo files were not found (.dwp files are "
            "not read), so inlined calls are missing",
            name);
}

static struct dwarf_index *dwarf_of(struct resolver *resolver) {
    Elf *elf = resolver->debug_elf ? resolver->debug_elf : resolver->elf;
    if (!resolver->has_tried_dwarf) {
        resolver->has_tried_dwarf = true;
        resolver->dwarf = dwarf_index_new(elf);
        resolver->has_zstd_sections = !resolver->dwarf && uses_zstd(elf);
    }
    return resolver->dwarf;
}

void resolver_add_frames(struct resolver *resolver, struct snapshot *snapshot, struct frame place,
                         struct frame_list *out) {
    static const struct dwarf_level unknown;
    uint64_t call = place.offset - 1; /* the return address may be on the next line */
    size_t count = 0;
    const char *symbol = symbol_at(resolver, call);
    struct dwarf_index *dwarf = dwarf_of(resolver);
    const struct dwarf_level *levels = dwarf ? dwarf_index_find(dwarf, call, &count) : NULL;
    for (size_t level = count ? count : 1; level--;) {
        const struct dwarf_level *found = count ? &levels[level] : &unknown;
        char *name = name_of(found, level ? NULL : symbol);
        place.function = name;
        place.file = found->file;
        place.line = found->line;
        place.flags = FRAME_HAS_OFFSET | (level ? FRAME_INLINED : 0);
        VEC_PUSH(*out, snapshot_add_frame(snapshot, place));
        free(name);
    }
    add_notes(resolver, snapshot, place);
}
