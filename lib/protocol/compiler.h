/* compiler.h: hints for the hot paths on both sides of a ring. */
#pragma once

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define COLD __attribute__((cold))
#define NOINLINE __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))
/* On a declaration: lets other files reach the variable in one instruction. */
#define HIDDEN __attribute__((visibility("hidden")))
