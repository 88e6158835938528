/* frames.h: what the whole shim needs to know of a processor's frames.
 *
 *     HOOK_FRAME               the address of some words in a hook's own frame, which lead to its
 *                              caller's registers: first its frame pointer, then the return
 * address. The hook must not leave by a tail call while they are in use slot_key the part of a word
 * on the stack that the stack cache compares COLUMN_BP, _SP, _RETURN  DWARF's numbers for the
 * registers that a walk needs KEPT_COLUMNS             those of the registers that a callee
 * preserves, COLUMN_BP first save_registers           stores the stack pointer and then those, and
 * gives the pc without_signature        a return address as it was before it was signed
 *     INSTRUCTION_ALIGNMENT, LARGEST_PAGE_BYTES, and SMALLEST_SIGNAL_FRAME in bytes of stack */
#pragma once
#if defined(__x86_64__)
#include "preload/unwind/frames_x86_64.h"
#elif defined(__aarch64__)
#include "preload/unwind/frames_aarch64.h"
#endif
