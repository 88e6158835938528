#include "symbols/elf_file.h"
#include "base/confined.h"
#include "base/files.h"
#include "base/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <limits.h>
#include <lzma.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIN_LIMIT_BYTES = 512 << 10, DEBUGDATA_LIMIT_BYTES = 256 << 20 };

/* Where files are mapped. The handler may read this on any thread, so entries are reused but never
 * freed. A free one starts at 0. */
static struct guarded_image {
    _Atomic uintptr_t start, end;
    struct guarded_image *next;
} * _Atomic images;

void elf_image_guard(const void *start, size_t size) {
    struct guarded_image *image = images;
    for (uintptr_t none = 0;
         image && !atomic_compare_exchange_strong(&image->start, &none, (uintptr_t)start); none = 0)
        image = image->next;
    if (!image) {
        image = must_calloc(1, sizeof *image);
        image->start = (uintptr_t)start;
        while (!atomic_compare_exchange_strong(&images, &image->next, image))
            continue;
    }
    image->end = (uintptr_t)start + size;
}

void elf_image_unguard(const void *start) {
    for (struct guarded_image *image = images; image; image = image->next) {
        if (image->start == (uintptr_t)start) {
            image->end = 0;
            image->start = 0;
        }
    }
}

static bool is_guarded(uintptr_t address) {
    for (const struct guarded_image *image = images; image; image = image->next)
        if (address >= image->start && address < image->end)
            return true;
    return false;
}

static void on_bus_error(int number, siginfo_t *info, void *context) {
    (void)context;
    uintptr_t page = (uintptr_t)getpagesize();
    if (info->si_code != BUS_ADRERR || !is_guarded((uintptr_t)info->si_addr) ||
        mmap((void *)((uintptr_t)info->si_addr & -page), page, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
        signal(number, SIG_DFL);
        raise(number);
    }
}

__attribute__((constructor)) static void prepare(void) {
    elf_version(EV_CURRENT);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
}

enum { READ_FLAGS = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

int elf_file_descriptor(int dir_fd, const char *path) {
    struct stat status;
    bool is_seen = !fstatat(dir_fd, path, &status, 0);
    if (is_seen && !S_ISREG(status.st_mode))
        return -1;
    int fd = -1;
    if (is_seen)
        fd = openat(dir_fd, path, READ_FLAGS);
    if (fd < 0 && errno == EACCES)
        return confined_open(path);
    return fd;
}

bool elf_file_open(struct elf_file *file, int dir_fd, const char *path) {
    return elf_file_adopt(file, elf_file_descriptor(dir_fd, path), path);
}

bool elf_file_adopt(struct elf_file *file, int fd, const char *path) {
    *file = (struct elf_file){0};
    if (fd < 0)
        return false;
    struct stat status;
    void *image = MAP_FAILED;
    /* Writable, as libelf unpacks section headers in place. */
    if (!fstat(fd, &status) && S_ISREG(status.st_mode) &&
        (size_t)status.st_size >= sizeof(Elf64_Ehdr))
        image = mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    close(fd);
    if (image == MAP_FAILED)
        return false;
    *file = (struct elf_file){.image = image,
                              .size = (size_t)status.st_size,
                              .inode = status.st_ino,
                              .modified_ns = file_modified_ns(&status),
                              .owner = status.st_uid};
    if (path)
        file->path = must_strdup(path);
    elf_image_guard(image, file->size);
    if (memcmp(image, ELFMAG, SELFMAG) != 0)
        elf_file_close(file);
    return file->image;
}

bool elf_file_is_mapped(const struct elf_file *file, const struct mapping *mapping,
                        const char *build_id) {
    if (*build_id)
        return elf_file_has_build_id(file, build_id);
    return file->inode == mapping->inode;
}

/* The kernel's paths have no links, so one that is met was put there to mislead us. */
static bool open_under_root(struct elf_file *file, int dir_fd, const char *root,
                            const struct mapping *mapping, const char *build_id) {
    int root_fd = openat(dir_fd, root, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (elf_file_adopt(file, file_open_beneath(root_fd, mapping->path, READ_FLAGS), NULL) &&
        !elf_file_is_mapped(file, mapping, build_id))
        elf_file_close(file);
    if (root_fd >= 0)
        close(root_fd);
    return file->image;
}

bool elf_file_open_mapped(struct elf_file *file, int proc_fd, const struct mapping *mapping,
                          const char *build_id) {
    *file = (struct elf_file){0};
    if (*mapping->path != '/')
        return false;
    char direct[64]; /* the very file, but it takes a capability */
    snprintf(direct, sizeof direct, "map_files/%" PRIx64 "-%" PRIx64, mapping->start, mapping->end);
    if (elf_file_adopt(file, elf_file_descriptor(proc_fd, direct), NULL) && *build_id &&
        !elf_file_has_build_id(file, build_id))
        elf_file_close(file);
    if (file->image || open_under_root(file, proc_fd, "root", mapping, build_id))
        return true;
    /* Under a plain chroot the path is ours. A build-id is only the process's word, so it must not
     * lead to a file that the process cannot see. */
    if (open_under_root(file, AT_FDCWD, "/", mapping,
                        proc_differs_in(proc_fd, "ns/mnt") ? "" : build_id))
        return true;
    if (elf_file_adopt(file, elf_file_descriptor(proc_fd, "exe"), NULL) &&
        !elf_file_is_mapped(file, mapping, build_id))
        elf_file_close(file);
    return file->image;
}

void elf_file_close(struct elf_file *file) {
    if (file->image) {
        elf_image_unguard(file->image);
        munmap(file->image, file->size);
    }
    free(file->path);
    *file = (struct elf_file){0};
}

bool elf_file_unpack_debugdata(struct elf_file *file, Elf *elf) {
    *file = (struct elf_file){0};
    Elf_Scn *section = elf_section_named(elf, ".gnu_debugdata");
    Elf_Data *packed = section ? elf_rawdata(section, NULL) : NULL;
    if (!packed || !packed->d_buf)
        return false;
    /* Only the pages that are filled cost memory. */
    uint8_t *image = mmap(NULL, DEBUGDATA_LIMIT_BYTES, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (image == MAP_FAILED)
        return false;
    uint64_t memory_limit = DEBUGDATA_LIMIT_BYTES;
    size_t read = 0, size = 0;
    if (lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed->d_buf, &read, packed->d_size,
                                  image, &size, DEBUGDATA_LIMIT_BYTES) != LZMA_OK ||
        !size) {
        munmap(image, DEBUGDATA_LIMIT_BYTES);
        return false;
    }
    *file = (struct elf_file){.image = mremap(image, DEBUGDATA_LIMIT_BYTES, size, 0), .size = size};
    return true;
}

void elf_file_pin(struct elf_file *file) {
    if (file->size > PIN_LIMIT_BYTES)
        return;
    /* Writing to each page would not do: truncation takes private copies too. */
    void *copy = mmap(NULL, file->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (copy == MAP_FAILED)
        return;
    memcpy(copy, file->image, file->size);
    elf_image_unguard(file->image);
    munmap(file->image, file->size);
    file->image = copy;
}

void build_id_to_text(const uint8_t *bytes, size_t count, char text[BUILD_ID_TEXT_BYTES]) {
    *text = 0;
    for (size_t i = 0; i < count && 2 * count < BUILD_ID_TEXT_BYTES; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

Elf *elf_file_parse(const struct elf_file *file) {
    return file->image ? elf_memory(file->image, file->size) : NULL;
}

static void find_build_id(Elf_Data *notes, char text[BUILD_ID_TEXT_BYTES]) {
    GElf_Nhdr note;
    size_t name, value;
    for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &value));)
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
            !memcmp((char *)notes->d_buf + name, "GNU", 4))
            build_id_to_text((uint8_t *)notes->d_buf + value, note.n_descsz, text);
}

void elf_file_build_id(const struct elf_file *file, char text[BUILD_ID_TEXT_BYTES]) {
    *text = 0;
    Elf *elf = elf_file_parse(file);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; !*text && (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE)
            find_build_id(elf_getdata(section, NULL), text);
    GElf_Phdr segment;
    for (int i = 0; !*text && gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_NOTE)
            find_build_id(elf_getdata_rawchunk(elf, (int64_t)segment.p_offset, segment.p_filesz,
                                               segment.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR),
                          text);
    elf_end(elf);
}

bool elf_file_has_build_id(const struct elf_file *file, const char *build_id) {
    char text[BUILD_ID_TEXT_BYTES];
    elf_file_build_id(file, text);
    return !strcmp(text, build_id);
}

Elf_Scn *elf_section_named(Elf *elf, const char *name) {
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names))
        return NULL;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            continue;
        const char *found = elf_strptr(elf, names, header.sh_name);
        if (found && header.sh_type != SHT_NOBITS && !strcmp(found, name))
            return section;
    }
    return NULL;
}
