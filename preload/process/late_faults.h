/* late_faults.h: an exit waits for its files, and other threads run on meanwhile, among things that
 * the program has already destroyed. Untraced they would have ended by then, so their crash must
 * not become the program's. Between these two calls, a thread that crashes is held instead. */
#pragma once

void late_faults_hold(void);
void late_faults_let_go(void);
