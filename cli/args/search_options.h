/* search_options.h: from options to the places where debug files are looked for. */
#pragma once
#include "cli/command.h"
#include "symbols/debug_search.h"

/* The caller releases `search`, even after a failure. */
bool search_from_arguments(struct debug_search *search, struct arguments *arguments,
                           struct error *err);
/* It first warns if a server has failed. */
void search_release(struct debug_search *search);
