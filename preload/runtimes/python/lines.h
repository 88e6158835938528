/* lines.h: from an instruction of a code object to its function, file and line. It reads the
 * objects in place, since the interpreter's own functions for this allocate or take locks. */
#pragma once
#include "preload/record/recorder.h"

/* Where the last search of a line table ended. A module's body is long and runs forward, so each
 * search that began at the top would make it quadratic. */
struct line_cursor {
    const void *code;
    uint32_t deaths;
    long position, offset, line; /* in the table; in the instructions, in bytes */
};

/* Tells the collector of the line at which that frame stands, and returns the value by which
 * RECORD_FRAME names it. 0 for a frame that has not begun, which a traceback leaves out too. */
uint64_t python_announce_line(struct recorder *recorder, struct line_cursor *cursor,
                              const void *frame, const void *code);
