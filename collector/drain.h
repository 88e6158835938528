/* drain.h: merges the process's rings into one order. See protocol/order.h for why it is right. */
#pragma once
#include "collector/feed.h"

/* Applies every event that finished before the call, and takes the snapshots that signals asked
 * for at their places among them. Returns the most words that any one ring held.
 * It may return in a forked collector, which follows a child from then on. */
uint64_t drain_round(void);
/* The same, but it stops after a fork: following one takes as long as many events. */
uint64_t drain_step(void);
/* Whether the last of these stopped so. */
bool drain_is_behind(void);
/* A round for a process that is stopped or gone. */
void drain_rest(void);
const struct feed_list *drain_feeds(void);
/* Whether any ring has records that no round has seen. */
bool drain_has_more(void);
/* Once the process is gone, gives its rings and its block back to the pool. */
void drain_recycle(void);
