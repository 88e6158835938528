/* metrics.h: each process's totals, in Prometheus's text format. */
#pragma once
#include "cli/serve/present.h"

/* A pid of 0 stands for all. */
void metrics_write(struct buffer *out, const struct present *present, int pid);
