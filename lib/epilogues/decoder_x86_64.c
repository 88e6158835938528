#include "epilogues/decoder_x86_64.h"

#include <string.h>

enum { LONGEST_BYTES = 15, REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };

/* What follows each opcode. m is ModRM; b, w and z are a number of 1, 2 and (2 or 4) bytes; B and Z
 * are m and then b or z; q is a number of 2, 4 or 8 bytes; a is an address; g has a number only for
 * `test`. x is not known. */
/* clang-format off */
static const char one_byte[] = "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx" "mmmmbzxxmmmmbzxx"
                               "xxxxxxxxxxxxxxxx" "................" "xxxmxxxxzZbB...." "bbbbbbbbbbbbbbbb"
                               "BZxBmmmmmmmmmmmm" "..........x....." "aaaa....bz......" "bbbbbbbbqqqqqqqq"
                               "BBw.xxBZx.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbzzxb...." "x.xx..gg......mm";
static const char two_bytes[] = "mmmmx.....x.xmxx" "mmmmmmmmmmmmmmmm" "mmmmxxxxmmmmmmmm" "......x.xxxxxxxx"
                                "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
                                "zzzzzzzzzzzzzzzz" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
                                "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

struct reader {
    uint8_t
        code[4 * LONGEST_BYTES]; /* with zeros after it, so that nothing need test for the end */
    unsigned at, rex;
    bool has_short_operand;
};

static int32_t take_number(struct reader *reader, unsigned bytes) {
    int32_t number = 0;
    if (bytes == 1)
        number = (int32_t)(reader->code[reader->at] ^ 0x80) - 0x80;
    else if (bytes == sizeof number)
        memcpy(&number, reader->code + reader->at, sizeof number);
    reader->at += bytes;
    return number;
}

static void take_prefixes(struct reader *reader) {
    static const uint8_t prefixes[] = {0x66, 0x67, 0xf0, 0xf2, 0xf3, 0x26,
                                       0x2e, 0x36, 0x3e, 0x64, 0x65};
    while (memchr(prefixes, reader->code[reader->at], sizeof prefixes))
        reader->has_short_operand |= reader->code[reader->at++] == 0x66;
    if (reader->code[reader->at] >> 4 == 4)
        reader->rex = reader->code[reader->at++];
}

/* Returns its letter, as in the tables. */
static char take_opcode(struct reader *reader, struct instruction *instruction) {
    enum { ESCAPE = 0x0f, SHORT_VEX = 0xc5, LONG_VEX = 0xc4, EVEX = 0x62 };
    const uint8_t *at = reader->code + reader->at;
    unsigned map = 0, bytes = 1; /* maps 1, 2 and 3 are those after 0f, 0f 38 and 0f 3a */
    if (*at == SHORT_VEX || *at == LONG_VEX || *at == EVEX) {
        map = *at == SHORT_VEX ? 1 : at[1] & 7;
        bytes = *at == EVEX ? 5 : 3 + (*at == LONG_VEX);
    } else if (*at == ESCAPE) {
        map = 1 + (at[1] == 0x38) + 2 * (at[1] == 0x3a);
        bytes = map == 1 ? 2 : 3;
    }
    reader->at += bytes;
    uint8_t last = at[bytes - 1];
    if (bytes == 1) {
        instruction->opcode = last;
        return one_byte[last];
    }
    instruction->opcode = bytes == 2 ? TWO_BYTES | last : VECTOR_OPCODE;
    if (map == 1)
        return two_bytes[last];
    return map == 3 ? 'B' : 'm';
}

static void take_modrm(struct reader *reader, struct instruction *instruction) {
    enum { MODE_PLAIN, MODE_PLUS_8_BITS, MODE_PLUS_32_BITS, MODE_REGISTER };
    enum { BASE_IN_SIB = 4, NO_INDEX = 4, BASE_IS_32_BITS = 5 };
    uint8_t modrm = reader->code[reader->at++];
    unsigned mode = modrm >> 6, base = modrm & 7;
    instruction->has_modrm = true;
    instruction->is_of_memory = mode != MODE_REGISTER;
    instruction->reg = (modrm >> 3 & 7) | (reader->rex & REX_R ? 8 : 0);
    if (mode != MODE_REGISTER && base == BASE_IN_SIB) {
        uint8_t sib = reader->code[reader->at++];
        base = sib & 7;
        instruction->has_index = (sib >> 3 & 7) != NO_INDEX || reader->rex & REX_X;
    }
    bool has_no_base = mode == MODE_PLAIN && base == BASE_IS_32_BITS;
    if (reader->rex & REX_B)
        base |= 8;
    instruction->operand = has_no_base ? NO_REGISTER : base;
    if (mode == MODE_PLUS_8_BITS)
        instruction->displacement = take_number(reader, 1);
    else if (mode == MODE_PLUS_32_BITS || has_no_base)
        instruction->displacement = take_number(reader, 4);
}

static unsigned immediate_bytes(const struct reader *reader, const struct instruction *instruction,
                                char letter) {
    unsigned usual = reader->has_short_operand && !(reader->rex & REX_W) ? 2 : 4;
    switch (letter) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'z':
    case 'Z':
        return usual;
    case 'q':
        return reader->rex & REX_W ? 8 : usual;
    case 'a':
        return 8;
    case 'g':
        if (instruction->reg % 8 > 1)
            return 0;
        return instruction->opcode & 1 ? usual : 1;
    default:
        return 0;
    }
}

struct instruction instruction_decode(const uint8_t *code, size_t size) {
    struct reader reader = {0};
    struct instruction instruction = {0};
    size = size < LONGEST_BYTES ? size : LONGEST_BYTES;
    memcpy(reader.code, code, size);
    take_prefixes(&reader);
    char letter = take_opcode(&reader, &instruction);
    if (letter == 'm' || letter == 'B' || letter == 'Z' || letter == 'g')
        take_modrm(&reader, &instruction);
    else
        instruction.reg = (instruction.opcode & 7) | (reader.rex & REX_B ? 8 : 0);
    instruction.immediate = take_number(&reader, immediate_bytes(&reader, &instruction, letter));
    instruction.bytes = letter == 'x' || reader.at > size ? 0 : reader.at;
    return instruction;
}
