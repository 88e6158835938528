/* The memory that is left, from copies of the kernel's files. */
#include "remote/headroom.h"
#include "base/arena.h"
#include "base/files.h"
#include "tests/unit/unit.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

/* Pairs of a path and its text, then NULL. */
static struct headroom headroom_with(const char *const *files) {
    char root[] = "/tmp/headroom.XXXXXX";
    assert_non_null(mkdtemp(root));
    struct arena arena = {0};
    struct error err;
    for (; *files; files += 2) {
        char *path = arena_printf(&arena, "%s/%s", root, *files);
        assert_true(file_make_folders(
            arena_strndup(&arena, path, (size_t)(strrchr(path, '/') - path)), &err));
        assert_true(file_write_path(path, &(struct buffer){(char *)files[1], strlen(files[1])},
                                    FILE_PRIVATE, &err));
    }
    struct headroom room = headroom_read(root);
    nftw(root, remove_one, 8, FTW_DEPTH);
    arena_release(&arena);
    return room;
}

#define MACHINE "proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    4000 kB\n"

TEST(with_no_limit_it_is_what_the_machine_has_available) {
    struct headroom room = headroom_with((const char *[]){
        MACHINE, "proc/self/cgroup", "0::/a\n", "sys/fs/cgroup/a/memory.max", "max\n", NULL});
    assert_int_equal(room.bytes, 4000 * 1024);
    assert_false(room.limit_bytes);
}

TEST(the_tightest_ancestor_counts_and_the_page_cache_is_free) {
    struct headroom room = headroom_with((const char *[]){
        MACHINE, "proc/self/cgroup", "0::/a/b\n", "sys/fs/cgroup/a/b/memory.max", "900000\n",
        "sys/fs/cgroup/a/memory.high", "500000\n", "sys/fs/cgroup/a/memory.current", "450000\n",
        "sys/fs/cgroup/a/memory.stat", "anon 1\ninactive_file 20000\nactive_file 3000\n", NULL});
    assert_int_equal(room.bytes, 500000 - 450000 + 20000 + 3000);
    assert_true(room.limit_bytes);
}

TEST(a_container_under_version_1_finds_its_limit_at_the_top_of_the_mount) {
    struct headroom room = headroom_with(
        (const char *[]){MACHINE, "proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/1f\n",
                         "sys/fs/cgroup/memory/memory.limit_in_bytes", "700\n",
                         "sys/fs/cgroup/memory/memory.usage_in_bytes", "600\n", NULL});
    assert_int_equal(room.bytes, 100);
}

static void assert_bill(struct cgroup_bill bill) {
    assert_int_equal(bill.used_bytes, 1000);
    assert_int_equal(bill.anon_bytes, 400);
    assert_int_equal(bill.file_bytes, 200);
    assert_int_equal(bill.shmem_bytes, 100);
    assert_int_equal(bill.kernel_bytes, 300);
}

TEST(the_bill_is_read_by_key_and_the_page_cache_leaves_out_shared_memory) {
    const char *stat_of_v2 = "anon_thp 7\nanon 400\nfile_mapped 9\nfile 300\nkernel_stack "
                             "5\nkernel 280\nsock 20\nshmem 100\n";
    const char *stat_of_v1 =
        "cache 1\nrss 2\ntotal_cache 300\ntotal_rss_huge 3\ntotal_rss 400\ntotal_shmem 100\n";
    assert_bill(headroom_with((const char *[]){MACHINE, "proc/self/cgroup", "0::/a\n",
                                               "sys/fs/cgroup/a/memory.max", "5000\n",
                                               "sys/fs/cgroup/a/memory.current", "1000\n",
                                               "sys/fs/cgroup/a/memory.stat", stat_of_v2, NULL})
                    .bill);
    assert_bill(
        headroom_with((const char *[]){MACHINE, "proc/self/cgroup", "4:memory:/\n",
                                       "sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n",
                                       "sys/fs/cgroup/memory/memory.usage_in_bytes", "1000\n",
                                       "sys/fs/cgroup/memory/memory.kmem.usage_in_bytes", "300\n",
                                       "sys/fs/cgroup/memory/memory.stat", stat_of_v1, NULL})
            .bill);
}

RUN_TESTS(cmocka_unit_test(the_bill_is_read_by_key_and_the_page_cache_leaves_out_shared_memory),
          cmocka_unit_test(with_no_limit_it_is_what_the_machine_has_available),
          cmocka_unit_test(the_tightest_ancestor_counts_and_the_page_cache_is_free),
          cmocka_unit_test(a_container_under_version_1_finds_its_limit_at_the_top_of_the_mount))
