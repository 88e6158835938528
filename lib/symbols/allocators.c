#include "symbols/allocators.h"

#include "base/text.h"
#include "symbols/elf_file.h"

#include <ctype.h>

/* A text that an allocator's code needs. It is in two parts, around "malloc", so that our own
 * programs do not contain it. */
struct mark {
    const char *name, *before, *after;
};

static bool is_mark_at(const struct mark *mark, const char *start, const char *at,
                       const char *end) {
    size_t before = strlen(mark->before), after = strlen(mark->after);
    const char *rest = at + strlen("malloc");
    return (size_t)(at - start) >= before && (size_t)(end - rest) >= after &&
           !memcmp(at - before, mark->before, before) && !memcmp(rest, mark->after, after);
}

/* One pass, since a compiler has tens of megabytes of texts. */
struct allocator_names allocators_find_built_in(Elf *elf) {
    static const struct mark marks[] = {
        {.name = "jemalloc", .before = "<je", .after = ">: "},
        {.name = ALLOCATORS_GOOGLE_TCMALLOC, .before = "tc", .after = ".cpu_free"},
        {.name = ALLOCATORS_GOOGLE_TCMALLOC, .before = "tc", .after = ".per_cpu_caches_active"},
        {.name = "tcmalloc", .before = "tc", .after = ".pageheap_unmapped_bytes"},
        {.name = "mimalloc", .before = "mi", .after = ": error: "}};
    struct allocator_names names = {0};
    const Elf_Data *texts = elf_rawdata(elf_section_named(elf, ".rodata"), NULL);
    if (!texts || !texts->d_buf)
        return names;
    const char *start = texts->d_buf, *end = start + texts->d_size;
    bool is_found[COUNT_OF(marks)] = {0};
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), "malloc", 6)); at++)
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            is_found[i] |= is_mark_at(&marks[i], start, at, end);
    for (size_t i = 0; i < COUNT_OF(marks); i++) {
        const char *name = marks[i].name;
        if (!is_found[i] || allocators_include(&names, name))
            continue;
        /* Google's tcmalloc has the other's mark too. */
        if (text_same(name, "tcmalloc") && allocators_include(&names, ALLOCATORS_GOOGLE_TCMALLOC))
            continue;
        if (!text_same(name, "mimalloc") || !memmem(start, texts->d_size, "PYTHONMALLOC", 12))
            names.items[names.count++] = name;
    }
    return names;
}

bool allocators_include(const struct allocator_names *names, const char *name) {
    for (size_t i = 0; i < names->count; i++)
        if (text_same(names->items[i], name))
            return true;
    return false;
}

struct short_text allocators_find_prefix(Elf *elf) {
    static const char ending[] = "_MALLOC_CONF";
    struct short_text prefix = {0};
    const Elf_Data *texts = elf_rawdata(elf_section_named(elf, ".rodata"), NULL);
    const char *start = texts ? texts->d_buf : NULL;
    const char *at = start ? memmem(start, texts->d_size, ending, sizeof ending) : NULL;
    if (!at)
        return prefix;
    const char *first = at;
    while (first > start && (size_t)(at - first) < sizeof prefix.text - 2 &&
           (isupper((unsigned char)first[-1]) || isdigit((unsigned char)first[-1]) ||
            first[-1] == '_'))
        first--;
    memcpy(prefix.text, first, (size_t)(at - first) + 1);
    return prefix;
}
