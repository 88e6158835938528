/* areas.h: finds mallocng's memory in a process that may be running. */
#pragma once
#include "remote/layout.h"

/* Whether the area starts with a page of records. All such runs of pages start an area, since a
 * guard page comes before them. */
bool musl_area_has_records(const struct remote *remote, const struct area *area);
/* Marks the pages of records, and the mappings of groups. */
void musl_mark_areas(const struct remote *remote, struct layout *layout);
