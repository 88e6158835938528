/* pages.h: makes a page in a child process, as that takes reading all the saved snapshots, and no
 * scrape may wait for it. */
#pragma once
#include "cli/serve/answers.h"

#include <event2/event.h>

/* Zeroed but for its first four members. */
struct page_maker {
    struct event_base *base;
    struct answers *answers;
    void (*on_made)(void *context); /* the page is now among the kept answers */
    void *context;
    int child; /* 0 if none is at work */
    struct event *on_output;
    struct buffer output;
    struct answer answer;
    int64_t start_ms;
};

/* Only while no child is at work. */
void page_maker_start(struct page_maker *maker, int pid);
void page_maker_release(struct page_maker *maker);
