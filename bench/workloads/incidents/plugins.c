/* reload_plugin loads a new copy of plugin.so each time, and closes none. It takes two snapshots.
 */
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

__attribute__((noinline)) static void reload_plugin(int number) {
    char name[32];
    snprintf(name, sizeof name, "./plugin%d.so", number);
    if (!dlopen(name, RTLD_NOW))
        _exit(1);
}

int main(void) {
    for (int i = 0; i < 20; i++) {
        reload_plugin(i);
        if (i % 10 == 9) {
            raise(SIGUSR1);
            sleep(1);
        }
    }
}
