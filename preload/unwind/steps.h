/* steps.h: all that walker.c needs from a processor. It is inline, as it is the hot path.
 *
 *     struct registers            a frame's pc, sp and bp, which is its frame pointer
 *     rule_t, rule_find, rule_read, and RULE_END, RULE_UNKNOWN, RULE_WILD and RULE_COROUTINE
 *     caller_of_hook              the registers of the first frame
 *     may_be_code                 a quick test of a return address
 *     step                        moves to the caller by a rule, within stack_bounds.h
 *     add_checks                  lists the slots that a step read, at most CHECKS_PER_FRAME
 *     step_follows_bp, step_keeps_bp, step_is_over_signal     what sort of step a rule makes
 *     guess_rule                  for code that has no unwind table */
#pragma once
#if defined(__x86_64__)
#include "preload/unwind/steps_x86_64.h"
#endif
