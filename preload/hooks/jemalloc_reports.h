/* jemalloc_reports.h: has a jemalloc report its own calls, through its experimental hooks. They
 * make every call take the slow path, so they see even the copies that were inlined, which no patch
 * could. */
#pragma once

typedef int mallctl_function(const char *name, void *old, unsigned long *old_size, void *new,
                             unsigned long new_size);

/* Returns what ends them; NULL unless it is a version whose reports we know. */
void *jemalloc_reports_start(mallctl_function *mallctl);
void jemalloc_reports_stop(mallctl_function *mallctl, void *handle);
