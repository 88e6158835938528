/* steps.h: all that walker.c needs from a processor. It is inline, as it is the hot path.
 *
 *     caller_of_hook      the registers of the first frame
 *     may_be_code         a quick test of a return address
 *     step                moves to the caller by a rule, within stack_bounds.h
 *     add_checks          lists the slots that a step read, at most CHECKS_PER_FRAME
 *     add_hook_checks     lists those that caller_of_hook read, but for the return address
 *     step_follows_bp, step_keeps_bp, step_is_over_signal     what sort of step a rule makes
 *
 * `bp` is the frame pointer, whatever the processor calls it. */
#pragma once
#if defined(__x86_64__)
#include "preload/unwind/steps_x86_64.h"
#elif defined(__aarch64__)
#include "preload/unwind/steps_aarch64.h"
#endif
