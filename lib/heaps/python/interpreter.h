/* interpreter.h: a CPython in a process that has been copied, and its words and strings. What
 * cannot be read is zeros. Addresses need not be valid. */
#pragma once
#include "heaps/objects.h"
#include "python/layout.h"
#include "remote/copy_reader.h"
#include "remote/remote_memory.h"

enum { PYTHON_TEXT_BYTES = 512 };

struct interpreter {
    const struct object_source *source;
    struct objects *objects; /* the result */
    struct python_layout layout;
    uint64_t header_bytes; /* of any object */
    bool is_free_threaded;
    uint64_t type_of_types;
    struct copy_reader copy;
    struct remote_memory memory;
    int64_t late_reads_left;
    VEC(struct known_name {
        uint64_t address;
        uint32_t text;
    })
    names;
    struct index name_index;
};

/* False if it is a version or a build that is not known. Close it in any case. */
bool interpreter_open(struct interpreter *python, const struct object_source *source,
                      struct objects *objects);
void interpreter_close(struct interpreter *python);

/* A word that may be a pointer, as it was during the stop. */
uint64_t python_pointer(struct interpreter *python, uint64_t address);
/* A field of 1, 4 or 8 bytes. If the copy lacks it, it is read from the process as that is now. */
uint64_t python_number(struct interpreter *python, uint64_t address, unsigned bytes);
/* The length of a tuple, a list, bytes or a string. */
uint64_t python_length(struct interpreter *python, uint64_t object);
/* An item of a tuple. */
uint64_t python_item(struct interpreter *python, uint64_t tuple, uint64_t index);

/* These give a text of the objects', or 0 if it is too long or is no text. */
uint32_t python_c_text(struct interpreter *python, uint64_t address);
uint32_t python_string(struct interpreter *python, uint64_t string);
/* As python_string, but only for what can name a variable. So no other data gets into a snapshot.
 */
uint32_t python_name(struct interpreter *python, uint64_t string);

static inline const char *python_text(const struct interpreter *python, uint32_t text) {
    return objects_text(python->objects, text);
}
