#include "symbols/dwarf_index.h"

#include "base/arena.h"
#include "base/index.h"
#include "base/text.h"
#include "symbols/elf_file.h"
#include "symbols/line_table.h"
#include "symbols/spans.h"

#include <dwarf.h>
#include <string.h>

enum { NESTING_LIMIT = 256, ORIGIN_LIMIT = 8 };

struct scope {
    const char *name;
    const struct scope *outer;
};

struct unit {
    Dwarf_Die die;
    bool is_indexed;
    struct spans functions; /* of Dwarf_Die */
    bool has_checked_lines;
    struct line_table kept_lines; /* only if the linker discarded some of its code */
    const void *split_image;      /* of its .dwo file */
};

struct dwarf_index {
    Dwarf *dwarf, *supplement;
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
    bool has_split_units, misses_split_files;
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
        if (!kept)
            kept = arena_copy(&index->arena, die, sizeof *die);
        spans_add(spans, start, end, kept);
    }
}

static Elf_Data *section_data(const struct dwarf_index *index, const char *name) {
    Elf_Scn *section = elf_section_named(dwarf_getelf(index->dwarf), name);
    return section ? elf_getdata(section, NULL) : NULL;
}

/* Left to itself, libdw takes whatever file is at the link's path, of any build. It has no call to
 * stop that, and -1 is its own mark for a search that has failed. */
static void set_supplement(struct dwarf_index *index, Elf *supplement) {
    if (supplement)
        index->supplement = dwarf_begin_elf(supplement, DWARF_C_READ, NULL);
    dwarf_setalt(index->dwarf, index->supplement ? index->supplement : (Dwarf *)-1);
}

struct dwarf_index *dwarf_index_new(Elf *elf, Elf *supplement) {
    if (!elf)
        return NULL;
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (!dwarf)
        return NULL;
    struct dwarf_index *index = must_calloc(1, sizeof *index);
    index->dwarf = dwarf;
    set_supplement(index, supplement);
    Dwarf_Die die;
    uint8_t type = 0;
    for (Dwarf_CU *cu = NULL; !dwarf_get_units(dwarf, cu, &cu, NULL, &type, &die, NULL);) {
        if (die.addr)
            add_ranges(index, &index->unit_spans, &die);
        index->has_split_units |= type == DW_UT_skeleton;
    }
    spans_sort(&index->unit_spans);
    if (index->unit_spans.count)
        return index;
    dwarf_index_free(index);
    return NULL;
}

void dwarf_index_free(struct dwarf_index *index) {
    if (!index)
        return;
    VEC_EACH (unit, index->units) {
        VEC_FREE((*unit)->functions);
        VEC_FREE((*unit)->kept_lines);
        if ((*unit)->split_image)
            elf_image_unguard((*unit)->split_image);
    }
    VEC_FREE(index->units);
    VEC_FREE(index->unit_spans);
    VEC_FREE(index->scoped);
    VEC_FREE(index->levels);
    index_release(&index->unit_by_cu);
    index_release(&index->scoped_by_die);
    arena_release(&index->arena);
    arena_release(&index->names);
    dwarf_end(index->dwarf);
    dwarf_end(index->supplement);
    free(index);
}

bool dwarf_index_has_split_units(const struct dwarf_index *index) {
    return index->has_split_units;
}

Dwarf *dwarf_index_dwarf(const struct dwarf_index *index) {
    return index->dwarf;
}

/* libdw would look for an entry of a DWARF 5 supplement in the wrong file, so its own functions
 * that follow references are not used. */
bool dwarf_index_follow(const struct dwarf_index *index, Dwarf_Attribute link, Dwarf_Die *to) {
    if (link.form != DW_FORM_ref_sup4 && link.form != DW_FORM_ref_sup8)
        return dwarf_formref_die(&link, to);
    if (link.form == DW_FORM_ref_sup4)
        link.form = DW_FORM_data4;
    else
        link.form = DW_FORM_data8;
    Dwarf_Word offset;
    return index->supplement && !dwarf_formudata(&link, &offset) &&
           dwarf_offdie(index->supplement, offset, to);
}

bool dwarf_index_go_to_origin(const struct dwarf_index *index, Dwarf_Die *die) {
    Dwarf_Attribute link;
    Dwarf_Die origin;
    if ((!dwarf_attr(die, DW_AT_abstract_origin, &link) &&
         !dwarf_attr(die, DW_AT_specification, &link)) ||
        !dwarf_index_follow(index, link, &origin))
        return false;
    *die = origin;
    return true;
}

bool dwarf_index_attribute(const struct dwarf_index *index, Dwarf_Die die, unsigned name,
                           Dwarf_Attribute *attribute) {
    for (int hops = 0; !dwarf_attr(&die, name, attribute); hops++)
        if (hops == ORIGIN_LIMIT || !dwarf_index_go_to_origin(index, &die))
            return false;
    return true;
}

const char *dwarf_index_text(const struct dwarf_index *index, Dwarf_Die die, unsigned name) {
    Dwarf_Attribute attribute;
    if (!dwarf_index_attribute(index, die, name, &attribute))
        return NULL;
    return dwarf_formstring(&attribute);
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
            const char *name = dwarf_index_text(index, die, DW_AT_name);
            if (!name)
                name = tag == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed}";
            struct scope inner = {name, scope};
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
static const char *qualified_name(struct dwarf_index *index, Dwarf_Die die, const char *name) {
    if (name && strstr(name, "._omp_fn")) /* it has its parent's name in it */
        return name;
    for (int hops = 0; hops < ORIGIN_LIMIT && dwarf_index_go_to_origin(index, &die); hops++)
        continue;
    indexed_unit_of(index, &die);
    INDEX_EACH (id, &index->scoped_by_die, hash_mix(0, (uintptr_t)die.addr))
        if (name && index->scoped.items[id].die == die.addr)
            for (const struct scope *scope = index->scoped.items[id].scope; scope;
                 scope = scope->outer)
                name = arena_printf(&index->names, "%s::%s", scope->name, name);
    return name;
}

static void add_level(struct dwarf_index *index, Dwarf_Die *die) {
    const char *linkage = dwarf_index_text(index, *die, DW_AT_linkage_name);
    if (!linkage)
        linkage = dwarf_index_text(index, *die, DW_AT_MIPS_linkage_name);
    struct dwarf_level level = {.own_name = dwarf_index_text(index, *die, DW_AT_name), .die = *die};
    if (linkage && (text_starts(linkage, "_Z") || text_starts(linkage, "_R")))
        level.mangled = linkage;
    else
        level.name = qualified_name(index, *die, level.own_name);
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

static void check_lines(const struct dwarf_index *index, struct unit *unit) {
    Dwarf_Lines *lines;
    size_t count = 0;
    Dwarf_Addr lowest = 0;
    unit->has_checked_lines = true;
    if (dwarf_getsrclines(&unit->die, &lines, &count) || !count ||
        dwarf_lineaddr(dwarf_onesrcline(lines, 0), &lowest) ||
        spans_find(&index->unit_spans, lowest, NULL))
        return;
    Elf_Data *data = section_data(index, ".debug_line");
    if (!data)
        data = section_data(index, ".zdebug_line"); /* libdw has unpacked either */
    Dwarf_Word offset = number_in(&unit->die, DW_AT_stmt_list);
    if (data && offset < data->d_size)
        unit->kept_lines =
            line_table_read(cursor_over((char *)data->d_buf + offset, data->d_size - offset));
}

static void find_line(struct dwarf_index *index, struct unit *unit, uint64_t address,
                      struct dwarf_level *level) {
    if (!unit->has_checked_lines)
        check_lines(index, unit);
    const struct line_row *row = line_table_find(&unit->kept_lines, address);
    Dwarf_Line *line = unit->kept_lines.count ? NULL : dwarf_getsrc_die(&unit->die, address);
    Dwarf_Files *files;
    int number;
    if (row && !dwarf_getsrcfiles(&unit->die, &files, NULL)) {
        level->file = dwarf_filesrc(files, row->file, NULL, NULL);
        level->line = row->line;
    } else if (line && !dwarf_lineno(line, &number)) {
        level->file = dwarf_linesrc(line, NULL, NULL);
        level->line = (uint32_t)number;
    }
}

static void guard_split_file(struct unit *unit, Dwarf_Die *split) {
    if (unit->split_image)
        return;
    size_t size;
    unit->split_image = elf_rawfile(dwarf_getelf(dwarf_cu_getdwarf(split->cu)), &size);
    if (unit->split_image)
        elf_image_guard(unit->split_image, size);
}

const struct dwarf_level *dwarf_index_find(struct dwarf_index *index, uint64_t address,
                                           size_t *count) {
    index->levels.count = *count = 0;
    arena_release(&index->names);
    const struct span *span = spans_find(&index->unit_spans, address, NULL);
    if (!span)
        return NULL;
    Dwarf_Die line_unit = *(const Dwarf_Die *)span->item;
    Dwarf_Die split = {0};
    uint8_t type = 0;
    dwarf_cu_info(line_unit.cu, NULL, &type, NULL, &split, NULL, NULL, NULL);
    bool is_split = type == DW_UT_skeleton && split.addr;
    if (is_split)
        guard_split_file(unit_of(index, &line_unit), &split);
    index->misses_split_files |= type == DW_UT_skeleton && !is_split;
    const struct unit *unit = indexed_unit_of(index, is_split ? &split : &line_unit);
    span = spans_find(&unit->functions, address, NULL);
    if (span) {
        Dwarf_Die function = *(const Dwarf_Die *)span->item;
        add_level(index, &function);
        add_inlined_levels(index, &line_unit, function, address);
    } else {
        VEC_PUSH(index->levels, (struct dwarf_level){0});
    }
    find_line(index, unit_of(index, &line_unit), address,
              &index->levels.items[index->levels.count - 1]);
    *count = index->levels.count;
    return index->levels.items;
}

/* Not dwarf_decl_file, which aborts on a split unit, and takes file 0 for none, though clang's
 * DWARF 5 numbers the unit's own file so. */
const char *dwarf_index_declaring_file(Dwarf_Die die) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(&die, DW_AT_decl_file, &attribute), &number) ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL))
        return NULL;
    if (!number)
        return dwarf_diename(&unit);
    if (dwarf_getsrcfiles(&unit, &files, NULL))
        return NULL;
    return dwarf_filesrc(files, number, NULL, NULL);
}
