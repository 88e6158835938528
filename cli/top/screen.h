/* screen.h: draws `top` with ncurses. */
#pragma once
#include "cli/top/watch.h"

/* Empty when zeroed. */
struct top_screen {
    enum watch_key key;
    size_t selected, first_shown, visible_rows;
    struct buffer filter, message;
    bool is_typing;
    struct buffer opened; /* the lines of the stack that is open, if one is */
    size_t first_opened_line;
};

/* False if the terminal is not one that ncurses knows. */
bool top_screen_start(struct screen terminal);
void top_screen_end(void);
void top_screen_draw(struct top_screen *screen, const struct watch *watch);
