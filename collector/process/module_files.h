/* module_files.h: the process's executable files, held from when they are first seen, so that a
 * deleted or rebuilt one still has names. Paths come from the kernel, never from a ring. */
#pragma once
#include "base/rights.h"
#include "protocol/records.h"
#include "remote/remote.h"
#include "snapshot/snapshot.h"
#include "symbols/elf_file.h"

/* Never changes once added, so the writer thread may read it. */
struct module_file {
    struct module module;
    struct elf_file file;
    /* If a user with fewer rights than ours may have made it: those with which to parse it. */
    const struct rights *confined_to;
};

struct module_files;

/* If we are outside its container, no file of its is trusted. */
struct module_files *module_files_new(bool is_outside);
void module_files_free(struct module_files *files);
/* The number, from 1, of the file that the process has loaded as that record says. */
uint32_t module_files_identify(struct module_files *files, const struct remote *remote,
                               const struct module_record *record);
/* Holds the files that are mapped now, in case they are gone by the time that they allocate. */
void module_files_hold_all(struct module_files *files, const struct remote *remote);
const struct module_file *module_files_at(const struct module_files *files, uint32_t number);
