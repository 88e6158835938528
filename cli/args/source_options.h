/* source_options.h: the arguments that say where source files are. */
#pragma once
#include "cli/command.h"
#include "report/findings/source_files.h"

bool source_files_from_arguments(struct source_files *files, const struct arguments *arguments,
                                 struct error *err);
/* The names of files are those of that process, or of whoever owns that snapshot or core. */
void source_files_follow_process(struct source_files *files, int pid);
void source_files_follow_owner(struct source_files *files, const char *path);
