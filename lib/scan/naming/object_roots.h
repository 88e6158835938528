/* object_roots.h: the roots of a graph that has an interpreter's objects. */
#pragma once
#include "scan/naming/root_names.h"

/* Once the graph has its edges, and while it has its addresses: adds the interpreter's own roots,
 * and takes out the false ones. Gives their names, in place of `native`. */
struct named_root *object_roots_settle(const struct namer *namer, struct named_root *native);
