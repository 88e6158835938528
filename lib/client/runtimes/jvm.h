/* jvm.h: has a JVM write its perf map, which it does only when it is asked. */
#pragma once
#include <stdbool.h>

/* For a traced process. It does nothing unless that is a JVM which can safely be asked. Returns
 * whether it made a file that was not there, which the caller removes after the snapshot. */
bool jvm_write_map(int pid);
void jvm_remove_map(int pid);
