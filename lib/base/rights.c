#include "base/rights.h"

#include "base/files.h"
#include "base/proc.h"

#include <grp.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Not the user "nobody", as whom real services run. No distribution gives this number out. */
enum { NO_USER = 65533 };
enum { CAPABILITY_BITS = 64 };

#define CAPABILITY(name) (1ULL << CAP_##name)

static uint64_t own_capabilities(void) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2] = {0};
    syscall(SYS_capget, &header, halves);
    return (uint64_t)halves[1].permitted << 32 | halves[0].permitted;
}

static bool set_capabilities(uint64_t kept, uint64_t inherited) {
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct halves[2];
    for (int i = 0; i < 2; i++, kept >>= 32, inherited >>= 32)
        halves[i] = (struct __user_cap_data_struct){.effective = (uint32_t)kept,
                                                    .permitted = (uint32_t)kept,
                                                    .inheritable = (uint32_t)inherited};
    return !syscall(SYS_capset, &header, halves);
}

static char *after(const char *status, const char *label) {
    const char *at = strstr(status, label);
    return (char *)(at ? at + strlen(label) : "");
}

/* A line of ids ends with the one by which files are opened. */
static unsigned last_number_of_line(char *at) {
    unsigned number = NO_USER;
    while (*at == '\t')
        number = (unsigned)strtoul(at + 1, &at, 10);
    return number;
}

static void take_groups(struct rights *rights, char *at) {
    while (*at >= '0' && *at <= '9' && rights->group_count < RIGHTS_GROUP_LIMIT) {
        rights->groups[rights->group_count++] = (gid_t)strtoul(at, &at, 10);
        if (*at == ' ')
            at++;
    }
}

struct rights rights_of_process(int proc_fd) {
    struct buffer text = {0};
    file_read(proc_fd, "status", &text);
    const char *status = buffer_text(&text);
    struct rights rights = {.uid = last_number_of_line(after(status, "\nUid:")),
                            .gid = last_number_of_line(after(status, "\nGid:"))};
    take_groups(&rights, after(status, "\nGroups:\t"));
    uint64_t capabilities = strtoull(after(status, "\nCapPrm:"), NULL, 16);
    VEC_FREE(text);

    rights.is_as_ours = rights.uid == geteuid() && !(own_capabilities() & ~capabilities) &&
                        !proc_differs_in(proc_fd, "ns/user");
    if (!rights.uid && !rights.is_as_ours && proc_has_other_files(proc_fd))
        return (struct rights){.uid = NO_USER, .gid = NO_USER, .is_root_inside = true};
    return rights;
}

struct rights rights_of_user(uid_t uid, gid_t gid) {
    if (!uid || uid == geteuid())
        return (struct rights){.uid = geteuid(), .gid = getegid(), .is_as_ours = true};
    return (struct rights){.uid = uid, .gid = gid};
}

/* Any process may become the user that it has saved. Without a capability, it may become no other.
 */
static bool become_saved_user(void) {
    uid_t real, effective, uid;
    gid_t real_group, effective_group, gid;
    if (getresuid(&real, &effective, &uid) || getresgid(&real_group, &effective_group, &gid))
        return false;
    if (setresgid(gid, gid, gid))
        return false;
    return !setresuid(uid, uid, uid);
}

/* Makes that user our saved one, for become_saved_user. Where we may not, nothing changes. */
static void save_user(const struct rights *rights) {
    if (rights->uid == geteuid())
        return;
    (void)!setgroups(rights->group_count, rights->groups);
    (void)!setresgid((gid_t)-1, (gid_t)-1, rights->gid);
    (void)!setresuid((uid_t)-1, (uid_t)-1, rights->uid);
}

static void bound_capabilities(uint64_t kept) {
    for (int number = 0; number < CAPABILITY_BITS; number++)
        if (!(kept >> number & 1))
            prctl(PR_CAPBSET_DROP, number);
}

bool rights_confine(const struct rights *rights) {
    bound_capabilities(0);
    save_user(rights);
    if (!become_saved_user() || !set_capabilities(0, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return false;
    if (rights->is_as_ours)
        return true;
    /* That user's own processes must not be able to look into ours. */
    return !prctl(PR_SET_DUMPABLE, 0);
}

static bool is_writable_by_mode(const char *folder) {
    struct stat status;
    if (stat(folder, &status))
        return false;
    return status.st_mode & (status.st_uid == geteuid() ? S_IWUSR : S_IWOTH);
}

bool rights_keep_for_tracing(const struct rights *theirs, const char *folder) {
    /* CHECKPOINT_RESTORE opens the libraries that it has mapped, once they have been deleted. */
    uint64_t kept =
        CAPABILITY(SYS_PTRACE) | CAPABILITY(DAC_READ_SEARCH) | CAPABILITY(CHECKPOINT_RESTORE);
    if (!is_writable_by_mode(folder))
        kept |= CAPABILITY(DAC_OVERRIDE);
    kept &= own_capabilities();
    bound_capabilities(kept);
    save_user(theirs);
    return set_capabilities(kept, 0) && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

/* An exec forgets the saved user. So we become that user now, and hand the capabilities on. */
bool rights_prepare_exec(void) {
    uid_t real, effective, saved;
    if (getresuid(&real, &effective, &saved) || saved == effective)
        return true;
    uint64_t kept = own_capabilities();
    if (prctl(PR_SET_KEEPCAPS, 1) || !become_saved_user() || !set_capabilities(kept, kept))
        return false;
    for (int number = 0; number < CAPABILITY_BITS; number++)
        if (kept >> number & 1 && prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, number, 0, 0))
            return false;
    return true;
}
