#include "heaps/python/interpreter.h"

#include "base/text.h"

#include <ctype.h>
#include <sys/param.h>

enum { LATE_READ_LIMIT = 1 << 20, NAME_CHARACTERS = 100, COPY_LIMIT = 8 };

static uint64_t word_in_file(const struct interpreter *python, uint64_t address) {
    size_t left = 0;
    const char *bytes = python->source->find_in_file(python->source->context, address, &left);
    uint64_t word = 0;
    if (bytes)
        memcpy(&word, bytes, MIN(left, sizeof word));
    return word;
}

uint64_t python_pointer(struct interpreter *python, uint64_t address) {
    const uint64_t *word = copy_reader_find(&python->copy, address);
    return word ? *word : word_in_file(python, address);
}

static uint64_t any_word(struct interpreter *python, uint64_t address) {
    const uint64_t *kept = copy_reader_find(&python->copy, address);
    if (kept)
        return *kept;
    uint64_t word;
    if (python->late_reads_left-- > 0 &&
        remote_memory_read_if_written(&python->memory, address, &word, sizeof word))
        return word;
    return word_in_file(python, address);
}

uint64_t python_number(struct interpreter *python, uint64_t address, unsigned bytes) {
    uint64_t word = any_word(python, address & -(uint64_t)8);
    return word >> address % 8 * 8 & UINT64_MAX >> (64 - bytes * 8);
}

uint64_t python_length(struct interpreter *python, uint64_t object) {
    return python_number(python, object + python->header_bytes, 8);
}

uint64_t python_item(struct interpreter *python, uint64_t tuple, uint64_t index) {
    uint64_t type = python_pointer(python, tuple + python->layout.object_type);
    uint64_t items = python_number(python, type + python->layout.type_size, 8);
    return python_pointer(python, tuple + items + index * 8);
}

uint32_t python_c_text(struct interpreter *python, uint64_t address) {
    size_t left = 0;
    const char *in_file = python->source->find_in_file(python->source->context, address, &left);
    if (in_file && memchr(in_file, 0, MIN(left, NAME_CHARACTERS)) && *in_file)
        return objects_add_text(python->objects, in_file);
    char text[NAME_CHARACTERS];
    for (size_t i = 0; address && i < sizeof text; i++) {
        text[i] = (char)python_number(python, address + i, 1);
        if (!text[i])
            return objects_add_text(python->objects, text);
        if (!isgraph((unsigned char)text[i]))
            break;
    }
    return 0;
}

static bool is_string(struct interpreter *python, uint64_t object) {
    enum { IS_STRING = 1 << 28 };
    uint64_t type = python_pointer(python, object + python->layout.object_type);
    return object && type &&
           python_number(python, type + python->header_bytes + PYTHON_TYPE_FLAGS, 8) & IS_STRING;
}

/* False if it is no string, or has more characters than `limit`. */
static bool read_string(struct interpreter *python, uint64_t string, size_t limit,
                        struct buffer *out) {
    const struct python_layout *layout = &python->layout;
    if (!is_string(python, string))
        return false;
    uint64_t state =
        python_number(python, string + layout->string_state, 4) >> layout->string_kind_bit;
    unsigned width = state & PYTHON_STRING_WIDTH_MASK;
    uint64_t length = python_length(python, string);
    if (!(state & PYTHON_STRING_IS_COMPACT) || length > limit || !width || width > sizeof(uint32_t))
        return false;
    uint64_t first =
        string + (state & PYTHON_STRING_IS_ASCII ? layout->ascii_data : layout->compact_data);
    for (uint64_t i = 0; i < length; i++) {
        uint32_t code = (uint32_t)python_number(python, first + i * width, width);
        if (code < ' ')
            return false;
        text_add_character(out, code);
    }
    return true;
}

uint32_t python_string(struct interpreter *python, uint64_t string) {
    struct buffer text = {0};
    uint32_t number = 0;
    if (read_string(python, string, PYTHON_TEXT_BYTES, &text))
        number = objects_add_text(python->objects, buffer_text(&text));
    VEC_FREE(text);
    return number;
}

static bool is_identifier(const char *text) {
    for (const char *at = text; *at; at++)
        if (isascii(*at) && !isalnum(*at) && *at != '_')
            return false;
    return !isdigit((unsigned char)*text);
}

uint32_t python_name(struct interpreter *python, uint64_t string) {
    INDEX_EACH (id, &python->name_index, hash_mix(0, string))
        if (python->names.items[id].address == string)
            return python->names.items[id].text;
    struct buffer text = {0};
    struct known_name name = {.address = string};
    if (read_string(python, string, NAME_CHARACTERS, &text) && is_identifier(buffer_text(&text)))
        name.text = objects_add_text(python->objects, buffer_text(&text));
    VEC_FREE(text);
    index_add(&python->name_index, hash_mix(0, string), (uint32_t)python->names.count);
    VEC_PUSH(python->names, name);
    return name.text;
}

static uint64_t find_variable(const struct interpreter *python, const char *name, size_t copy) {
    return python->source->find_variable(python->source->context, name, copy);
}

/* The one that is in use, where a program has a copy of its library's. */
static uint64_t find_type(struct interpreter *python, const char *name, uint64_t type_offset,
                          uint64_t its_type) {
    for (size_t copy = 0; copy < COPY_LIMIT; copy++) {
        uint64_t type = find_variable(python, name, copy);
        if (type && python_pointer(python, type + type_offset) == (its_type ? its_type : type))
            return type;
    }
    return 0;
}

/* Py_Version came with 3.11. The two before it are told by the types that each added. */
static unsigned find_minor_version(struct interpreter *python) {
    uint64_t version = find_variable(python, "Py_Version", 0);
    if (version)
        return python_minor_of_release(python_number(python, version, 8));
    if (find_variable(python, "PyExc_EncodingWarning", 0))
        return 10;
    return find_variable(python, "Py_GenericAliasType", 0) ? 9 : 0;
}

bool interpreter_open(struct interpreter *python, const struct object_source *source,
                      struct objects *objects) {
    *python = (struct interpreter){.source = source,
                                   .objects = objects,
                                   .copy = copy_reader_open(&source->process->pointers),
                                   .memory = remote_memory_open(source->remote, 0),
                                   .late_reads_left = LATE_READ_LIMIT};
    unsigned minor = find_minor_version(python);
    for (const struct python_layout *row = python_layouts; row->minor; row++) {
        if (row->minor != minor)
            continue;
        python->type_of_types = find_type(python, "PyType_Type", row->object_type, 0);
        uint64_t code = find_type(python, "PyCode_Type", row->object_type, python->type_of_types);
        if (!python->type_of_types || !code ||
            python_number(python, code + row->type_size, 8) != row->code_size)
            continue;
        python->layout = *row;
        python->header_bytes = row->object_length;
        python->is_free_threaded = row->object_type > sizeof(uint64_t);
        return true;
    }
    return false;
}

void interpreter_close(struct interpreter *python) {
    copy_reader_close(&python->copy);
    remote_memory_close(&python->memory);
    VEC_FREE(python->names);
    index_release(&python->name_index);
}
