/* The segments of a core give its memory, and its notes the threads and the names of mapped files.
 * From those a maps file is made up, so that the rest of inspection needs no second way to read it.
 */
#include "remote/core.h"

#include "base/files.h"
#include "base/index.h"
#include "base/text.h"
#include "formats/input.h"

#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/procfs.h>
#include <unistd.h>

enum { THREAD_LIMIT = 1 << 16, MAPPING_LIMIT = 1 << 22 };
#define ADDRESS_LIMIT (1ULL << 56)

/* A line of the maps file. */
struct region {
    uint64_t start, end, offset;
    uint32_t flags;   /* of its segment */
    const char *path; /* NULL for anonymous memory */
};
struct regions {
    struct region *items;
    size_t count, capacity;
};

struct reader {
    struct core *core;
    Elf *elf;
    unsigned machine;
    uint64_t file_bytes, page;
    struct regions segments, files;
};

bool core_may_be(const char *path) {
    struct stat status;
    if (stat(path, &status) || !S_ISREG(status.st_mode))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    struct input *input = input_open(fd);
    size_t size;
    const char *start = input_peek(input, SELFMAG, &size);
    bool is_elf = size >= SELFMAG && !memcmp(start, ELFMAG, SELFMAG);
    input_close(input);
    close(fd);
    return is_elf;
}

static bool store(int fd, struct input *input) {
    for (;;) {
        size_t size;
        const char *bytes = input_take(input, &size);
        if (!size)
            return !ftruncate(fd, lseek(fd, 0, SEEK_CUR));
        bool is_zeros = !*bytes && !memcmp(bytes, bytes + 1, size - 1);
        if (is_zeros) {
            input_excuse(input, size);
            if (lseek(fd, (off_t)size, SEEK_CUR) < 0)
                return false;
        } else if (!file_write_all(fd, bytes, size)) {
            return false;
        }
    }
}

/* Into a file with no name, which has holes for zeros. What comes before any damage is kept, and
 * then reads as a core that was cut. */
static int unpack(int packed_fd, struct error *err) {
    const char *folder = text_or(getenv("TMPDIR"), "/var/tmp");
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/mtracer-core.XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    struct input *input = input_open(packed_fd);
    bool ok = fd >= 0 && !unlink(path) && store(fd, input);
    if (!ok)
        error_format_errno(err, "cannot unpack it into %s (TMPDIR names another folder)", folder);
    else if (input_is_over_limit(input))
        ok = error_set(err, "%s", input_failure(input));
    input_close(input);
    if (!ok && fd >= 0)
        close(fd);
    return ok ? fd : -1;
}

static int open_unpacked(const char *path, struct error *err) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_format_errno(err, "it cannot be opened");
        return -1;
    }
    char magic[SELFMAG];
    if (pread(fd, magic, SELFMAG, 0) == SELFMAG && !memcmp(magic, ELFMAG, SELFMAG))
        return fd;
    int unpacked = unpack(fd, err);
    close(fd);
    return unpacked;
}

static uint64_t word_at(const char *data, size_t number) {
    uint64_t word;
    memcpy(&word, data + number * sizeof word, sizeof word);
    return word;
}

/* A count, the unit of offsets, each mapping's start, end and offset, and then their paths. */
static void read_files(struct reader *reader, const char *data, size_t size) {
    enum { HEAD_BYTES = 2 * 8, ENTRY_BYTES = 3 * 8 };
    if (size < HEAD_BYTES || reader->files.count)
        return;
    uint64_t count = word_at(data, 0);
    uint64_t offset_unit = word_at(data, 1);
    if (count > (size - HEAD_BYTES) / ENTRY_BYTES)
        return;
    const char *path = data + HEAD_BYTES + count * ENTRY_BYTES;
    for (size_t i = 0; i < count; i++) {
        const char *end = memchr(path, 0, (size_t)(data + size - path));
        if (!end)
            return;
        const char *entry = data + HEAD_BYTES + i * ENTRY_BYTES;
        VEC_PUSH(reader->files, (struct region){.start = word_at(entry, 0),
                                                .end = word_at(entry, 1),
                                                .offset = word_at(entry, 2) * offset_unit,
                                                .flags = PF_R | PF_X,
                                                .path = path});
        path = end + 1;
    }
}

static bool read_note(struct reader *reader, uint32_t type, const char *data, size_t size) {
    struct core *core = reader->core;
    if (type == NT_PRSTATUS && size == sizeof(prstatus_t) && core->threads.count < THREAD_LIMIT) {
        prstatus_t status;
        memcpy(&status, data, size);
        struct frozen_thread thread = {.tid = status.pr_pid, .has_stopped = true};
        if (!registers_decode(reader->machine, &status.pr_reg, &thread.registers))
            return false;
        VEC_PUSH(core->threads, thread);
    } else if (type == NT_ARM_TLS && size >= sizeof(uint64_t) && core->threads.count) {
        memcpy(&core->threads.items[core->threads.count - 1].registers.thread_pointer, data,
               sizeof(uint64_t));
    } else if (type == NT_PRPSINFO && size == sizeof(prpsinfo_t)) {
        prpsinfo_t info;
        memcpy(&info, data, size);
        core->remote.pid = info.pr_pid;
        if (core->rights.is_as_ours) /* root keeps other users' cores, as under systemd-coredump */
            core->rights = rights_of_user(info.pr_uid, info.pr_gid);
        memcpy(core->name, info.pr_fname, sizeof core->name - 1);
        memcpy(core->command, info.pr_psargs, sizeof core->command - 1);
        for (size_t length = strlen(core->command); length && core->command[length - 1] == ' ';)
            core->command[--length] = 0;
    } else if (type == NT_FILE) {
        read_files(reader, data, size);
    }
    for (size_t i = 0; type == NT_AUXV && i < size / 16; i++)
        if (word_at(data, 2 * i) == AT_RANDOM)
            core->random_address = word_at(data, 2 * i + 1);
    return true;
}

static bool is_of_kernel(const char *name, size_t size) {
    return (size == sizeof "CORE" && !memcmp(name, "CORE", size)) ||
           (size == sizeof "LINUX" && !memcmp(name, "LINUX", size));
}

static bool read_notes(struct reader *reader, const GElf_Phdr *segment, struct error *err) {
    Elf_Data *notes = elf_getdata_rawchunk(reader->elf, (int64_t)segment->p_offset,
                                           segment->p_filesz, ELF_T_NHDR);
    GElf_Nhdr note;
    size_t name, value;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));)
        if (is_of_kernel((char *)notes->d_buf + name, note.n_namesz) &&
            !read_note(reader, note.n_type, (char *)notes->d_buf + value, note.n_descsz))
            return error_set(err,
                             "it is of another processor; inspect it on a machine of its kind");
    return true;
}

static bool is_plausible(const struct reader *reader, const struct region *region) {
    return region->start < region->end && region->end <= ADDRESS_LIMIT &&
           !((region->start | region->end) % reader->page);
}

/* The segments together may not claim more than the file has, or a small file could take very long.
 */
static bool add_segment(struct reader *reader, const GElf_Phdr *segment, uint64_t *claimed_bytes) {
    struct core *core = reader->core;
    struct region region = {.start = segment->p_vaddr,
                            .end = segment->p_vaddr + segment->p_memsz,
                            .flags = segment->p_flags};
    if (region.start >= ADDRESS_LIMIT || !segment->p_memsz) /* the vsyscall page */
        return true;
    if (!is_plausible(reader, &region) || segment->p_filesz > segment->p_memsz)
        return false;
    uint64_t left = reader->file_bytes - MIN(segment->p_offset, reader->file_bytes);
    uint64_t stored = MIN(segment->p_filesz, left) & -reader->page;
    *claimed_bytes += stored;
    if (*claimed_bytes > reader->file_bytes)
        return false;
    core->missing_bytes += (int64_t)((segment->p_filesz & -reader->page) - stored);
    VEC_PUSH(reader->segments, region);
    VEC_PUSH(core->dump.segments, (struct dump_segment){.start = region.start,
                                                        .end = region.end,
                                                        .offset = segment->p_offset,
                                                        .stored_bytes = stored});
    return true;
}

static int by_region_start(const void *left, const void *right) {
    return ORDER(((const struct region *)left)->start, ((const struct region *)right)->start);
}

static int by_segment_start(const void *left, const void *right) {
    return ORDER(((const struct dump_segment *)left)->start,
                 ((const struct dump_segment *)right)->start);
}

/* Under kernel.core_sort_vma, a core has them in order of size. */
static bool put_in_order(struct reader *reader, struct error *err) {
    VEC_SORT(reader->segments, by_region_start);
    VEC_SORT(reader->files, by_region_start);
    VEC_SORT(reader->core->dump.segments, by_segment_start);
    const struct region *segments = reader->segments.items;
    for (size_t i = 1; i < reader->segments.count; i++)
        if (segments[i].start < segments[i - 1].end)
            return error_set(err, "it is corrupt: its segment at 0x%" PRIx64 " overlaps another",
                             segments[i].start);
    return true;
}

static bool read_segments(struct reader *reader, struct error *err) {
    GElf_Ehdr header;
    if (!gelf_getehdr(reader->elf, &header) || header.e_type != ET_CORE)
        return error_set(err, "it is not a core file");
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return error_set(err, "it is of a 32-bit program");
    reader->machine = header.e_machine;
    uint64_t claimed_bytes = 0;
    bool has_notes = false;
    GElf_Phdr segment;
    for (int i = 0; i < MAPPING_LIMIT && gelf_getphdr(reader->elf, i, &segment); i++) {
        if (segment.p_type == PT_NOTE && !has_notes && !read_notes(reader, &segment, err))
            return false;
        has_notes |= segment.p_type == PT_NOTE;
        if (segment.p_type == PT_LOAD && !add_segment(reader, &segment, &claimed_bytes))
            return error_set(err, "it is corrupt: its segment %d has an impossible size", i);
    }
    if (!reader->core->threads.count || !reader->segments.count)
        return error_set(err,
                         "it is cut short at byte %" PRIu64
                         ", or corrupt: it lacks the notes that list its threads and files",
                         reader->file_bytes);
    if (!reader->files.count)
        return error_set(err,
                         "it lacks the list of mapped files, which the kernel leaves out if that "
                         "is over 4 MiB; raise kernel.core_file_note_size_limit, or use gcore");
    return put_in_order(reader, err);
}

static void add_line(struct buffer *maps, const struct region *region, uint64_t random_address) {
    uint64_t inode = 0;
    if (region->path)
        inode = hash_text(region->path) | 1;
    buffer_printf(maps, "%" PRIx64 "-%" PRIx64 " %c%c%cp %" PRIx64 " 00:00 %" PRIu64 " ",
                  region->start, region->end, region->flags & PF_R ? 'r' : '-',
                  region->flags & PF_W ? 'w' : '-', region->flags & PF_X ? 'x' : '-',
                  region->offset, inode);
    for (const char *at = region->path; at && *at; at++) {
        if (*at == '\n')
            buffer_add_text(maps, "\\012");
        else
            buffer_add(maps, at, 1);
    }
    if (!region->path && random_address - region->start < region->end - region->start)
        buffer_add_text(maps, "[stack]");
    buffer_add_text(maps, "\n");
}

/* Both lists are in order. gcore has no segment for a file's mapping that is unchanged. */
static bool make_up_maps(const struct reader *reader, struct error *err) {
    struct core *core = reader->core;
    struct buffer maps = {0};
    uint64_t listed = 0;
    for (size_t segment = 0, file = 0;
         segment < reader->segments.count || file < reader->files.count;) {
        uint64_t of_segment = UINT64_MAX;
        if (segment < reader->segments.count)
            of_segment = reader->segments.items[segment].start;
        struct region region;
        if (file < reader->files.count && reader->files.items[file].start <= of_segment)
            region = reader->files.items[file++];
        else
            region = reader->segments.items[segment];
        if (region.start == of_segment && segment < reader->segments.count)
            region.flags = reader->segments.items[segment++].flags;
        if (is_plausible(reader, &region) && region.start >= listed) {
            add_line(&maps, &region, core->random_address);
            listed = region.end;
        }
    }
    core->remote.maps_fd = memfd_create("maps", MFD_CLOEXEC);
    bool ok = file_write_all(core->remote.maps_fd, maps.items, maps.count);
    if (!ok)
        error_format_errno(err, "cannot keep the list of its mappings");
    VEC_FREE(maps);
    return ok;
}

bool core_open(struct core *core, const char *path, struct error *err) {
    *core = (struct core){.remote = {.proc_fd = -1,
                                     .maps_fd = -1,
                                     .pagemap_fd = -1,
                                     .mem_fd = -1,
                                     .dump = &core->dump},
                          .dump.fd = open_unpacked(path, err)};
    if (core->dump.fd < 0)
        return false;
    struct stat status;
    if (stat(path, &status))
        return error_errno(err, "it cannot be opened");
    core->rights = rights_of_user(status.st_uid, status.st_gid);
    elf_version(EV_CURRENT);
    struct reader reader = {.core = core,
                            .elf = elf_begin(core->dump.fd, ELF_C_READ, NULL),
                            .file_bytes = (uint64_t)lseek(core->dump.fd, 0, SEEK_END),
                            .page = (uint64_t)getpagesize()};
    bool ok = read_segments(&reader, err) && make_up_maps(&reader, err);
    VEC_FREE(reader.segments);
    VEC_FREE(reader.files);
    elf_end(reader.elf);
    if (!ok)
        return false;
    dump_index(&core->dump);
    VEC_EACH (thread, core->threads) /* a core has only the process's name */
        memcpy(thread->name, core->name, sizeof thread->name - 1);
    if (!core->missing_bytes && !dump_page_has_data(&core->dump, core->random_address))
        return error_set(err,
                         "it lacks the heap and all other private memory: bit 0 of the process's "
                         "/proc/PID/coredump_filter must be set");
    return true;
}

void core_close(struct core *core) {
    remote_close(&core->remote);
    dump_release(&core->dump);
    VEC_FREE(core->threads);
}
