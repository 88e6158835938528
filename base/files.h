/* files.h: whole-file reads, and writes that never leave half a file. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include <sys/stat.h>

/* These two leave the cause in errno. `file_read` appends. */
bool file_write_all(int fd, const void *data, size_t size);
bool file_read(int dir_fd, const char *path, struct buffer *out);

/* Writes a temporary file in the folder and renames it to `name`. Follows no link. */
bool file_replace(int dir_fd, const char *name, const struct buffer *contents, struct error *err);

/* The same by path; but what is not a regular file, such as a pipe or a link, is written into. */
bool file_write_path(const char *path, const struct buffer *contents, struct error *err);

/* Unless something has that name. */
void file_make_empty(int dir_fd, const char *name);

int64_t file_modified_ns(const struct stat *status);
bool file_is_folder(const char *path);
/* Like mkdir -p. */
bool file_make_folders(const char *path, struct error *err);

/* Closes that descriptor and all higher ones. */
void file_close_from(int first);
