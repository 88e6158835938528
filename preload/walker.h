/* walker.h: the fast unwinder, for the processors that have one. */
#pragma once
#include "preload/shim.h"
#include "preload/unwind.h"

/* What the stack of a hook leads out to first. */
enum origin { ORIGIN_HIDER, ORIGIN_HANDLER, ORIGIN_THREAD, ORIGIN_UNKNOWN };

#ifdef __x86_64__
#define WALKER_EXISTS 1

void walker_start(void);
size_t walker_bytes(void);
struct walker *walker_init(void *memory);
void walker_forget(struct walker *walker);
void walker_forget_rules(void);
uint32_t walker_stack(struct recorder *recorder, const uintptr_t *hook_frame);
/* Whether the stack just taken is `pcs`, innermost first, as far as the walker got. */
bool walker_agrees(const struct walker *walker, void *const *pcs, size_t count);
/* Needs no recorder. `frame` is the caller's own. */
enum origin walker_find_origin(const uintptr_t *frame, struct hider hider);
#endif
