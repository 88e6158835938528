/* Sizes the frame at each call in libc from its code, and compares that with its unwind table. It
 * prints how many agree, differ, never return and are not known. */
#include "epilogues/courses.h"
#include "preload/unwind/cfi.h"
#include "preload/unwind/frames.h"

#include <link.h>
#include <stdio.h>
#include <string.h>

enum { AGREES, DIFFERS, NEVER_RETURNS, NOT_KNOWN, RESULTS };
static long counts[RESULTS];

static int compare(struct epilogue found, const struct cfi_row *row) {
    if (found.outcome != EPILOGUE_FOUND)
        return found.outcome == EPILOGUE_NONE ? NEVER_RETURNS : NOT_KNOWN;
    /* Where there is a frame pointer of a fixed distance, either register will do. */
    bool has_same_base = found.is_from_bp == (row->column == COLUMN_BP);
    int32_t bp_offset = row->frame_pointer.how == CFI_SAME ? 0 : row->frame_pointer.offset;
    bool agrees = (!has_same_base || found.cfa_offset == row->offset) &&
                  found.return_offset == row->return_address.offset && found.bp_offset == bp_offset;
    return agrees ? AGREES : DIFFERS;
}

static void check_code(const uint8_t *code, size_t size, const uint8_t *tables) {
    struct cfi_columns columns = {COLUMN_BP, COLUMN_RETURN};
    struct cfi_frame frame;
    for (size_t at = 0; at < size;) {
        struct course course = {.at = (uint32_t)at};
        if (!cfi_find(&(struct cfi_tables){tables}, (uintptr_t)code + at, columns, &frame) ||
            frame.is_signal_frame ||
            (course_follow(&course, code, size, &(int64_t){0}), course.at == at)) {
            at += INSTRUCTION_ALIGNMENT;
            continue;
        }
        size_t bytes = course.at - at;
        at = course.at;
        if (!epilogue_follows_call(code + at, bytes) || (bytes > 7 && INSTRUCTION_ALIGNMENT == 1))
            continue;
        int result = compare(epilogue_find(code, size, at), &frame.row);
        counts[result]++;
        if (result == DIFFERS)
            fprintf(stderr, "%#zx ", at);
    }
}

static int check_module(struct dl_phdr_info *module, size_t size, void *unused) {
    (void)size, (void)unused;
    const ElfW(Phdr) *code = NULL, *tables = NULL;
    for (const ElfW(Phdr) *at = module->dlpi_phdr; at < module->dlpi_phdr + module->dlpi_phnum;
         at++) {
        if (at->p_type == PT_LOAD && at->p_flags & PF_X)
            code = at;
        if (at->p_type == PT_GNU_EH_FRAME)
            tables = at;
    }
    if (strstr(module->dlpi_name, "libc.so") && code && tables)
        check_code((const uint8_t *)module->dlpi_addr + code->p_vaddr, code->p_filesz,
                   (const uint8_t *)module->dlpi_addr + tables->p_vaddr);
    return 0;
}

int main(void) {
    dl_iterate_phdr(check_module, NULL);
    printf("%ld %ld %ld %ld\n", counts[AGREES], counts[DIFFERS], counts[NEVER_RETURNS],
           counts[NOT_KNOWN]);
}
