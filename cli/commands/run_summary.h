/* run_summary.h: finds the files that a `mtracer run` left, sums them up, and applies its gate. */
#pragma once
#include "base/proc.h"
#include "cli/command.h"
#include "protocol/settings.h"

#include <time.h>

struct run {
    struct arguments *arguments;
    const struct settings *settings;
    struct view *view;
    int pid;
    struct timespec started;
    struct tid_list still_running; /* descendants that gave a snapshot in place of their exit's */
};

/* Returns the exit status for a program that succeeded. */
int run_summarise(const struct run *run);
