/* fork.h: follows forks. The collector forks too, at the point in the events where the child
 * parted, so that the child's figures start from its parent's. */
#pragma once

void fork_resolve(void);
void fork_start(void);
/* In a child that our handler has not set up. If none will, it starts without its parent's blocks.
 */
void fork_noticed_late(void);
