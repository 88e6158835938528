/* replay.h: rebuilds the heap of a moment from an event log. */
#pragma once
#include "formats/event_log.h"

/* With the events up to and including `time_ms`. The caller frees the result. */
struct snapshot *replay_until(const char *path, int64_t time_ms, struct error *err);
