/* debuginfod.h for a static program, which cannot load the library. It runs elfutils' own client.
 */
#include "symbols/debuginfod.h"

#include "base/alloc.h"
#include "base/text.h"

#include <stdio.h>
#include <string.h>

struct debuginfod {
    char failure[200];
};

struct debuginfod *debuginfod_open(struct error *err) {
    const char *urls = getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls)
        error_format(err, DEBUGINFOD_NO_SERVER);
    else if (system("command -v debuginfod-find >/dev/null")) /* NOLINT(cert-env33-c): fixed text */
        error_format(err, "debuginfod-find is not on PATH; install elfutils' debuginfod client");
    else
        return must_calloc(1, sizeof(struct debuginfod));
    return NULL;
}

void debuginfod_close(struct debuginfod *servers) {
    free(servers);
}

char *debuginfod_fetch(struct debuginfod *servers, const char *build_id) {
    char command[256], *line = NULL;
    /* It becomes part of a command, and comes from a file. */
    if (build_id[strspn(build_id, "0123456789abcdef")])
        return NULL;
    snprintf(command, sizeof command, "LC_ALL=C debuginfod-find debuginfo %.200s 2>&1", build_id);
    FILE *client = popen(command, "re"); /* NOLINT(cert-env33-c): see above */
    char *last = NULL;
    for (size_t size = 0; client && getline(&line, &size, client) > 0;) {
        free(last);
        last = must_strdup(strsep(&(char *){line}, "\n"));
    }
    free(line);
    if (client && !pclose(client))
        return last;
    if (!last || !strstr(last, "No such file"))
        snprintf(servers->failure, sizeof servers->failure, "%s",
                 text_or(last, "debuginfod-find failed"));
    free(last);
    return NULL;
}

const char *debuginfod_failure(const struct debuginfod *servers) {
    return servers && *servers->failure ? servers->failure : NULL;
}
