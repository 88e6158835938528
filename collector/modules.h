/* modules.h: the process's executable files, held from when they are first seen, so that a deleted
 * or rebuilt one still has names. Paths come from the kernel, never from a ring. */
#pragma once
#include "protocol/records.h"
#include "snapshot/snapshot.h"
#include "symbols/elf_file.h"

/* Never changes once added, so the writer may read it. */
struct known_module {
    struct module module;
    struct elf_file file;
};

struct loaded_module {
    uint64_t start, end, bias;
    uint32_t module, role;
};

/* Replaces whatever was loaded in that range. */
void modules_load(const struct module_record *record);
/* Holds the files that are mapped now, in case they are gone by the time they allocate. */
void modules_hold_all(void);
const struct loaded_module *modules_find(uint64_t address);
/* Numbers count from 1. */
const struct known_module *modules_at(uint32_t module);
