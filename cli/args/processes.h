/* processes.h: the arguments that name a process, or say how to trace one. */
#pragma once
#include "cli/command.h"
#include "client/collectors.h"
#include "protocol/settings.h"

/* False unless such a process exists. */
bool pid_from_operand(const char *text, int *pid, struct error *err);
/* False unless such a process exists and is traced. */
bool traced_from_operand(const char *text, struct traced *traced, struct error *err);
/* Puts the flags that are settings into our own environment, and checks all that are there. */
bool settings_from_arguments(const struct arguments *arguments, struct settings *settings,
                             struct error *err);
