/* coroutines.h: libraries whose coroutines share the thread's own stack.
 *
 * Such a coroutine starts in the middle of its creator's stack, and the library copies its frames
 * out and back in at each switch. So the unwind tables lead on into the creator's frames, which
 * others have overwritten since. Every stack therefore ends at the library's innermost frame. */
#pragma once
#include <stdbool.h>

/* Whether that is the code of such a library. */
bool coroutines_share_stack(const void *code);
