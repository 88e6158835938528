#include "report/findings/source_files.h"

#include "base/files.h"
#include "base/proc.h"
#include "base/text.h"
#include "snapshot/holders.h"
#include "snapshot/languages.h"

#include <fcntl.h>
#include <unistd.h>

enum { FILE_LIMIT_BYTES = 8 << 20, LINE_LIMIT_BYTES = 240, TAB_COLUMNS = 4 };

static bool looks_like_source(const char *name) {
    static const char *const globs[] = {
        "*.[chCmdsSfF]", "*.cc",     "*.cpp", "*.cxx",  "*.c++",   "*.hh", "*.hpp",
        "*.hxx",         "*.inc",    "*.inl", "*.ipp",  "*.tcc",   "*.cu", "*.mm",
        "*.[fF]90",      "*.rs",     "*.go",  "*.zig",  "*.swift", "*.py", "*.pyx",
        "*.js",          "*.[cm]js", "*.ts",  "*.java", "*.cs",    NULL};
    return text_matches_any(name, globs);
}

/* Under that folder, the longest tail of the name that is there. */
static int open_moved(const char *folder, const char *name) {
    int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int fd = -1;
    for (const char *tail = name; folder_fd >= 0 && tail && fd < 0; tail = strchr(tail, '/')) {
        tail += strspn(tail, "/");
        if (!strstr(tail, "../"))
            fd = openat(folder_fd, tail, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    }
    if (folder_fd >= 0)
        close(folder_fd);
    return fd;
}

/* A link of another user's, or in a container, could lead to a file of ours. */
static int open_in_place(const struct source_files *files, const char *name) {
    enum { FLAGS = O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC };
    if (!files->pid && !files->is_foreign)
        return open(name, FLAGS);
    int root_fd = files->pid ? proc_open(files->pid, *name == '/' ? "root" : "cwd", O_PATH)
                             : open("/", O_PATH | O_CLOEXEC);
    int fd = file_open_beneath(root_fd, name, FLAGS);
    if (root_fd >= 0)
        close(root_fd);
    struct stat status;
    if (fd >= 0 && files->is_foreign && !fstat(fd, &status) && status.st_uid != files->owner &&
        !(status.st_mode & S_IROTH)) {
        close(fd);
        return -1;
    }
    return fd;
}

static const char *tidy_line(struct arena *home, const char *line, size_t length) {
    char tidy[LINE_LIMIT_BYTES + TAB_COLUMNS];
    size_t used = 0;
    for (size_t i = 0; i < length && used < LINE_LIMIT_BYTES; i++) {
        if (line[i] == '\t')
            do
                tidy[used++] = ' ';
            while (used % TAB_COLUMNS);
        else if (line[i] != '\r' && line[i] != '\n')
            tidy[used++] = line[i];
    }
    return arena_strndup(home, tidy, used);
}

static void read_lines(struct arena *home, struct source_file *file, int fd) {
    struct stat status;
    FILE *stream = NULL;
    if (!fstat(fd, &status) && S_ISREG(status.st_mode) && status.st_size <= FILE_LIMIT_BYTES)
        stream = fdopen(fd, "r");
    if (!stream) {
        close(fd);
        return;
    }
    VEC(const char *) lines = {0};
    char *line = NULL;
    size_t size = 0;
    for (ssize_t length; (length = getline(&line, &size, stream)) > 0;) {
        size_t mark = !lines.count && text_starts(line, "\xef\xbb\xbf") ? 3 : 0;
        VEC_PUSH(lines, tidy_line(home, line + mark, (size_t)length - mark));
    }
    file->lines = arena_copy(home, lines.items, lines.count * sizeof *lines.items);
    file->line_count = lines.count;
    file->modified_ms = file_modified_ns(&status) / 1000000;
    free(line);
    VEC_FREE(lines);
    fclose(stream);
}

const struct source_file *source_files_find(struct source_files *files, const char *name) {
    VEC_EACH (known, files->known)
        if (!strcmp((*known)->name, name))
            return *known;
    struct source_file *file = ARENA_NEW(&files->arena, struct source_file, 1);
    file->name = arena_strdup(&files->arena, name);
    VEC_PUSH(files->known, file);
    if (!looks_like_source(name))
        return file;
    int fd = -1;
    for (size_t i = 0; i < files->folder_count && fd < 0; i++)
        fd = open_moved(files->folders[i], name);
    if (fd < 0)
        fd = open_in_place(files, name);
    if (fd >= 0)
        read_lines(&files->arena, file, fd);
    return file;
}

bool source_file_is_newer(const struct source_file *file, const struct snapshot *snapshot,
                          const struct frame *frame) {
    enum { COARSE_CLOCKS_MS = 50 };
    int64_t built_ms = snapshot->facts[FACT_STARTED_UNIX_MS];
    const struct module *module = frame_module(snapshot, frame);
    struct stat status;
    if (module && !frame->language && !stat(module->path, &status) &&
        (built_ms <= 0 || file_modified_ns(&status) / 1000000 < built_ms))
        built_ms = file_modified_ns(&status) / 1000000;
    return built_ms > 0 && file->modified_ms > built_ms + COARSE_CLOCKS_MS;
}

void source_files_release(struct source_files *files) {
    VEC_FREE(files->known);
    arena_release(&files->arena);
}

static struct quoted_line line_at(struct source_files *files, const struct snapshot *snapshot,
                                  const struct frame *frame) {
    if (!frame->file || !frame->line)
        return (struct quoted_line){0};
    const struct source_file *file = source_files_find(files, frame->file);
    if (frame->line > file->line_count)
        return (struct quoted_line){0};
    const char *text = file->lines[frame->line - 1];
    return (struct quoted_line){.file = frame->file,
                                .text = text + strspn(text, " "),
                                .number = frame->line,
                                .is_newer = source_file_is_newer(file, snapshot, frame)};
}

struct quoted_line source_files_line_of(struct source_files *files, const struct finding *finding) {
    if (!finding->stack)
        return (struct quoted_line){0};
    const struct snapshot *snapshot = finding->sheet->snapshot;
    for (uint32_t level = 0; level < finding->stack->depth; level++) {
        struct quoted_line line =
            line_at(files, snapshot, stack_frame(snapshot, finding->stack, level));
        if (line.text)
            return line;
    }
    uint32_t holder = sheet_row(finding->sheet, finding->stack)->holder;
    if (!holder || finding->doubt)
        return (struct quoted_line){0};
    const struct holder *root = holder_at(snapshot, holder_ancestor(snapshot, holder, 1));
    return line_at(files, snapshot, &(struct frame){.file = root->file, .line = root->line});
}
