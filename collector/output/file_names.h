/* file_names.h: the names of the files in a process's directory. */
#pragma once
#include <stdbool.h>
#include <stdint.h>

/* Under MTRACE_DISK, empty files mark the directory and each requested snapshot. The first mark is
 * followed by the directory's name, so that it does not hold for a copy. The second follows a dot
 * and a number. */
#define BOUNDED_MARK ".bounded."
#define REQUESTED_SUFFIX ".requested"

enum { SNAPSHOT_NAME_BYTES = 16 };
void file_names_of_number(uint32_t number, char name[SNAPSHOT_NAME_BYTES]);
bool file_names_is_ours(const char *name);

void file_names_mark_bounded(int dir_fd, const char *directory_name);
bool file_names_is_bounded(int dir_fd, const char *directory_name);
void file_names_mark_requested(int dir_fd, uint32_t number);
void file_names_remove_massif(int dir_fd, uint32_t number);
void file_names_remove_snapshot(int dir_fd, uint32_t number);
