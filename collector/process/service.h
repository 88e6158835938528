/* service.h: stays out of systemd's way. */
#pragma once
#include <stdbool.h>

/* For Type=forking, systemd takes its only child in the service's control group for the main
 * process. We are an orphan, and so its child too. So this moves us to a group below, which is
 * still the service's. That needs root, or Delegate=. False if we are in a service's group and had
 * to stay. */
bool service_step_aside(void);
