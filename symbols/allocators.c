#include "symbols/allocators.h"

#include "base/text.h"
#include "symbols/elf_file.h"
#include "symbols/symbol_table.h"

#include <stdio.h>

struct code_range allocators_find_glibcs(Elf *elf) {
    enum { HELPER_BYTES = 40 << 10 }; /* they come first, and have no symbols */
    static const char *const names[] = {"__libc_malloc",  "__libc_free", "__libc_calloc",
                                        "__libc_realloc", "malloc_trim", "posix_memalign",
                                        "malloc_info",    "mallopt",     "malloc_stats"};
    struct symbol_table exported = {0};
    struct code_range range = {UINT64_MAX, 0};
    symbol_table_add(&exported, elf, ".dynsym");
    VEC_EACH (symbol, exported.spans) {
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            if (!strcmp(symbol->item, names[i])) {
                range.start = symbol->start < range.start ? symbol->start : range.start;
                range.end = symbol->end > range.end ? symbol->end : range.end;
            }
        }
    }
    symbol_table_release(&exported);
    range.start = range.end && range.start > HELPER_BYTES ? range.start - HELPER_BYTES : 0;
    return range;
}

/* `rest` is the text from its second character on, so that our own programs do not contain it. */
static bool has_text(const Elf_Data *data, volatile char first, const char *rest) {
    char text[64];
    size_t length = (size_t)snprintf(text, sizeof text, "%c%s", first, rest);
    return data && data->d_buf && memmem(data->d_buf, data->d_size, text, length);
}

const char *allocators_find_built_in(Elf *elf) {
    const Elf_Data *texts = elf_rawdata(elf_section_named(elf, ".rodata"), NULL);
    if (has_text(texts, '<', "jemalloc>: "))
        return "jemalloc";
    if (has_text(texts, 'T', "CMALLOC_RELEASE_RATE") ||
        has_text(texts, 't', "cmalloc.page_algorithm"))
        return "tcmalloc";
    return has_text(texts, 'm', "imalloc: error: ") && !has_text(texts, 'P', "YTHONMALLOC")
               ? "mimalloc"
               : NULL;
}
