/* futexes COUNT: calls futex through libc's syscall, as C++ and Rust programs do. */
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int word = 0;
    for (long left = argc > 1 ? atol(argv[1]) : 0; left; left--)
        if (syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1))
            return 1;
    return 0;
}
