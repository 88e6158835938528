/* The runtime's "module data" points to the table's header and to each of its parts. A function's
 * entry has offsets of small programs, which give a file, a line and an inlined call for each of
 * its addresses. The file may be anyone's, so every read is bounded. */
#include "symbols/go_table.h"

#include "base/alloc.h"
#include "base/buffer.h"

#include <gelf.h>
#include <string.h>

#define MAGIC_OF_1_18 0xfffffff0U
#define MAGIC_OF_1_20 0xfffffff1U

/* Words of the module data. Each part is a pointer, a length and a capacity. */
enum {
    WORD_OF_NAMES = 1,
    WORD_OF_UNITS = 4,
    WORD_OF_FILES = 7,
    WORD_OF_PROGRAMS = 10,
    WORD_OF_ENTRIES = 13,
    WORD_OF_INDEX = 16,
    WORD_OF_TEXT = 22,
    WORD_OF_TYPES = 37, /* from 1.20 on. Next is their end, or from 1.27 on a length */
    WORD_OF_FUNCTION_DATA_IN_1_18 = 38,
    WORD_OF_FUNCTION_DATA_IN_1_20 = 40,
    WORD_OF_FUNCTION_DATA_IN_1_27 = 43,
    MODULE_WORDS = 44,
};
/* Offsets in a function's entry. */
enum {
    AT_NAME = 4,
    AT_FILE_PROGRAM = 20,
    AT_LINE_PROGRAM = 24,
    AT_PROGRAM_COUNT = 28,
    AT_UNIT = 32
};
enum { PROGRAM_OF_INLINING = 2, DATA_OF_INLINING = 3 };

struct part {
    const uint8_t *bytes;
    size_t size;
};

struct go_table {
    const struct elf_file *file;
    Elf *elf;
    bool is_old; /* before 1.20 */
    uint8_t instruction_bytes;
    uint64_t text, function_data;
    struct part names, units, files, programs, entries, index;
};

/* What the file has from that address to the end of its segment. */
static struct part part_at(const struct go_table *table, uint64_t address) {
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(table->elf, i, &segment); i++) {
        uint64_t into = address - segment.p_vaddr;
        if (segment.p_type == PT_LOAD && into < segment.p_filesz &&
            segment.p_offset <= table->file->size &&
            segment.p_filesz <= table->file->size - segment.p_offset)
            return (struct part){(const uint8_t *)table->file->image + segment.p_offset + into,
                                 segment.p_filesz - into};
    }
    return (struct part){0};
}

/* UINT32_MAX past its end. */
static uint32_t number_at(struct part part, uint64_t offset) {
    uint32_t number = UINT32_MAX;
    if (offset < part.size && part.size - offset >= sizeof number)
        memcpy(&number, part.bytes + offset, sizeof number);
    return number;
}

static const char *text_at(struct part part, uint64_t offset) {
    if (offset >= part.size || !memchr(part.bytes + offset, 0, part.size - offset))
        return NULL;
    return (const char *)part.bytes + offset;
}

static bool is_header(struct part part) {
    enum { POINTER_BYTES = 8 };
    uint32_t magic = number_at(part, 0);
    return (magic == MAGIC_OF_1_18 || magic == MAGIC_OF_1_20) && part.size > 8 && !part.bytes[4] &&
           !part.bytes[5] && part.bytes[7] == POINTER_BYTES;
}

/* A copy of a writable segment, with the pointers that the loader would fill in. */
static struct buffer read_relocated(const struct go_table *table, const GElf_Phdr *segment) {
    struct buffer data = {0};
    struct part part = part_at(table, segment->p_vaddr);
    buffer_add(&data, part.bytes, part.size);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(table->elf, section));) {
        GElf_Shdr header;
        GElf_Rela entry;
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA)
            continue;
        Elf_Data *entries = elf_getdata(section, NULL);
        for (int i = 0; entries && gelf_getrela(entries, i, &entry); i++) {
            uint64_t into = entry.r_offset - segment->p_vaddr;
            if (!GELF_R_SYM(entry.r_info) && into < data.count && data.count - into >= 8)
                memcpy(data.items + into, &entry.r_addend, 8);
        }
    }
    return data;
}

static struct part slice_of(const struct go_table *table, const uint64_t *words,
                            size_t item_bytes) {
    struct part part = part_at(table, words[0]);
    if (words[1] > part.size / item_bytes)
        return (struct part){0};
    return (struct part){part.bytes, words[1] * item_bytes};
}

static bool take_module_data(struct go_table *table, const uint64_t *words) {
    enum { HEADER_BYTES = 72, MOST_PADDING_BYTES = 64 };
    if (words[WORD_OF_NAMES] - words[0] - HEADER_BYTES > MOST_PADDING_BYTES ||
        !is_header(part_at(table, words[0])))
        return false;
    table->is_old = number_at(part_at(table, words[0]), 0) == MAGIC_OF_1_18;
    table->names = slice_of(table, words + WORD_OF_NAMES, 1);
    table->instruction_bytes = part_at(table, words[0]).bytes[6];
    table->units = part_at(table, words[WORD_OF_UNITS]);
    table->files = slice_of(table, words + WORD_OF_FILES, 1);
    table->programs = slice_of(table, words + WORD_OF_PROGRAMS, 1);
    table->entries = slice_of(table, words + WORD_OF_ENTRIES, 1);
    table->index = slice_of(table, words + WORD_OF_INDEX, 8);
    table->text = words[WORD_OF_TEXT];
    if (table->is_old)
        table->function_data = words[WORD_OF_FUNCTION_DATA_IN_1_18];
    else if (words[WORD_OF_TYPES + 1] >= words[WORD_OF_TYPES])
        table->function_data = words[WORD_OF_FUNCTION_DATA_IN_1_20];
    else
        table->function_data = words[WORD_OF_FUNCTION_DATA_IN_1_27];
    return table->names.size && table->index.size > 8;
}

static bool find_module_data(struct go_table *table, const GElf_Phdr *segment) {
    struct buffer data = read_relocated(table, segment);
    bool is_found = false;
    uint64_t words[MODULE_WORDS];
    for (size_t at = -segment->p_vaddr % 8; !is_found && at + sizeof words <= data.count; at += 8) {
        memcpy(words, data.items + at, sizeof words);
        is_found = take_module_data(table, words);
    }
    VEC_FREE(data);
    return is_found;
}

struct go_table *go_table_new(const struct elf_file *file, Elf *elf) {
    if (!elf_section_named(elf, ".go.buildinfo"))
        return NULL;
    struct go_table *table = must_calloc(1, sizeof *table);
    *table = (struct go_table){.file = file, .elf = elf};
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_W &&
            find_module_data(table, &segment))
            return table;
    free(table);
    return NULL;
}

void go_table_free(struct go_table *table) {
    free(table);
}

/* A program is pairs of a change of the value, which starts at -1, and the bytes of code that it
 * then holds for. -1 if it says nothing of that offset. */
static int64_t run_program(const struct go_table *table, uint32_t start, uint64_t offset) {
    if (!start || start >= table->programs.size)
        return -1;
    struct cursor in = cursor_over(table->programs.bytes + start, table->programs.size - start);
    int64_t value = -1;
    for (uint64_t end = 0;;) {
        uint32_t change = (uint32_t)cursor_varint(&in);
        if (in.failed || (!change && end))
            return -1;
        value += change & 1 ? ~(int64_t)(change >> 1) : (int64_t)(change >> 1);
        end += (uint64_t)(uint32_t)cursor_varint(&in) * table->instruction_bytes;
        if (offset < end)
            return value;
    }
}

struct function {
    struct part entry;
    uint64_t offset; /* of the address in it */
};

static struct function find_function(const struct go_table *table, uint64_t address) {
    uint64_t offset = address - table->text;
    size_t low = 0, high = table->index.size / 8 - 1; /* the last pair only ends the code */
    if (offset < number_at(table->index, 0) || offset >= number_at(table->index, high * 8))
        return (struct function){0};
    while (low + 1 < high) {
        size_t middle = (low + high) / 2;
        if (number_at(table->index, middle * 8) <= offset)
            low = middle;
        else
            high = middle;
    }
    uint32_t at = number_at(table->index, low * 8 + 4);
    if (at >= table->entries.size)
        return (struct function){0};
    return (struct function){{table->entries.bytes + at, table->entries.size - at},
                             offset - number_at(table->index, low * 8)};
}

static struct go_place place_at(const struct go_table *table, struct function function,
                                uint32_t name) {
    int64_t file = run_program(table, number_at(function.entry, AT_FILE_PROGRAM), function.offset);
    int64_t line = run_program(table, number_at(function.entry, AT_LINE_PROGRAM), function.offset);
    struct go_place place = {.function = text_at(table->names, name)};
    if (file >= 0 && line > 0) {
        uint64_t in_units = number_at(function.entry, AT_UNIT) + (uint64_t)file;
        place.file = text_at(table->files, number_at(table->units, in_units * 4));
        place.line = (uint32_t)line;
    }
    return place;
}

/* The function's list of inlined calls, and in `*program` what says which of them an address is in.
 */
static struct part inlined_calls(const struct go_table *table, struct part entry,
                                 uint32_t *program) {
    uint64_t lists = table->is_old ? 40 : 44; /* of programs, and then of data */
    uint32_t program_count = number_at(entry, AT_PROGRAM_COUNT);
    uint32_t data_count = number_at(entry, lists - 4) >> 24;
    *program = 0;
    if (program_count <= PROGRAM_OF_INLINING || data_count <= DATA_OF_INLINING)
        return (struct part){0};
    *program = number_at(entry, lists + PROGRAM_OF_INLINING * 4UL);
    uint32_t at = number_at(entry, lists + ((uint64_t)program_count + DATA_OF_INLINING) * 4);
    return at == UINT32_MAX ? (struct part){0} : part_at(table, table->function_data + at);
}

static bool starts_a_name(const struct go_table *table, uint32_t at) {
    return at < table->names.size && (!at || !table->names.bytes[at - 1]);
}

size_t go_table_find(const struct go_table *table, uint64_t address,
                     struct go_place places[GO_INLINE_LIMIT]) {
    struct function function = find_function(table, address);
    if (!function.entry.size)
        return 0;
    uint32_t program;
    struct part calls = inlined_calls(table, function.entry, &program);
    uint64_t call_bytes = table->is_old ? 20 : 16;
    uint64_t name_at = table->is_old ? 12 : 4;
    size_t count = 0;
    for (int64_t call; (call = run_program(table, program, function.offset)) >= 0;) {
        uint32_t name = number_at(calls, (uint64_t)call * call_bytes + name_at);
        if (count + 1 == GO_INLINE_LIMIT || !starts_a_name(table, name)) {
            /* Its line would be another function's. */
            places[0] =
                (struct go_place){text_at(table->names, number_at(function.entry, AT_NAME))};
            return 1;
        }
        places[count++] = place_at(table, function, name);
        function.offset = number_at(calls, (uint64_t)call * call_bytes + name_at + 4);
    }
    places[count] = place_at(table, function, number_at(function.entry, AT_NAME));
    return count + 1;
}
