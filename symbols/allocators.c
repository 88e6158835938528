#include "symbols/allocators.h"

#include "base/text.h"
#include "symbols/elf_file.h"
#include "symbols/symbol_table.h"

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
    /* From 2.34 on the code of threads comes just before, and from 2.41 on every idle thread waits
     * in that. */
    static const char *const of_threads[] = {"pthread_*", "sem_*", "thrd_*", "tss_*", NULL};
    uint64_t start = range.end && range.start > HELPER_BYTES ? range.start - HELPER_BYTES : 0;
    VEC_EACH (symbol, exported.spans)
        if (range.end && symbol->end > start && symbol->end <= range.start &&
            text_matches_any(symbol->item, of_threads))
            start = symbol->end;
    symbol_table_release(&exported);
    return (struct code_range){start, range.end};
}

/* One pass, since a compiler has tens of megabytes of texts. They are in two parts so that our own
 * programs do not contain them. */
const char *allocators_find_built_in(Elf *elf) {
    static const struct {
        const char *name, *before, *after; /* round "malloc" */
    } marks[] = {{"jemalloc", "<je", ">: "},
                 {"tcmalloc", "tc", ".pageheap_unmapped_bytes"},
                 {"mimalloc", "mi", ": error: "}};
    const Elf_Data *texts = elf_rawdata(elf_section_named(elf, ".rodata"), NULL);
    const char *start = texts ? texts->d_buf : NULL, *end = start ? start + texts->d_size : NULL;
    for (const char *at = start; at && (at = memmem(at, (size_t)(end - at), "malloc", 6)); at++) {
        for (size_t i = 0; i < COUNT_OF(marks); i++) {
            size_t before = strlen(marks[i].before), after = strlen(marks[i].after);
            if ((size_t)(at - start) >= before && (size_t)(end - at) >= 6 + after &&
                !memcmp(at - before, marks[i].before, before) &&
                !memcmp(at + 6, marks[i].after, after))
                return memmem(start, texts->d_size, "PYTHONMALLOC", 12) &&
                               text_same(marks[i].name, "mimalloc")
                           ? NULL
                           : marks[i].name;
        }
    }
    return NULL;
}
