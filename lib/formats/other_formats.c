#include "formats/other_formats.h"

#include "base/alloc.h"
#include "formats/event_codec.h"

#include <string.h>
#include <sys/param.h>

#define PPROF_READS "; read it with `go tool pprof`"

static bool starts(const char *start, size_t size, const char *prefix) {
    return size >= strlen(prefix) && !memcmp(start, prefix, strlen(prefix));
}

static bool holds(const char *start, size_t size, const char *text) {
    return memmem(start, size, text, strlen(text));
}

/* A protocol buffer has no signature. Writers start a profile with its sample types, or its time;
 * each type is a message of two small numbers. */
static bool is_pprof(const char *start, size_t size) {
    enum { FEWEST_BYTES = 7, NEAR_START_BYTES = 64, UNIT_KEY = 0x10 };
    static const char first_keys[] = {0x0a, 0x48, 0x5a, 0x60, 0x32};
    static const char type_start[] = "\x04\x08"; /* its length, and the key of its first number */
    if (size < FEWEST_BYTES || !memchr(first_keys, *start, sizeof first_keys))
        return false;
    size_t near_start = MIN(size, NEAR_START_BYTES);
    if (!memchr(start, UNIT_KEY, near_start))
        return false;
    return holds(start, near_start, type_start) || holds(start, size, "inuse_space");
}

const char *other_format_of(const char *start, size_t size) {
    if (size >= 4 && !memcmp(start, event_log_format.signature, 4))
        return "it is an event log: use `mtracer events`, or `mtracer print --at TIME`";
    if (starts(start, size, "\xff\xfe") || starts(start, size, "\xfe\xff"))
        return "it is UTF-16 text: convert it with `iconv -f UTF-16 -t UTF-8`";
    if (starts(start, size, "v ") && (holds(start, size, "\nI ") || holds(start, size, "\nX ")))
        return "it is heaptrack's own data: convert it with `heaptrack_print FILE --print-massif "
               "OUT`, and read OUT";
    if (holds(start, MIN(size, 256), "\"dhatFileVersion\""))
        return "it is a DHAT profile: open it in Valgrind's dh_view.html, or record with `valgrind "
               "--tool=massif`";
    if (starts(start, size, "\177ELF"))
        return "it is not an mtrace snapshot, but a program or a core; `mtracer inspect` reads "
               "cores";
    if (starts(start, size, "heap_v2/"))
        return "it is a jemalloc heap profile: read it with `jeprof PROGRAM FILE`";
    if (starts(start, size, "heap profile:"))
        return "it is a gperftools heap profile" PPROF_READS;
    if (is_pprof(start, size))
        return "it is a pprof profile, which mtracer writes but does not read" PPROF_READS;
    return NULL;
}
