#include "symbols/resolver.h"

#include "base/files.h"
#include "base/text.h"
#include "snapshot/demangle.h"
#include "symbols/go_table.h"

#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { COMPRESSED_WITH_ZSTD = 2 };

struct parsed_file {
    struct elf_file file;
    Elf *elf; /* NULL if there is no such file */
};

struct resolver {
    const struct debug_search *search;
    char *path; /* of the module */
    bool is_glibc;
    struct parsed_file module, debug, debugdata, supplement;
    Elf *reopened; /* the one with the DWARF once more, by a descriptor */
    struct symbol_table symbols, variables;
    struct dwarf_index *dwarf;
    struct go_table *go; /* NULL unless it has Go's code */
    bool has_tried_dwarf, has_zstd_sections, misses_supplement;
    struct buffer aliases, sharers;
};

static void parse(struct parsed_file *parsed) {
    parsed->elf = elf_file_parse(&parsed->file);
}

static void close_parsed(struct parsed_file *parsed) {
    elf_end(parsed->elf);
    elf_file_close(&parsed->file);
}

static bool has_dwarf(Elf *elf) {
    return elf_section_named(elf, ".debug_info") || elf_section_named(elf, ".zdebug_info");
}

static void read_symbols(struct resolver *resolver, struct symbol_table *symbols) {
    if (!symbol_table_add(symbols, resolver->debug.elf, ".symtab") &&
        !symbol_table_add(symbols, resolver->module.elf, ".symtab")) {
        symbol_table_add(symbols, resolver->module.elf, ".dynsym");
        if (!resolver->debugdata.file.image &&
            elf_file_unpack_debugdata(&resolver->debugdata.file, resolver->module.elf))
            parse(&resolver->debugdata);
        symbol_table_add(symbols, resolver->debugdata.elf, ".symtab");
    }
    symbol_table_sort(symbols);
}

struct resolver *resolver_new(const struct module *module, const struct elf_file *file,
                              const struct debug_search *search) {
    struct resolver *resolver = must_calloc(1, sizeof *resolver);
    *resolver = (struct resolver){.search = search,
                                  .path = must_strdup(module->path),
                                  .is_glibc = module_is_of_libc(module),
                                  .module.file = *file};
    parse(&resolver->module);
    Elf *elf = resolver->module.elf;
    if (!has_dwarf(elf))
        debug_search_debug_file(search, module, elf, &resolver->debug.file);
    parse(&resolver->debug);
    read_symbols(resolver, &resolver->symbols);
    resolver->go = go_table_new(&resolver->module.file, elf);
    resolver->has_tried_dwarf = search->skips_glibc_lines && resolver->is_glibc;
    return resolver;
}

void resolver_free(struct resolver *resolver) {
    if (!resolver)
        return;
    go_table_free(resolver->go);
    symbol_table_release(&resolver->symbols);
    symbol_table_release(&resolver->variables);
    dwarf_index_free(resolver->dwarf);
    if (resolver->reopened)
        elf_image_unguard(elf_rawfile(resolver->reopened, NULL));
    elf_end(resolver->reopened);
    elf_end(resolver->module.elf);
    close_parsed(&resolver->debug);
    close_parsed(&resolver->debugdata);
    close_parsed(&resolver->supplement);
    VEC_FREE(resolver->aliases);
    VEC_FREE(resolver->sharers);
    free(resolver->path);
    free(resolver);
}

static bool uses_zstd(Elf *elf) {
    Elf_Scn *section = elf_section_named(elf, ".debug_info");
    GElf_Chdr header;
    return section && gelf_getchdr(section, &header) && header.ch_type == COMPRESSED_WITH_ZSTD;
}

/* libdw looks for .dwo files in the folder that a descriptor leads it to. */
static void reopen_for_split_files(struct resolver *resolver, const struct elf_file *file,
                                   const char *path) {
    int fd = elf_file_descriptor(AT_FDCWD, path);
    struct stat status;
    size_t size;
    if (!fstat(fd, &status) && status.st_ino == file->inode &&
        file_modified_ns(&status) == file->modified_ns)
        resolver->reopened = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL);
    const char *image = NULL;
    if (resolver->reopened)
        image = elf_rawfile(resolver->reopened, &size);
    if (image) {
        elf_image_guard(image, size);
        dwarf_index_free(resolver->dwarf);
        resolver->dwarf = dwarf_index_new(resolver->reopened, resolver->supplement.elf);
        elf_cntl(resolver->reopened, ELF_C_FDDONE);
    }
    close(fd);
}

/* A file that a process has mapped has no path of its own. It is under the process's root, or ours.
 */
static const char *path_of(const struct resolver *resolver, const struct elf_file *file,
                           char rooted[PATH_MAX]) {
    if (file->path)
        return file->path;
    const char *root = resolver->search->sysroot;
    struct stat status;
    if (!root || (!stat(resolver->path, &status) && status.st_ino == file->inode))
        return resolver->path;
    snprintf(rooted, PATH_MAX, "%s%s", root, resolver->path);
    return rooted;
}

static void open_dwarf(struct resolver *resolver) {
    const struct parsed_file *holder = resolver->debug.elf ? &resolver->debug : &resolver->module;
    char rooted[PATH_MAX];
    const char *path = path_of(resolver, &holder->file, rooted);
    struct supplement supplement = debug_search_supplement_of(holder->elf);
    if (supplement.path && has_dwarf(holder->elf))
        resolver->misses_supplement = !debug_search_supplement(resolver->search, &supplement, path,
                                                               &resolver->supplement.file);
    parse(&resolver->supplement);
    resolver->dwarf = dwarf_index_new(holder->elf, resolver->supplement.elf);
    resolver->has_zstd_sections = !resolver->dwarf && uses_zstd(holder->elf);
    if (resolver->dwarf && dwarf_index_has_split_units(resolver->dwarf))
        reopen_for_split_files(resolver, &holder->file, path);
}

Elf *resolver_elf(const struct resolver *resolver) {
    return resolver->module.elf;
}

struct dwarf_index *resolver_dwarf(struct resolver *resolver) {
    if (!resolver->has_tried_dwarf)
        open_dwarf(resolver);
    resolver->has_tried_dwarf = true;
    return resolver->dwarf;
}

const struct symbol_table *resolver_variables(struct resolver *resolver) {
    if (!resolver->variables.is_of_variables) {
        resolver->variables.is_of_variables = true;
        read_symbols(resolver, &resolver->variables);
    }
    return &resolver->variables;
}

/* The caller frees the result. */
static char *name_of(const struct dwarf_level *level, const char *symbol) {
    if (level->mangled)
        return demangle_on_large_stack(level->mangled);
    bool symbol_is_better = symbol && (!level->name || text_starts(symbol, "_Z") ||
                                       (*level->name == '_' && !strchr(symbol, '.')));
    if (symbol_is_better)
        return demangle_on_large_stack(symbol);
    if (level->name)
        return must_strdup(level->name);
    return NULL;
}

static void add_notes(const struct resolver *resolver, struct snapshot *snapshot) {
    const char *name = text_basename(resolver->path);
    if (resolver->has_zstd_sections)
        snapshot_add_message(
            snapshot, NOTE_MISSING_NAMES,
            "%s has zstd-compressed debug sections, which this libdw cannot read: unpack a copy "
            "with `objcopy --decompress-debug-sections`, then run `mtracer symbolize`",
            name);
    else if (resolver->dwarf && resolver->misses_supplement)
        snapshot_add_message(
            snapshot, NOTE_MISSING_NAMES,
            "%s has debug info whose shared part, made by dwz, was not found for this build, so "
            "inlined calls lack names; give its folder to `mtracer symbolize --debug-dir`",
            name);
    else if (resolver->dwarf && dwarf_index_misses_split_files(resolver->dwarf))
        snapshot_add_message(
            snapshot, NOTE_MISSING_NAMES,
            "%s has split debug info whose .dwo files were not found (.dwp files are "
            "not read), so inlined calls are missing",
            name);
}

/* For a frame that is not inlined. */
static void add_symbols(struct resolver *resolver, struct frame *frame, uint64_t address) {
    resolver->aliases.count = resolver->sharers.count = 0;
    symbol_table_list(&resolver->symbols, address, &resolver->aliases);
    if (frame->function && !resolver->is_glibc) /* whose many aliases are only that */
        symbol_table_list_sharers(&resolver->symbols, address, frame->function, &resolver->sharers);
    frame->symbols = resolver->aliases.count ? buffer_text(&resolver->aliases) : NULL;
    frame->shared_with = resolver->sharers.count ? buffer_text(&resolver->sharers) : NULL;
}

/* False if it is not Go's code. */
static bool add_go_frames(const struct go_table *table, struct snapshot *snapshot,
                          struct frame place, struct frame_list *out) {
    struct go_place places[GO_INLINE_LIMIT];
    size_t count = go_table_find(table, place.offset - 1, places);
    for (size_t i = 0; i < count; i++) {
        struct frame frame = {.function = places[i].function,
                              .file = places[i].file,
                              .line = places[i].line,
                              .address = place.address,
                              .offset = place.offset,
                              .module = place.module,
                              .flags = FRAME_HAS_OFFSET | (i + 1 < count ? FRAME_INLINED : 0),
                              .language = LANGUAGE_GO};
        VEC_PUSH(*out, snapshot_add_frame(snapshot, frame));
    }
    return count;
}

void resolver_add_frames(struct resolver *resolver, struct snapshot *snapshot, struct frame place,
                         struct frame_list *out) {
    static const struct dwarf_level unknown;
    if (resolver->go && add_go_frames(resolver->go, snapshot, place, out))
        return;
    uint64_t call = place.offset - 1; /* the return address may be on the next line */
    size_t count = 0;
    const struct dwarf_level *levels = NULL;
    if (resolver_dwarf(resolver))
        levels = dwarf_index_find(resolver->dwarf, call, &count);
    if (!levels) {
        levels = &unknown;
        count = 1;
    }
    for (size_t level = count; level--;) {
        const struct dwarf_level *found = &levels[level];
        bool is_inlined = level > 0;
        const char *symbol = is_inlined ? NULL : symbol_table_find(&resolver->symbols, call);
        char *name = name_of(found, symbol);
        place.function = name;
        place.file = found->file;
        place.line = found->line;
        place.flags = FRAME_HAS_OFFSET;
        place.symbols = found->own_name;
        place.shared_with = NULL;
        if (is_inlined)
            place.flags |= FRAME_INLINED;
        else
            add_symbols(resolver, &place, call);
        if (text_same(place.symbols, name))
            place.symbols = NULL;
        VEC_PUSH(*out, snapshot_add_frame(snapshot, place));
        free(name);
    }
    add_notes(resolver, snapshot);
}
