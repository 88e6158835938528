#include "client/runtimes/flags.h"

#include "base/text.h"
#include "protocol/settings.h"
#include "symbols/perf_map.h"

#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

enum { GROUP_LIMIT = 3, FLAGS_PER_GROUP = 3 };

/* Flags that go together. */
struct flag_group {
    const char *mention; /* if the user's flags have this, they have decided */
    const char *flags[FLAGS_PER_GROUP + 1];
    bool fits_any_version; /* and so may go in the variable, where nothing can be tried first */
    bool causes_map;
};

static const struct runtime {
    const char *title;
    const char *names[4];     /* globs of its program's */
    const char *variables[3]; /* with the user's flags; ours go in the first */
    const char *trial[3];     /* arguments with which it starts and ends at once */
    struct flag_group groups[GROUP_LIMIT];
} runtimes[] = {
    {.title = "Node",
     .names = {"node", "nodejs"},
     .variables = {"NODE_OPTIONS"},
     .trial = {"-e", "0"},
     .groups =
         {{"perf?basic?prof", {"--perf-basic-prof"}, .fits_any_version = true, .causes_map = true},
          {"interpreted?frames?native?stack",
           {"--interpreted-frames-native-stack"},
           .fits_any_version = true},
          /* "+" is a temporary file that has no name. */
          {"logfile", {"--no-logfile-per-isolate", "--logfile=+"}}}},
    {.title = "Java",
     .names = {"java"},
     .variables = {"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS"},
     .trial = {"-version"},
     .groups = {{"PreserveFramePointer", {"-XX:+PreserveFramePointer"}, .fits_any_version = true},
                {"DumpPerfMapAtExit",
                 {"-XX:+UnlockDiagnosticVMOptions", "-XX:+DumpPerfMapAtExit"},
                 .causes_map = true}}},
};

static bool is_mentioned(struct arena *home, const struct runtime *runtime, const char *mention,
                         const struct word_list *command) {
    const char *in_flag[] = {arena_printf(home, "-*%s*", mention), NULL};
    const char *in_variable[] = {arena_printf(home, "*-*%s*", mention), NULL};
    VEC_EACH (word, *command)
        if (text_matches_any(*word, in_flag))
            return true;
    for (const char *const *name = runtime->variables; *name; name++)
        if (text_matches_any(text_or(getenv(*name), ""), in_variable))
            return true;
    return false;
}

/* The trial has no environment, so that nothing of the user's is loaded or written. */
static bool accepts(const struct runtime *runtime, const char *path,
                    const struct flag_group *group) {
    if (group->fits_any_version)
        return true;
    const char *words[1 + FLAGS_PER_GROUP + COUNT_OF(runtime->trial)] = {path};
    size_t count = 1;
    for (const char *const *flag = group->flags; *flag; flag++)
        words[count++] = *flag;
    for (const char *const *word = runtime->trial; *word; word++)
        words[count++] = *word;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    int pid, status = -1;
    if (!posix_spawn(&pid, path, &actions, NULL, (char **)words, (char *[]){NULL})) {
        waitpid(pid, &status, 0);
        if (group->causes_map)
            unlink(perf_map_path(pid).text);
    }
    posix_spawn_file_actions_destroy(&actions);
    return !status;
}

struct additions {
    struct arena *home;
    const char *text;
    bool causes_map, has_users_map;
};

static void note_added(struct additions *added, const char *word) {
    added->text = arena_printf(added->home, "%s %s", added->text, word);
}

static void add_to_command(struct additions *added, const struct runtime *runtime, const char *path,
                           struct word_list *command) {
    struct word_list ours = {0};
    VEC_PUSH(ours, command->items[0]);
    for (const struct flag_group *group = runtime->groups; group < runtime->groups + GROUP_LIMIT;
         group++) {
        if (!group->mention)
            continue;
        if (is_mentioned(added->home, runtime, group->mention, command)) {
            added->has_users_map |= group->causes_map;
            continue;
        }
        if (added->has_users_map && !group->fits_any_version)
            continue; /* so the logs are theirs too */
        if (!accepts(runtime, path, group))
            continue;
        added->causes_map |= group->causes_map;
        for (const char *const *flag = group->flags; *flag; flag++) {
            VEC_PUSH(ours, *flag);
            note_added(added, *flag);
        }
    }
    for (size_t i = 1; i < command->count; i++)
        VEC_PUSH(ours, command->items[i]);
    VEC_FREE(*command);
    *command = ours;
}

static void add_to_variable(struct additions *added, const struct runtime *runtime,
                            const struct word_list *command) {
    const char *ours = "";
    for (const struct flag_group *group = runtime->groups; group < runtime->groups + GROUP_LIMIT;
         group++) {
        if (!group->fits_any_version)
            continue;
        if (is_mentioned(added->home, runtime, group->mention, command)) {
            added->has_users_map |= group->causes_map;
            continue;
        }
        added->causes_map |= group->causes_map;
        ours = arena_printf(added->home, "%s%s ", ours, group->flags[0]);
    }
    if (!*ours)
        return;
    const char *name = runtime->variables[0];
    setenv(name, arena_printf(added->home, "%s%s", ours, text_or(getenv(name), "")), true);
    note_added(added, arena_printf(added->home, "%s=\"%.*s\"", name, (int)strlen(ours) - 1, ours));
}

/* Its own launcher, or a program's that has a runtimeconfig.json beside it. */
static bool is_dotnet(struct arena *home, const char *real_path) {
    return text_same(text_basename(real_path), "dotnet") ||
           !access(arena_printf(home, "%s.runtimeconfig.json", real_path), F_OK);
}

/* Before .NET 8 the value 3 means nothing, and a note then says what does. */
static void add_for_dotnet(struct additions *added) {
    if (getenv("DOTNET_PerfMapEnabled") || getenv("COMPlus_PerfMapEnabled")) {
        added->has_users_map = true;
        return;
    }
    setenv("DOTNET_PerfMapEnabled", "3", true);
    note_added(added, "DOTNET_PerfMapEnabled=3");
    added->causes_map = true;
}

struct runtime_flags runtime_flags_add(struct arena *home, const char *path,
                                       struct word_list *command, bool is_forced) {
    struct additions added = {.home = home, .text = ""};
    const char *title = NULL;
    char real[PATH_MAX];
    if (!realpath(path, real))
        return (struct runtime_flags){0};
    for (size_t i = 0; i < COUNT_OF(runtimes) && !title; i++) {
        if (text_matches_any(text_basename(real), runtimes[i].names)) {
            title = runtimes[i].title;
            add_to_command(&added, &runtimes[i], path, command);
        }
    }
    if (!title && is_dotnet(home, real)) {
        title = ".NET";
        add_for_dotnet(&added);
    }
    if (!title && is_forced) {
        title = "Node, Java and .NET";
        for (size_t i = 0; i < COUNT_OF(runtimes); i++)
            add_to_variable(&added, &runtimes[i], command);
        add_for_dotnet(&added);
    }
    if (added.causes_map && !added.has_users_map)
        setenv(RUNTIME_FILES_VARIABLE, "1", true);
    if (!*added.text)
        return (struct runtime_flags){0};
    return (struct runtime_flags){title, added.text + 1};
}
