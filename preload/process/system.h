/* system.h: the hook of `system`. */
#pragma once

void system_resolve(void);
