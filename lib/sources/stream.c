/* A file as a source: tells its kind, reads it once, and keeps only the trees that are needed.
 */
#include "sources/source_kinds.h"

#include "base/text.h"
#include "formats/massif_write.h"
#include "formats/other_formats.h"
#include "formats/raw_tree.h"
#include "formats/snap.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { PEEK_BYTES = 1 << 16 };
enum { TELLING_SIGNATURE_BYTES = 4 }; /* enough to tell a .snap file, even a damaged one */
enum { RUN_ID_BITS = 52 };            /* as a collector's run ids have */

/* What is kept of a file once it has been read, besides its entries' trees. */
struct stream_file {
    struct snapshot *only; /* of a file that is one snapshot, until it is loaded */
    const char *beside;    /* the .snap file that was read in place of a .massif */
};

static struct stream_file *file_of(const struct source *source) {
    return source->state;
}

struct stream {
    struct raw_sink sink;
    struct source *source;
    const struct source_needs *needs;
    VEC(size_t) with_trees; /* the positions of the entries whose trees are kept */
    size_t peak;            /* the entry marked so; or else the largest so far with a tree */
    bool peak_is_marked;
};

/* Takes the pid and the warnings from the `desc:` line of a massif file that we wrote. */
static void describe_our_own(struct snapshot *common, const char *description,
                             const char *command) {
    snapshot_add_message(common, NOTE_OTHER,
                         "read from a massif file alone: block counts, allocated and freed "
                         "figures, ages and RSS are only in .snap files");
    if (text_starts(description, MASSIF_OURS " --pid=")) {
        int pid = (int)strtol(strchr(description, '=') + 1, NULL, 10);
        uint64_t hash = hash_mix(hash_text(command), (uint64_t)pid);
        snapshot_set(common, FACT_PID, pid);
        snapshot_set(common, FACT_RUN_ID, (int64_t)(hash >> (64 - RUN_ID_BITS)));
    }
    for (const char *at = strstr(description, MASSIF_WARNING), *next; at; at = next) {
        at += strlen(MASSIF_WARNING);
        next = strstr(at, MASSIF_WARNING);
        size_t length = next ? (size_t)(next - at) : strlen(at);
        const char *text = arena_strndup(&common->arena, at, length);
        snapshot_add_message(common, message_kind_of_text(text, WARNING_OTHER), "%s", text);
    }
}

static void describe(struct stream *stream) {
    struct snapshot *common = stream->source->common;
    const char *description = text_or(stream->sink.description, "");
    common->texts[TEXT_COMMAND] = snapshot_intern(common, stream->sink.command);
    stream->source->time_unit = text_or(stream->sink.time_unit, "");
    if (strstr(description, "--pages-as-heap=yes"))
        snapshot_add_message(common, NOTE_OTHER,
                             "massif measured mapped pages here, not heap blocks");
    if (text_starts(description, MASSIF_OURS))
        describe_our_own(common, description, stream->sink.command);
}

/* Massif's other units, instructions and bytes, are no times. */
static void set_time(struct snapshot *snapshot, double time, const char *unit) {
    if (text_same(unit, "s"))
        time *= 1000;
    else if (!text_same(unit, "ms"))
        return;
    if (time < (double)FIGURE_LIMIT)
        snapshot_set(snapshot, FACT_TIME_MS, (int64_t)time);
}

static struct snapshot *snapshot_of(const struct source *source, const struct source_entry *entry,
                                    const struct raw_tree *tree) {
    struct snapshot *snapshot = snapshot_like(source->common);
    snapshot_set_text(snapshot, TEXT_NAME, entry->name);
    snapshot->has_tree = entry->has_tree;
    set_time(snapshot, entry->time, source->time_unit);
    if (tree->extra_bytes)
        snapshot_set(snapshot, FACT_HEAP_EXTRA_BYTES, tree->extra_bytes);
    if (tree->stack_bytes)
        snapshot_set(snapshot, FACT_STACK_BYTES, tree->stack_bytes);
    raw_tree_add_to(tree, snapshot, LIVE_BYTES);
    if (snapshot->totals[LIVE_BYTES] < tree->heap_bytes)
        snapshot_add_stack(snapshot, NULL, 0)->figures[LIVE_BYTES] =
            tree->heap_bytes - snapshot->totals[LIVE_BYTES];
    else if (snapshot->totals[LIVE_BYTES] > tree->heap_bytes)
        snapshot_add_message(snapshot, WARNING_CONTRADICTION,
                             "the file contradicts itself: this tree holds more than the %s that "
                             "its snapshot states",
                             text_bytes(tree->heap_bytes, false).text);
    snapshot_sum(snapshot);
    if (!entry->has_tree)
        snapshot_add_message(snapshot, NOTE_OTHER, "this snapshot has no tree, only its total");
    else if (snapshot->stacks.count == 1 && !snapshot->stacks.items[0].depth)
        snapshot_add_message(snapshot, NOTE_OTHER,
                             "its tree names no callers; heaptrack 1.3 to 1.5 export only totals");
    return snapshot;
}

static struct snapshot *load(struct source *source, const struct source_entry *entry,
                             struct family_members *members, struct error *err) {
    (void)members;
    if (source->kind == SOURCE_STREAM) {
        struct raw_tree total_only = {.heap_bytes = entry->live_bytes};
        return snapshot_of(source, entry, entry->tree ? entry->tree : &total_only);
    }
    struct snapshot *only = file_of(source)->only;
    file_of(source)->only = NULL;
    if (!only)
        error_format(err, "%s holds only one snapshot", source->path);
    return only;
}

static void release(struct source *source) {
    snapshot_free(file_of(source)->only);
    VEC_EACH (entry, source->entries) {
        if (entry->tree)
            raw_tree_release(entry->tree);
        free(entry->tree);
    }
}

static const struct source_reader stream_reader = {.load = load, .release = release};

const char *source_snap_beside(const struct source *source) {
    return source->reader == &stream_reader ? file_of(source)->beside : NULL;
}

/* Which figure the label of the tree's root names, if it is an xtree's. */
static bool find_xtree_figure(const struct raw_tree *tree, enum figure *found) {
    if (!tree->nodes.count)
        return false;
    for (enum figure figure = 0; figure < (int)XTREE_FIGURES; figure++) {
        size_t through_first_blank = strcspn(xtree_labels[figure], " ") + 1;
        if (!strncmp(raw_tree_label(tree, 0), xtree_labels[figure], through_first_blank)) {
            *found = figure;
            return true;
        }
    }
    return false;
}

/* An xtree file's "snapshots" are the figures of one. */
static void take_xtree_figure(struct stream *stream, const struct raw_tree *tree,
                              enum figure figure) {
    struct source *source = stream->source;
    struct stream_file *file = file_of(source);
    if (!file->only) {
        file->only = snapshot_like(source->common);
        file->only->has_tree = true;
        snapshot_set(file->only, FACT_TIME_MS,
                     tree->time < (double)FIGURE_LIMIT ? (int64_t)tree->time : 0);
    }
    if (!snapshot_has(file->only, figure))
        raw_tree_add_to(tree, file->only, figure);
    bool is_ours = snapshot_knows(source->common, FACT_PID) ||
                   strstr(text_or(stream->sink.description, ""), "--pid=");
    if (figure == FREED_BYTES && !is_ours)
        snapshot_add_message(
            file->only, NOTE_OTHER,
            "Valgrind books freed figures to the stack that freed, not the one that allocated");
}

/* `slot` is an index in `with_trees`. */
static bool is_needed(const struct stream *stream, size_t slot) {
    size_t at = stream->with_trees.items[slot];
    size_t last_count = stream->needs->last_count;
    for (size_t i = 0; i < COUNT_OF(stream->needs->selectors); i++) {
        const char *selector = stream->needs->selectors[i];
        if (selector && (source_name_matches(stream->source->entries.items[at].name, selector) ||
                         (at == stream->peak && snapshot_kind_of(selector) == SNAPSHOT_PEAK)))
            return true;
        last_count += text_same(selector, "last");
    }
    return stream->with_trees.count - slot <= last_count;
}

/* Gives `tree` to the latest entry, and hands back the memory of one that is no longer wanted. */
static void keep(struct stream *stream, struct raw_tree *tree) {
    struct source_entry *entries = stream->source->entries.items;
    size_t latest = stream->source->entries.count - 1;
    VEC_PUSH(stream->with_trees, latest);
    entries[latest].tree = must_calloc(1, sizeof *tree);
    *entries[latest].tree = *tree;
    *tree = (struct raw_tree){0};
    size_t kept = 0;
    for (size_t slot = 0; slot < stream->with_trees.count; slot++) {
        size_t at = stream->with_trees.items[slot];
        struct source_entry *entry = &entries[at];
        /* Of the snapshots that have one name, only the peak and the last two are kept. */
        bool is_among_last_two = stream->with_trees.count - slot <= 2;
        bool is_repeat =
            !is_among_last_two && at != stream->peak && !strcmp(entry->name, entries[latest].name);
        if (!is_repeat && is_needed(stream, slot)) {
            stream->with_trees.items[kept++] = at;
            continue;
        }
        raw_tree_release(tree);
        *tree = *entry->tree;
        free(entry->tree);
        entry->tree = NULL;
    }
    stream->with_trees.count = kept;
}

static void take(struct raw_sink *sink, struct raw_tree *tree) {
    struct stream *stream = (struct stream *)sink;
    struct source *source = stream->source;
    if (!source->entries.count && !file_of(source)->only)
        describe(stream);
    enum figure figure;
    if (find_xtree_figure(tree, &figure)) {
        take_xtree_figure(stream, tree, figure);
        return;
    }
    struct source_entry entry = {.name = arena_printf(&source->arena, "%" PRIu64, tree->number),
                                 .position = source->entries.count,
                                 .time = tree->time,
                                 .live_bytes = tree->heap_bytes,
                                 .rss_bytes = -1,
                                 .has_tree = tree->nodes.count,
                                 .kind = SNAPSHOT_NUMBERED};
    bool is_larger = stream->peak == SIZE_MAX ||
                     entry.live_bytes > source->entries.items[stream->peak].live_bytes;
    if (tree->is_peak || (entry.has_tree && !stream->peak_is_marked && is_larger))
        stream->peak = source->entries.count;
    stream->peak_is_marked |= tree->is_peak;
    VEC_PUSH(source->entries, entry);
    if (entry.has_tree && stream->needs->visit)
        stream->needs->visit(stream->needs->context, &entry, snapshot_of(source, &entry, tree),
                             &(struct family_members){0});
    if (entry.has_tree)
        keep(stream, tree);
}

static bool has_line_starting(const char *text, size_t size, const char *prefix) {
    for (const char *at = text;
         (at = memmem(at, size - (size_t)(at - text), prefix, strlen(prefix))); at++) {
        const char *before = at;
        while (before > text && (before[-1] == ' ' || before[-1] == '\t'))
            before--;
        size_t offset = (size_t)(before - text);
        bool follows_mark =
            offset == strlen(BYTE_ORDER_MARK) && !memcmp(text, BYTE_ORDER_MARK, offset);
        if (!offset || before[-1] == '\n' || follows_mark)
            return true;
    }
    return false;
}

/* Fails unless the text is in massif's format or, if `*is_dump`, is ms_print's output. */
static bool tell_text_format(struct input *input, bool *is_dump, struct error *err) {
    size_t size;
    const char *start = input_peek(input, PEEK_BYTES, &size);
    *is_dump = has_line_starting(start, size, "Massif arguments:") ||
               has_line_starting(start, size, "Number of snapshots:");
    bool is_massif = has_line_starting(start, size, "desc:") ||
                     has_line_starting(start, size, "snapshot=") ||
                     has_line_starting(start, size, "time_unit:");
    if (!size)
        return error_set(err, "the file is empty");
    if (*is_dump)
        return true;
    if (has_line_starting(start, size, "events:") && !has_line_starting(start, size, "snapshot="))
        return error_set(err,
                         "it is in callgrind's format, which mtracer writes but does not read; for "
                         "an xtree report, give Valgrind a file name that ends in .ms");
    if (is_massif)
        return true;
    const char *other = other_format_of(start, size);
    if (other)
        return error_set(err, "%s", other);
    input_line(input, &size); /* if that fails, it knows the cause better */
    return error_set(err, "from its first byte, it is not an mtrace snapshot, a massif file or "
                          "ms_print's output");
}

static bool read_text(struct source *source, struct input *input, const struct source_needs *needs,
                      struct error *err) {
    bool is_dump;
    if (!tell_text_format(input, &is_dump, err))
        return false;
    struct stream stream = {.sink = {.home = &source->arena, .take = take},
                            .source = source,
                            .needs = needs,
                            .peak = SIZE_MAX};
    static int64_t files_read; /* snapshots of one file are of one run */
    files_read++;
    snapshot_set(source->common, FACT_RUN_ID, -files_read);
    bool ok;
    if (is_dump)
        ok = ms_print_read(input, &stream.sink, err);
    else
        ok = massif_read(input, &stream.sink, err);
    VEC_FREE(stream.with_trees);
    if (!ok)
        return error_wrap(err, "line %" PRIu64, input_line_number(input));
    describe(&stream);
    if (stream.peak != SIZE_MAX)
        source->largest = &source->entries.items[stream.peak];
    if (stream.peak_is_marked)
        source->entries.items[stream.peak].is_peak = true;
    if (source->entries.count == 1 && !stream.peak_is_marked &&
        !snapshot_knows(source->common, FACT_PID))
        snapshot_set(source->common, FACT_RUN_ID, RUN_ID_UNKNOWN);
    if (file_of(source)->only && source->entries.count)
        return error_set(err, "it mixes xtree figures with ordinary snapshots");
    if (!file_of(source)->only && !source->entries.count)
        return error_set(
            err, "it ends at line %" PRIu64 " before its first snapshot: the file is cut short",
            input_line_number(input));
    return true;
}

/* Our own .massif file stands for the .snap beside it. */
static void prefer_snap(struct source *source, struct input *input) {
    size_t size;
    const char *start = input_peek(input, PEEK_BYTES, &size);
    const char *prefix = "desc: " MASSIF_OURS " --pid=";
    if (!text_ends(source->path, ".massif") || size < strlen(prefix) ||
        memcmp(start, prefix, strlen(prefix)) != 0)
        return;
    const char *snap = arena_printf(&source->arena, "%.*s.snap",
                                    (int)(strlen(source->path) - strlen(".massif")), source->path);
    if (!access(snap, F_OK))
        file_of(source)->beside = snap;
}

static bool read_input(struct source *source, struct input *input, const struct source_needs *needs,
                       struct error *err) {
    size_t size;
    const char *start = input_peek(input, PACKETS_SIGNATURE_BYTES, &size);
    if (size && !memcmp(start, snap_format.signature, MIN(size, TELLING_SIGNATURE_BYTES))) {
        start = input_rest(input, SNAP_SIZE_LIMIT, &size);
        if (input_failure(input))
            return false;
        file_of(source)->only = snap_decode(start, size, false, err);
        return file_of(source)->only;
    }
    prefer_snap(source, input);
    if (file_of(source)->beside)
        return true;
    return read_text(source, input, needs, err);
}

static int open_file(const struct source *source, bool is_found, struct error *err) {
    if (!is_found) {
        int fd = open(source->path, O_RDONLY | O_CLOEXEC);
        if (fd < 0)
            error_format(err, "%m");
        return fd;
    }
    int fd = place_open_file((struct place){source->path, source->pin}, err);
    if (fd < 0 || place_has_no_holes(fd, err))
        return fd;
    close(fd);
    return -1;
}

bool stream_read(struct source *source, bool is_found, const struct source_needs *needs,
                 struct error *err) {
    source->reader = &stream_reader;
    source->state = ARENA_NEW(&source->arena, struct stream_file, 1);
    bool is_stdin = !strcmp(source->path, "-");
    int fd = STDIN_FILENO;
    if (is_stdin)
        source->path = "standard input";
    else
        fd = open_file(source, is_found, err);
    if (fd < 0)
        return error_wrap(err, "cannot read %s", source->path);
    source->kind = SOURCE_STREAM;
    struct input *input = input_open(fd);
    bool ok = read_input(source, input, needs, err);
    if (input_failure(input))
        ok = error_set(err, "%s", input_failure(input));
    input_close(input);
    if (!is_stdin)
        close(fd);
    if (!ok)
        return error_wrap(err, "cannot read %s", source->path);
    struct stream_file *file = file_of(source);
    if (file->beside) {
        file->only = directory_load((struct place){file->beside, source->pin}, false, err);
        if (!file->only)
            return false;
    }
    if (file->only) {
        source->kind = SOURCE_SNAP;
        source->time_unit = "ms";
        source_describe_by(source, file->only);
        VEC_PUSH(source->entries, source_entry_for(source, file->only));
    }
    return true;
}
