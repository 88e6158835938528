/* html.h: one or two albums as a page that needs nothing else. web/model.js reads its data. */
#pragma once
#include "report/album.h"
#include "report/view.h"

/* With two albums, the first is "before". */
void html_write(struct buffer *out, const struct album *albums, size_t count, struct view view);
