/* Cuts lines into fields in one pass, reading numbers and giving each distinct text a code. */
#include "kernel.h"

enum { MOST_FIELDS = 1024, MOST_DIGITS = 16, WORK_PER_LINE = 7 };
#define ABSENT INT64_MIN

typedef struct {
    u32 fields, texts, numbers;
    u8 separator;                               /* if one byte ends every field but the last, else 0 */
    u16 text_at[MOST_FIELDS], number_at[MOST_FIELDS];
    const u8 *kinds;
    const u8 *ending[MOST_FIELDS];
    u32 ending_size[MOST_FIELDS];
} Plan;

static int read_plan(const u8 *bytes, u64 size, Plan *plan) {
    const u8 *next = memchr(bytes, '\n', size);
    if (!next || next == bytes || next - bytes > MOST_FIELDS) return 0;
    plan->fields = (u32)(next++ - bytes), plan->kinds = bytes;
    for (u32 field = 0; field < plan->fields; field++) {
        const u8 *zero = memchr(next, 0, size - (u64)(next - bytes));
        u32 is_last = field + 1 == plan->fields;
        if (!zero || zero == next || memchr(next, '\n', (u64)(zero - next)) != (is_last ? zero - 1 : NULL)) return 0;
        if (!field) plan->separator = is_last ? 0 : *next;
        if (zero - next > 1 || (!is_last && *next != plan->separator)) plan->separator = 0;
        if (bytes[field] == 't' || bytes[field] == 'r') plan->text_at[plan->texts++] = (u16)field;
        if (bytes[field] == 'n') plan->number_at[plan->numbers++] = (u16)field;
        plan->ending[field] = next, plan->ending_size[field] = (u32)(zero - next), next = zero + 1;
    }
    return 1;
}

/* The first `mark` or line end from `at` on. */
INLINE u32 find(const u8 *text, u32 at, u8 mark) {
    u32 found;
    while (!(found = equal_bits_16(text + at, mark) | equal_bits_16(text + at, '\n'))) at += 16;
    return at + (u32)__builtin_ctz(found);
}

/* Both of these give `starts` the place of each field, then that of the next line. They say whether the line fits. */
INLINE int find_endings(const u8 *text, u32 at, const Plan *plan, u32 *starts) {
    for (u32 field = 0; field < plan->fields; field++) {
        starts[field] = at;
        at = find(text, at, plan->ending[field][0]);
        for (u32 byte = 0; byte < plan->ending_size[field]; byte++, at++)
            if (text[at] != plan->ending[field][byte]) return 0;
    }
    starts[plan->fields] = at;
    return 1;
}

INLINE int find_separators(const u8 *text, u32 at, const Plan *plan, u32 *starts) {
    u32 count = 1;
    for (starts[0] = at; count <= plan->fields; at += 64) {
        u64 ends = equal_bits(text + at, '\n'), marks = equal_bits(text + at, plan->separator) & (ends - 1) & ~ends;
        for (; marks; marks &= marks - 1) starts[count++] = at + (u32)__builtin_ctzll(marks) + 1;
        if (ends) {
            starts[count] = at + (u32)__builtin_ctzll(ends) + 1;
            return count == plan->fields;
        }
    }
    return 0;
}

/* One to eight digits, without a branch. Anything else sets a bit of `faults`. */
INLINE u64 digits_of(const u8 *text, u32 length, u64 *faults) {
    u64 word = (*(const Word *)text ^ 0x3030303030303030) << (64 - 8 * length);
    *faults |= (word | (word + 0x7676767676767676)) & 0x8080808080808080;
    word = (word * 10 + (word >> 8)) & 0x00FF00FF00FF00FF;
    word = (word * 100 + (word >> 16)) & 0x0000FFFF0000FFFF;
    return (word * 10000 + (word >> 32)) & 0xFFFFFFFF;
}

/* Takes only a number's shortest spelling, so that its value tells all about its text. Nothing or a dash is ABSENT. */
INLINE int64_t number_of(const u8 *text, u32 length, u64 *faults) {
    u32 sign = length && text[0] == '-';
    *faults |= (text[sign] == '0') & (length > 1);
    text += sign, length -= sign;
    if (!length || length > MOST_DIGITS) return *faults |= length, ABSENT;
    u64 value = length <= 8 ? digits_of(text, length, faults)
                            : digits_of(text, length - 8, faults) * 100000000 + digits_of(text + length - 8, 8, faults);
    return (int64_t)(sign ? -value : value);
}

/* The distinct texts of all the fields, in the order of their coming. */
typedef struct { u8 *bytes; u32 size; u64 seed; } Values;
typedef struct { u32 start, length, hash; } Entry; /* its place in `bytes` */
/* One field's. A slot has a code plus one. It starts small and doubles, so that it stays in the processor's cache. */
typedef struct { Entry *entries; u32 *slots, mask, count; } Table;

static void grow(Table *table) {
    table->mask = 2 * table->mask + 1;
    memset(table->slots, 0, sizeof(u32) * (table->mask + 1));
    for (u32 code = 0; code < table->count; code++) {
        u32 slot = table->entries[code].hash & table->mask;
        while (table->slots[slot]) slot = (slot + 1) & table->mask;
        table->slots[slot] = code + 1;
    }
}

INLINE u32 new_code(const u8 *text, u32 length, u32 key, Table *table, Values *values) {
    table->entries[table->count] = (Entry){values->size, length, key};
    memcpy(values->bytes + values->size, text, length);
    values->size += length;
    return table->count++;
}

INLINE u32 code_of(const u8 *text, u32 length, Table *table, Values *values) {
    u32 key = (u32)seeded_hash(text, length, values->seed), slot = key & table->mask;
    for (u32 found; (found = table->slots[slot]); slot = (slot + 1) & table->mask) {
        const Entry *entry = table->entries + found - 1;
        if (entry->hash == key && entry->length == length && are_equal(values->bytes + entry->start, text, length))
            return found - 1;
    }
    table->slots[slot] = new_code(text, length, key, table, values) + 1;
    if (2 * table->count > table->mask) grow(table);
    return table->count - 1;
}

/* Python counts at a tenth of this speed, and under its lock. */
EXPORT int64_t count_lines(const u8 *text, u64 size) {
    u64 count = 0, at = 0;
    for (; size - at >= 128; at += 128) {
        u8 some = 0;
        for (u32 byte = 0; byte < 128; byte++) some += text[at + byte] == '\n';
        count += some;
    }
    while (at < size) count += text[at++] == '\n';
    return (int64_t)count;
}

/* `text` is `line_count` whole lines, then MARGIN bytes. `steps` has a byte for each field, then a line end, then the
 * fields' endings, each followed by a zero. The bytes are `t` for a text, `r` for one that is too rarely repeated to be
 * worth looking up, `n` for a number and `-` to pass over. A field stops at its ending's first byte, and the last
 * ending is the line's. A line is usual if it has every ending there, and a number wherever one is due. Where one byte
 * separates all the fields, the last cannot hold it either.
 *
 * `starts` gets the place of each line, and of the margin. The usual lines are the rows: `lines` gets their numbers,
 * and `numbers` and `codes` a stretch of `line_count` for each field of their kind. `values` gets the distinct texts;
 * `spans` a stretch with the start and length of each code's text; and `counts` how many codes each field has. `work`
 * is WORK_PER_LINE times one line more, for each text.
 *
 * Every buffer comes with its size in items. Returns the number of rows, or -1 if a size or the steps are wrong. */
EXPORT int64_t cut(const u8 *text, u64 text_size, u64 line_count, const u8 *steps, u64 steps_size, u64 seed,
                   u32 *starts, u64 starts_size, u32 *lines, u64 lines_size, int64_t *numbers, u64 numbers_size,
                   u32 *codes, u64 codes_size, u32 *spans, u64 spans_size, u8 *values, u64 values_size,
                   u32 *counts, u64 counts_size, u32 *work, u64 work_size) {
    Plan plan = {0};
    u64 size = text_size - MARGIN, room = WORK_PER_LINE * (line_count + 1);
    if (!read_plan(steps, steps_size, &plan) || size >> 30 || line_count > size || (size && text[size - 1] != '\n') ||
        starts_size <= line_count || lines_size < line_count || numbers_size < plan.numbers * line_count ||
        codes_size < plan.texts * line_count || spans_size < 2 * plan.texts * line_count || values_size < text_size ||
        counts_size < plan.texts || work_size < plan.texts * room)
        return -1;
    Values distinct = {values, 0, seed};
    Table tables[MOST_FIELDS];
    for (u32 column = 0; column < plan.texts; column++) {
        tables[column] = (Table){(Entry *)(work + column * room), work + column * room + 3 * line_count, 0, 0};
        grow(tables + column);
    }

    u32 at = 0, rows = 0, places[MOST_FIELDS + 66];
#define LENGTH(field) (places[(field) + 1] - places[field] - plan.ending_size[field])
    for (u32 line = 0; line < line_count; line++) {
        if (at == size) return -1;
        starts[line] = at;
        if (!(plan.separator ? find_separators(text, at, &plan, places) : find_endings(text, at, &plan, places))) {
            at = find(text, at, '\n') + 1;
            continue;
        }
        at = places[plan.fields];
        u64 faults = 0;
        for (u32 column = 0; column < plan.numbers; column++) {
            u32 field = plan.number_at[column];
            numbers[column * line_count + rows] = number_of(text + places[field], LENGTH(field), &faults);
        }
        for (u32 column = 0; column < plan.texts; column++) { /* a last CR would later pass for a line's end */
            u32 field = plan.text_at[column];
            faults |= text[places[field] + LENGTH(field) - !!LENGTH(field)] == '\r';
        }
        if (faults) continue;
        for (u32 column = 0; column < plan.texts; column++) {
            u32 field = plan.text_at[column];
            const u8 *value = text + places[field];
            codes[column * line_count + rows] = plan.kinds[field] == 't'
                                                    ? code_of(value, LENGTH(field), tables + column, &distinct)
                                                    : new_code(value, LENGTH(field), 0, tables + column, &distinct);
        }
        lines[rows++] = line;
    }
    if (at != size) return -1;

    starts[line_count] = at;
    for (u32 column = 0; column < plan.texts; column++) {
        const Table *table = tables + column;
        counts[column] = table->count;
        for (u32 code = 0; code < table->count; code++)
            memcpy(spans + 2 * (column * line_count + code), table->entries + code, 2 * sizeof *spans);
    }
    return rows;
}
