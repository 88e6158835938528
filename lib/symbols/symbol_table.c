#include "symbols/symbol_table.h"

#include "snapshot/demangle.h"
#include "symbols/elf_file.h"

#include <gelf.h>
#include <string.h>

enum { LISTED_LIMIT = 16 };

static bool is_of_its_kind(const struct symbol_table *table, int type) {
    if (table->is_of_variables)
        return type == STT_OBJECT || type == STT_TLS;
    return type == STT_FUNC || type == STT_GNU_IFUNC;
}

bool symbol_table_add(struct symbol_table *table, Elf *elf, const char *section_name) {
    Elf_Scn *section = elf_section_named(elf, section_name);
    GElf_Shdr header;
    if (!gelf_getshdr(section, &header))
        return false;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Sym symbol;
    size_t known = table->spans.count;
    for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        if (!is_of_its_kind(table, type) || symbol.st_shndx == SHN_UNDEF)
            continue;
        if (type == STT_TLS)
            symbol.st_value += THREAD_LOCAL_BASE;
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (name && *name)
            spans_add(&table->spans, symbol.st_value, symbol.st_value + symbol.st_size, name);
    }
    return table->spans.count > known;
}

void symbol_table_sort(struct symbol_table *table) {
    spans_sort(&table->spans);
}

void symbol_table_release(struct symbol_table *table) {
    VEC_FREE(table->spans);
}

/* The first name of the function at `address` if `last` is NULL, and else the next. */
static const struct span *next_name(const struct symbol_table *table, uint64_t address,
                                    const struct span *last) {
    const struct span *next = spans_find(&table->spans, address, last);
    if (next && last && next->start != last->start)
        return NULL;
    return next;
}

static bool is_plainer(const char *a, const char *b) {
    size_t left = strspn(a, "_"), right = strspn(b, "_");
    if (left == right) {
        left = strcspn(a, "@");
        right = strcspn(b, "@");
    }
    if (left != right)
        return left < right;
    return strcmp(a, b) < 0;
}

const char *symbol_table_find(const struct symbol_table *table, uint64_t address) {
    const char *best = NULL;
    for (const struct span *name = NULL; (name = next_name(table, address, name));)
        if (!best || is_plainer(name->item, best))
            best = name->item;
    return best;
}

static void add_line(struct buffer *out, const char *text, size_t length) {
    if (out->count)
        buffer_add_text(out, "\n");
    buffer_add(out, text, length);
}

void symbol_table_list(const struct symbol_table *table, uint64_t address, struct buffer *out) {
    const struct span *name = NULL;
    for (int left = LISTED_LIMIT; left && (name = next_name(table, address, name)); left--)
        add_line(out, name->item, strcspn(name->item, "@"));
}

/* Whether they differ by more than an alias does: leading underscores, or a suffix after a dot. */
static bool are_other_functions(const char *a, const char *b) {
    a += strspn(a, "_");
    b += strspn(b, "_");
    size_t length = strcspn(a, ".");
    return length != strcspn(b, ".") || strncmp(a, b, length) != 0;
}

void symbol_table_list_sharers(const struct symbol_table *table, uint64_t address,
                               const char *shown, struct buffer *out) {
    const struct span *name = next_name(table, address, NULL);
    if (!name || !next_name(table, address, name))
        return;
    bool is_shown_among_them = false;
    for (int left = LISTED_LIMIT; left && name; left--, name = next_name(table, address, name)) {
        char *other = demangle_on_large_stack(name->item);
        if (!are_other_functions(other, shown))
            is_shown_among_them = true;
        else if (!strstr(buffer_text(out), other)) /* a constructor has two names that read alike */
            add_line(out, other, strlen(other));
        free(other);
    }
    /* Else they are all its own, in a language whose names we cannot match. */
    if (!is_shown_among_them && !name)
        out->count = 0;
}

uint64_t symbol_table_look_up(Elf *elf, const char *name) {
    struct symbol_table table = {.is_of_variables = true};
    symbol_table_add(&table, elf, ".dynsym");
    symbol_table_add(&table, elf, ".symtab");
    uint64_t address = 0;
    VEC_EACH (symbol, table.spans)
        if (!address && !strcmp(symbol->item, name))
            address = symbol->start;
    symbol_table_release(&table);
    return address;
}
