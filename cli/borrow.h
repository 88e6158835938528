/* borrow.h: makes one thread of a running process call functions, then puts it back as it was.
 *
 * The calls return into a signal frame that holds the thread's whole state. So if we are killed, or
 * give up waiting, the thread finishes its call and restores itself. */
#pragma once
#include "cli/target.h"

#ifdef __x86_64__
#define BORROW_EXISTS 1

struct loan;

/* Waits for some thread to be at a safe point, and sets aside `room` bytes of its stack. It may
 * open `target` again. */
struct loan *borrow_thread(struct target *target, size_t room, struct error *err);
uint64_t loan_room(const struct loan *loan);
bool loan_write(const struct loan *loan, const void *data, size_t size);
bool loan_read(const struct loan *loan, void *data, size_t size);
bool loan_call(struct loan *loan, uint64_t function, uint64_t first, uint64_t second,
               struct error *err);
void loan_end(struct loan *loan);
#endif
