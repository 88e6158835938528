#include "formats/unpack.h"

#include "base/alloc.h"

#include <bzlib.h>
#include <lz4frame.h>
#include <lzma.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

enum format { GZIP, BZIP2, XZ, ZSTD, LZ4, FORMAT_COUNT };
enum { MEMORY_LIMIT_BITS = 30 };
enum { ZLIB_EXPECTS_GZIP = 16 }; /* added to zlib's window bits */

static const struct {
    const char *name, *magic;
    size_t magic_bytes;
} formats[FORMAT_COUNT] = {
    [GZIP] = {.name = "gzip", .magic = "\x1f\x8b", .magic_bytes = 2},
    [BZIP2] = {.name = "bzip2", .magic = "BZh", .magic_bytes = 3},
    [XZ] = {.name = "xz", .magic = "\xfd\x37zXZ\0", .magic_bytes = 6},
    [ZSTD] = {.name = "zstd", .magic = "\x28\xb5\x2f\xfd", .magic_bytes = 4},
    [LZ4] = {.name = "lz4", .magic = "\x04\x22\x4d\x18", .magic_bytes = 4},
};

struct unpacker {
    enum format format;
    bool in_stream;
    z_stream gzip;
    bz_stream bzip2;
    lzma_stream xz;
    ZSTD_DCtx *zstd;
    LZ4F_dctx *lz4;
};

struct unpacker *unpacker_for(const uint8_t *start, size_t size) {
    for (enum format format = 0; format < FORMAT_COUNT; format++) {
        if (size >= formats[format].magic_bytes &&
            !memcmp(start, formats[format].magic, formats[format].magic_bytes)) {
            struct unpacker *unpacker = must_calloc(1, sizeof *unpacker);
            unpacker->format = format;
            return unpacker;
        }
    }
    return NULL;
}

const char *unpacker_name(const struct unpacker *unpacker) {
    return formats[unpacker->format].name;
}

static bool begin_zstd(struct unpacker *unpacker) {
    unpacker->zstd = ZSTD_createDCtx();
    if (!unpacker->zstd)
        return false;
    return !ZSTD_isError(
        ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, MEMORY_LIMIT_BITS));
}

static void begin_stream(struct unpacker *unpacker) {
    bool ok;
    if (unpacker->format == GZIP)
        ok = inflateInit2(&unpacker->gzip, ZLIB_EXPECTS_GZIP + MAX_WBITS) == Z_OK;
    else if (unpacker->format == BZIP2)
        ok = BZ2_bzDecompressInit(&unpacker->bzip2, 0, 0) == BZ_OK;
    else if (unpacker->format == XZ)
        ok = lzma_stream_decoder(&unpacker->xz, 1U << MEMORY_LIMIT_BITS, 0) == LZMA_OK;
    else if (unpacker->format == LZ4)
        ok = !LZ4F_isError(LZ4F_createDecompressionContext(&unpacker->lz4, LZ4F_VERSION));
    else
        ok = begin_zstd(unpacker);
    if (!ok)
        out_of_memory();
    unpacker->in_stream = true;
}

static void end_stream(struct unpacker *unpacker) {
    if (unpacker->format == GZIP)
        inflateEnd(&unpacker->gzip);
    else if (unpacker->format == BZIP2)
        BZ2_bzDecompressEnd(&unpacker->bzip2);
    else if (unpacker->format == XZ)
        lzma_end(&unpacker->xz);
    else if (unpacker->format == LZ4)
        LZ4F_freeDecompressionContext(unpacker->lz4);
    else
        ZSTD_freeDCtx(unpacker->zstd);
    unpacker->in_stream = false;
}

void unpacker_free(struct unpacker *unpacker) {
    if (unpacker && unpacker->in_stream)
        end_stream(unpacker);
    free(unpacker);
}

/* zlib, libbz2 and liblzma name their fields alike. */
#define RUN_OVER(stream, window, status, call)                                                     \
    do {                                                                                           \
        (stream).next_in = (void *)(window)->in;                                                   \
        (stream).avail_in = (unsigned)(window)->in_left;                                           \
        (stream).next_out = (void *)(window)->out;                                                 \
        (stream).avail_out = (unsigned)(window)->out_left;                                         \
        (status) = (int)(call);                                                                    \
        (window)->in = (void *)(stream).next_in;                                                   \
        (window)->in_left = (stream).avail_in;                                                     \
        (window)->out = (void *)(stream).next_out;                                                 \
        (window)->out_left = (stream).avail_out;                                                   \
    } while (0)

static enum unpack_result judge(bool is_end, bool is_more) {
    if (is_end)
        return UNPACK_END;
    return is_more ? UNPACK_MORE : UNPACK_CORRUPT;
}

static void advance(struct unpack_window *window, size_t taken, size_t made) {
    window->in += taken;
    window->in_left -= taken;
    window->out += made;
    window->out_left -= made;
}

static enum unpack_result run(struct unpacker *unpacker, struct unpack_window *window) {
    int status;
    if (unpacker->format == GZIP) {
        RUN_OVER(unpacker->gzip, window, status, inflate(&unpacker->gzip, Z_NO_FLUSH));
        return judge(status == Z_STREAM_END, status == Z_OK || status == Z_BUF_ERROR);
    }
    if (unpacker->format == BZIP2) {
        RUN_OVER(unpacker->bzip2, window, status, BZ2_bzDecompress(&unpacker->bzip2));
        return judge(status == BZ_STREAM_END, status == BZ_OK);
    }
    if (unpacker->format == XZ) {
        RUN_OVER(unpacker->xz, window, status, lzma_code(&unpacker->xz, LZMA_RUN));
        return judge(status == LZMA_STREAM_END, status == LZMA_OK || status == LZMA_BUF_ERROR);
    }
    if (unpacker->format == LZ4) {
        size_t taken = window->in_left, made = window->out_left;
        size_t wanted =
            LZ4F_decompress(unpacker->lz4, window->out, &made, window->in, &taken, NULL);
        advance(window, taken, made);
        return judge(!wanted, !LZ4F_isError(wanted));
    }
    ZSTD_inBuffer in = {.src = window->in, .size = window->in_left};
    ZSTD_outBuffer out = {.dst = window->out, .size = window->out_left};
    size_t left = ZSTD_decompressStream(unpacker->zstd, &out, &in);
    advance(window, in.pos, out.pos);
    return judge(!left, !ZSTD_isError(left));
}

enum unpack_result unpacker_run(struct unpacker *unpacker, struct unpack_window *window) {
    if (!unpacker->in_stream) {
        for (; window->in_left && !*window->in; window->in_left--) /* padding between streams */
            window->in++;
        if (!window->in_left)
            return UNPACK_END;
        begin_stream(unpacker);
    }
    enum unpack_result result = run(unpacker, window);
    if (result == UNPACK_END)
        end_stream(unpacker);
    return result;
}
