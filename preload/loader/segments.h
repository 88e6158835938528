/* segments.h: the program headers of loaded modules, read in place and with no lock. */
#pragma once
#include "preload/libc/libc.h"

/* Gives a module's bias and headers as dl_iterate_phdr would. False if they are not in memory. */
bool segments_of(const struct loaded_object *module, struct dl_phdr_info *headers);
/* The segment of that type that holds `address`, or the first if `address` is NULL; else NULL. */
const ElfW(Phdr) *
    segment_at(const struct dl_phdr_info *module, uint32_t type, const void *address);
/* What the loader gave that page, as for mprotect. PROT_NONE if it is not the module's. */
int segment_protection_at(const struct dl_phdr_info *module, const void *address);
