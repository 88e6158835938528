#include "symbols/dwarf_index.h"

#include "base/arena.h"
#include "base/index.h"
#include "base/text.h"
#include "symbols/spans.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { NESTING_LIMIT = 256, ORIGIN_LIMIT = 8 };

struct scope {
    const char *name;
    const struct scope *outer;
};

struct unit {
    Dwarf_Die die;
    bool is_indexed;
    struct spans functions; /* of Dwarf_Die */
};

struct dwarf_index {
    Dwarf *dwarf;
    struct arena arena, names; /* `names` lasts for one lookup */
    VEC(struct unit *) units;
    struct index unit_by_cu;
    struct spans unit_spans;
    VEC(struct scoped {
        const void *die;
        const struct scope *scope;
    })
    scoped;
    struct index scoped_by_die;
    VEC(struct dwarf_level) levels;
    bool misses_split_files;
};

static struct unit *unit_of(struct dwarf_index *index, Dwarf_Die *die) {
    uint64_t hash = hash_mix(0, (uintptr_t)die->cu);
    INDEX_EACH (id, &index->unit_by_cu, hash)
        if (index->units.items[id]->die.cu == die->cu)
            return index->units.items[id];
    struct unit *unit = ARENA_NEW(&index->arena, struct unit, 1);
    dwarf_diecu(die, &unit->die, NULL, NULL);
    index_add(&index->unit_by_cu, hash, (uint32_t)index->units.count);
    VEC_PUSH(index->units, unit);
    return unit;
}

static void add_ranges(struct dwarf_index *index, struct spans *spans, Dwarf_Die *die) {
    Dwarf_Addr base, start, end;
    const Dwarf_Die *kept = NULL;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;) {
        kept = kept ? kept : arena_copy(&index->arena, die, sizeof *die);
        spans_add(spans, start, end, kept);
    }
}

struct dwarf_index *dwarf_index_new(Elf *elf) {
    Dwarf *dwarf = elf ? dwarf_begin_elf(elf, DWARF_C_READ, NULL) : NULL;
    if (!dwarf)
        return NULL;
    struct dwarf_index *index = must_calloc(1, sizeof *index);
    index->dwarf = dwarf;
    Dwarf_Die die;
    for (Dwarf_CU *cu = NULL; !dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &die, NULL);)
        if (die.addr)
            add_ranges(index, &index->unit_spans, &die);
    spans_sort(&index->unit_spans);
    if (index->unit_spans.count)
        return index;
    dwarf_index_free(index);
    return NULL;
}

void dwarf_index_free(struct dwarf_index *index) {
    if (!index)
        return;
    VEC_EACH (unit, index->units)
        VEC_FREE((*unit)->functions);
    VEC_FREE(index->units);
    VEC_FREE(index->unit_spans);
    VEC_FREE(index->scoped);
    VEC_FREE(index->levels);
    index_release(&index->unit_by_cu);
    index_release(&index->scoped_by_die);
    arena_release(&index->arena);
    arena_release(&index->names);
    dwarf_end(index->dwarf);
    free(index);
}

bool dwarf_index_misses_split_files(const struct dwarf_index *index) {
    return index->misses_split_files;
}

static bool is_named_scope(int tag) {
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type;
}

static void index_children(struct dwarf_index *index, struct unit *unit, Dwarf_Die *parent,
                           const struct scope *scope, int nesting) {
    Dwarf_Die die;
    for (int done = dwarf_child(parent, &die); !done && nesting < NESTING_LIMIT;
         done = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        if (tag == DW_TAG_subprogram) {
            add_ranges(index, &unit->functions, &die);
            if (scope && !dwarf_hasattr(&die, DW_AT_linkage_name)) {
                index_add(&index->scoped_by_die, hash_mix(0, (uintptr_t)die.addr),
                          (uint32_t)index->scoped.count);
                VEC_PUSH(index->scoped, (struct scoped){die.addr, scope});
            }
            if (dwarf_hasattr(&die, DW_AT_declaration))
                continue;
        }
        if (dwarf_haschildren(&die) <= 0)
            continue;
        if (tag == DW_TAG_subprogram || is_named_scope(tag)) {
            const char *name = dwarf_diename(&die);
            struct scope inner = {name                      ? name
                                  : tag == DW_TAG_namespace ? "(anonymous namespace)"
                                                            : "{unnamed}",
                                  scope};
            index_children(index, unit, &die, arena_copy(&index->arena, &inner, sizeof inner),
                           nesting + 1);
        } else if (tag == DW_TAG_lexical_block || tag == DW_TAG_module) {
            index_children(index, unit, &die, scope, nesting + 1);
        }
    }
}

static struct unit *indexed_unit_of(struct dwarf_index *index, Dwarf_Die *die) {
    struct unit *unit = unit_of(index, die);
    if (!unit->is_indexed) {
        unit->is_indexed = true;
        index_children(index, unit, &unit->die, NULL, 0);
        spans_sort(&unit->functions);
    }
    return unit;
}

/* Compilers give no linkage name to functions that are local to a file. */
static const char *qualified_name(struct dwarf_index *index, Dwarf_Die die) {
    const char *name = dwarf_diename(&die);
    Dwarf_Attribute link;
    for (int hops = 0; hops < ORIGIN_LIMIT && (dwarf_attr(&die, DW_AT_abstract_origin, &link) ||
                                               dwarf_attr(&die, DW_AT_specification, &link));
         hops++)
        if (!dwarf_formref_die(&link, &die))
            return name;
    indexed_unit_of(index, &die);
    INDEX_EACH (id, &index->scoped_by_die, hash_mix(0, (uintptr_t)die.addr))
        if (name && index->scoped.items[id].die == die.addr)
            for (const struct scope *scope = index->scoped.items[id].scope; scope;
                 scope = scope->outer)
                name = arena_printf(&index->names, "%s::%s", scope->name, name);
    return name;
}

static void add_level(struct dwarf_index *index, Dwarf_Die *die) {
    Dwarf_Attribute attribute;
    const char *linkage =
        dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
    if (!linkage)
        linkage = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
    struct dwarf_level level = {0};
    if (linkage && (text_starts(linkage, "_Z") || text_starts(linkage, "_R")))
        level.mangled = linkage;
    else
        level.name = qualified_name(index, *die);
    VEC_PUSH(index->levels, level);
}

static Dwarf_Word number_in(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(die, name, &attribute), &value);
    return value;
}

static void add_inlined_levels(struct dwarf_index *index, Dwarf_Die *line_unit, Dwarf_Die scope,
                               uint64_t address) {
    Dwarf_Files *files = NULL;
    Dwarf_Die die;
    for (int done = dwarf_child(&scope, &die); !done;) {
        int tag = dwarf_tag(&die);
        if ((tag != DW_TAG_inlined_subroutine && tag != DW_TAG_lexical_block) ||
            dwarf_haspc(&die, address) <= 0) {
            done = dwarf_siblingof(&die, &die);
            continue;
        }
        if (tag == DW_TAG_inlined_subroutine) {
            struct dwarf_level *caller = &index->levels.items[index->levels.count - 1];
            if (files || !dwarf_getsrcfiles(line_unit, &files, NULL))
                caller->file = dwarf_filesrc(files, number_in(&die, DW_AT_call_file), NULL, NULL);
            caller->line = (uint32_t)number_in(&die, DW_AT_call_line);
            add_level(index, &die);
        }
        scope = die;
        done = dwarf_child(&scope, &die);
    }
}

const struct dwarf_level *dwarf_index_find(struct dwarf_index *index, uint64_t address,
                                           size_t *count) {
    index->levels.count = *count = 0;
    arena_release(&index->names);
    const struct span *span = spans_find(&index->unit_spans, address, NULL);
    if (!span)
        return NULL;
    Dwarf_Die line_unit = *(const Dwarf_Die *)span->item, split = {0};
    uint8_t type = 0;
    dwarf_cu_info(line_unit.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    bool is_split = type == DW_UT_skeleton && split.addr;
    index->misses_split_files |= type == DW_UT_skeleton && !is_split;
    span = spans_find(&indexed_unit_of(index, is_split ? &split : &line_unit)->functions, address,
                      NULL);
    if (span) {
        Dwarf_Die function = *(const Dwarf_Die *)span->item;
        add_level(index, &function);
        add_inlined_levels(index, &line_unit, function, address);
    } else {
        VEC_PUSH(index->levels, (struct dwarf_level){0});
    }
    struct dwarf_level *innermost = &index->levels.items[index->levels.count - 1];
    Dwarf_Line *line = dwarf_getsrc_die(&line_unit, address);
    int number = 0;
    if (line && !dwarf_lineno(line, &number)) {
        innermost->file = dwarf_linesrc(line, NULL, NULL);
        innermost->line = (uint32_t)number;
    }
    *count = index->levels.count;
    return index->levels.items;
}
