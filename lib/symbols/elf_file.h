/* elf_file.h: an ELF file in memory, which outlives its name on disk and holds no descriptor. */
#pragma once
#include "base/maps.h"

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

enum { BUILD_ID_TEXT_BYTES = 2 * 64 + 1 };

struct elf_file {
    char *image; /* NULL if there is no file */
    size_t size;
    uint64_t inode;
    int64_t modified_ns;
    char *path; /* as it was opened, relative to some folder or not; may be NULL */
    uint32_t owner;
};

/* A descriptor of a regular file, or -1. It never blocks. A confined process asks its parent for a
 * file that it may not open itself. */
int elf_file_descriptor(int dir_fd, const char *path);
/* Opens only files that start as ELF does. */
bool elf_file_open(struct elf_file *file, int dir_fd, const char *path);
/* As elf_file_open, from a descriptor, which it closes, or -1. `path` may be NULL. */
bool elf_file_adopt(struct elf_file *file, int fd, const char *path);
/* The file behind a mapping of the process whose folder in /proc is `proc_fd`, even if it has been
 * deleted. It is known by `build_id`, or by its inode if that is empty. It gets no path. */
bool elf_file_open_mapped(struct elf_file *file, int proc_fd, const struct mapping *mapping,
                          const char *build_id);
bool elf_file_is_mapped(const struct elf_file *file, const struct mapping *mapping,
                        const char *build_id);
void elf_file_close(struct elf_file *file);
/* The file that is packed in the section .gnu_debugdata, which has the symbols that were stripped.
 */
bool elf_file_unpack_debugdata(struct elf_file *file, Elf *elf);
/* Makes a small file's image a private copy, which rewriting the file in place cannot change. */
void elf_file_pin(struct elf_file *file);
/* In hex; empty if it has none. */
void elf_file_build_id(const struct elf_file *file, char text[BUILD_ID_TEXT_BYTES]);
bool elf_file_has_build_id(const struct elf_file *file, const char *build_id);
void build_id_to_text(const uint8_t *bytes, size_t count, char text[BUILD_ID_TEXT_BYTES]);

/* NULL on failure. The caller ends it before closing the file. */
Elf *elf_file_parse(const struct elf_file *file);
Elf_Scn *elf_section_named(Elf *elf, const char *name);

/* If a mapped file is cut short, it reads as zeros from there on, where it would raise SIGBUS.
 * elf_file_open does this for its own; these are for the files that libdw maps. */
void elf_image_guard(const void *start, size_t size);
void elf_image_unguard(const void *start);
