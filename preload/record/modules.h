/* modules.h: tells the collector of each module before any address in it, and notices unloads. */
#pragma once
#include "preload/hooks/real.h"
#include "preload/record/recorder.h"

/* The module's range; empty if `address` is in none. Waits until the collector has opened a new
 * one, so that neither an unload nor a crash can come first. */
struct code_range modules_announce(struct recorder *recorder, uintptr_t address);
/* Announces it again, if need be, and returns the collector's answer for that role. */
int64_t modules_ask_for_plan(struct recorder *recorder, const void *address, enum module_role role);
/* The module that holds `address` has just been loaded. */
void modules_note_load(const void *address);
/* The loader is freeing `block`. If that is a known module's link_map, another module may get its
 * addresses next, so all that was learned about addresses is dropped. */
COLD void modules_note_loader_free(void *block);
void modules_forget_all(void);
