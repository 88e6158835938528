/* files.h: whole-file reads, and writes that never leave half a file. */
#pragma once
#include "base/buffer.h"
#include "base/error.h"
#include <sys/stat.h>

/* Leaves the cause of a failure in errno. */
bool file_write_all(int fd, const void *data, size_t size);
/* Appends to `out`. Leaves the cause of a failure in errno. */
bool file_read(int dir_fd, const char *path, struct buffer *out);

/* Opens a path as if `root_fd` were the root. It follows no link, and no "..". */
int file_open_beneath(int root_fd, const char *path, int flags);

/* One send or receive on a unix socket, with a descriptor or -1. */
ssize_t file_send(int socket, const void *data, size_t size, int passed_fd);
ssize_t file_receive(int socket, void *data, size_t size, int flags, int *passed_fd);

enum { FILE_PRIVATE = 0600, FILE_AS_BEFORE = 0 /* keeps the old file's mode and owner */ };
/* A new file for writing, with that mode whatever the umask. -1 with errno set. */
int file_create(int dir_fd, const char *name, int flags, mode_t mode);
/* Gives a folder the mode that goes with files of that mode. */
bool file_set_folder_mode(int dir_fd, mode_t mode);
/* Writes a temporary file in the folder and renames it to `name`. Follows no link. */
bool file_replace(int dir_fd, const char *name, const struct buffer *contents, mode_t mode,
                  struct error *err);
/* As file_replace, by path; but what is not a regular file, such as a pipe or a link, is written
 * into. */
bool file_write_path(const char *path, const struct buffer *contents, mode_t mode,
                     struct error *err);

/* Creates an empty file, unless something has that name already. */
void file_make_empty(int dir_fd, const char *name);

int64_t file_modified_ns(const struct stat *status);
bool file_is_folder(const char *path);
/* Like mkdir -p. */
bool file_make_folders(const char *path, struct error *err);

/* Like rm -r, down to that many levels of folders. It follows no link, whoever changes them. */
void file_remove_tree(int dir_fd, const char *name, unsigned levels);

/* Closes that descriptor and all higher ones. */
void file_close_from(int first);
