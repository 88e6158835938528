#include "symbols/elf_file.h"
#include "base/files.h"
#include "tests/unit/unit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FILE_BYTES = 1 << 20 };
static struct sigaction on_bus_error;

/* How a child ends that reads a file after it was cut short. */
static int read_after_cut(bool is_elf_image) {
    int status, fd = memfd_create("cut", 0);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    assert_true(file_write_all(fd, ELFMAG, SELFMAG) && !ftruncate(fd, FILE_BYTES));
    if (!fork()) {
        struct elf_file file;
        sigaction(SIGBUS, &on_bus_error, NULL);
        elf_file_open(&file, AT_FDCWD, path);
        const volatile char *other = mmap(NULL, FILE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
        _exit(ftruncate(fd, 0) || (is_elf_image ? file.image : other)[FILE_BYTES / 2]);
    }
    wait(&status);
    close(fd);
    return status;
}

TEST(only_an_elf_image_reads_as_zeros_after_a_cut) {
    assert_int_equal(read_after_cut(true), 0);
    assert_int_equal(WTERMSIG(read_after_cut(false)), SIGBUS);
}

int main(void) {
    sigaction(SIGBUS, NULL, &on_bus_error); /* before cmocka puts its own handler there */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_an_elf_image_reads_as_zeros_after_a_cut)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
