/* An EMS node in C99, for version 1 of docs/wire.md. Labels such as H5 are that page's requirements.
 *
 *     cc -std=c99 -O2 -o node examples/ems_node.c
 *     gossiplab conform --protocol ems -- ./node
 *     gossiplab run ems --nodes 12 --loss 0.3 --agent 3=./node
 *
 * It uses no heap, no stdio and no maths library. A port to a mote keeps all but the last section, "Standard input".
 */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* These two size every buffer. To change one: -DMAX_TRIALS=256. */
#ifndef MAX_TRIALS
#define MAX_TRIALS 1024
#endif
#ifndef MAX_PORTS
#define MAX_PORTS 256
#endif

enum { GOSSIP = 1, DONE = 2, GAVE_UP = 3 };
enum { TAG_BYTES = 6, REMEMBERED = 8, MAX_BODY = 2 * MAX_TRIALS, MAX_PAYLOAD = MAX_BODY + 93 };
#define NIL UINT64_MAX /* as a digest, which is otherwise a u32 */

/* ---- Encoding ---- */

/* Unread input. A failed read sets `bad` and gives 0, so a caller checks once, at the end. */
typedef struct {
    const uint8_t *at;
    size_t left;
    bool bad;
} Reader;

/* Output. Each buffer is sized for the longest thing written to it. */
typedef struct {
    uint8_t *bytes;
    size_t length;
} Writer;

static uint64_t reject(Reader *in) {
    in->bad = true;
    in->left = 0;
    return 0;
}

/* P4: the one place that moves through input, so no length is used unchecked. */
static Reader take(Reader *in, uint64_t length) {
    if (length > in->left) length = reject(in);
    Reader part = {in->at, (size_t)length, in->bad};
    in->at += length;
    in->left -= length;
    return part;
}

static uint64_t get_big_endian(Reader *in, unsigned length) {
    Reader part = take(in, length);
    uint64_t value = 0;
    for (size_t i = 0; i < part.left; i++) value = value << 8 | part.at[i];
    return value;
}

static unsigned peek(const Reader *in) { return in->left ? *in->at : 0xc1; /* which msgpack never uses */ }

static bool next_is(Reader *in, unsigned byte) {
    if (peek(in) != byte) return false;
    take(in, 1);
    return true;
}

/* P2: any integer form will do. No field is negative. */
static uint64_t get_uint(Reader *in, uint64_t most) {
    unsigned first = peek(in);
    uint64_t value = get_big_endian(in, 1);
    if (first >= 0xcc && first <= 0xd3) {
        if (first >= 0xd0 && peek(in) >= 0x80) return reject(in);
        value = get_big_endian(in, 1u << (first & 3));
    } else if (first >= 0x80) {
        return reject(in);
    }
    return value <= most ? value : reject(in);
}

static uint32_t get_u32(Reader *in) { return (uint32_t)get_uint(in, UINT32_MAX); }

/* A type with a length: the first bytes of its forms, with 0 for a form that it lacks. */
typedef struct {
    unsigned fixed, fixed_lengths, with_1_byte, with_2_bytes, with_4_bytes;
} Type;
static const Type BYTES = {0, 0, 0xc4, 0xc5, 0xc6}, TEXT = {0xa0, 32, 0xd9, 0xda, 0xdb};
static const Type ARRAY = {0x90, 16, 0, 0xdc, 0xdd}, MAP = {0x80, 16, 0, 0xde, 0xdf};

static uint64_t get_length(Reader *in, Type type) {
    if (peek(in) - type.fixed < type.fixed_lengths) return get_big_endian(in, 1) - type.fixed;
    if (type.with_1_byte && next_is(in, type.with_1_byte)) return get_big_endian(in, 1);
    if (next_is(in, type.with_2_bytes)) return get_big_endian(in, 2);
    if (next_is(in, type.with_4_bytes)) return get_big_endian(in, 4);
    return reject(in);
}

static Reader get_string(Reader *in, Type type) { return take(in, get_length(in, type)); }

static uint64_t get_tag(Reader *in) {
    return get_length(in, BYTES) == TAG_BYTES ? get_big_endian(in, TAG_BYTES) : reject(in);
}

static void put_big_endian(Writer *out, uint64_t value, unsigned length) {
    while (length--) out->bytes[out->length++] = (uint8_t)(value >> 8 * length);
}

static void put_byte(Writer *out, unsigned byte) { put_big_endian(out, byte, 1); }

static void put_form(Writer *out, unsigned first, uint64_t value, unsigned length) {
    put_byte(out, first);
    put_big_endian(out, value, length);
}

/* P1: the shortest form. P4: a counter that has outgrown a u32 is sent as the largest. */
static void put_u32(Writer *out, uint64_t value) {
    if (value < 0x80) put_byte(out, (unsigned)value);
    else if (value <= UINT8_MAX) put_form(out, 0xcc, value, 1);
    else if (value <= UINT16_MAX) put_form(out, 0xcd, value, 2);
    else put_form(out, 0xce, value < UINT32_MAX ? value : UINT32_MAX, 4);
}

static void put_length(Writer *out, Type type, size_t length) {
    if (length < type.fixed_lengths) put_byte(out, type.fixed + (unsigned)length);
    else if (length <= UINT8_MAX && type.with_1_byte) put_form(out, type.with_1_byte, length, 1);
    else if (length <= UINT16_MAX) put_form(out, type.with_2_bytes, length, 2);
    else put_form(out, type.with_4_bytes, length, 4);
}

static void put_string(Writer *out, Type type, const void *bytes, size_t length) {
    put_length(out, type, length);
    memcpy(out->bytes + out->length, bytes, length);
    out->length += length;
}

static void put_tag(Writer *out, uint64_t tag) {
    put_length(out, BYTES, TAG_BYTES);
    put_big_endian(out, tag, TAG_BYTES);
}

static size_t field_bytes(size_t count, unsigned width) { return (count * width + 7) / 8; }

static unsigned get_field(const uint8_t *fields, size_t index, unsigned width) {
    unsigned value = 0;
    for (size_t bit = index * width; bit < (index + 1) * width; bit++)
        value = value << 1 | (fields[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

/* The fields must start as zeros. */
static void set_field(uint8_t *fields, size_t index, unsigned width, unsigned value) {
    for (size_t bit = index * width; width--; bit++) fields[bit / 8] |= (value >> width & 1) << (7 - bit % 8);
}

static bool holds_fields(Reader fields, size_t count, unsigned width) {
    size_t padding = 8 * fields.left - count * width;
    return fields.left == field_bytes(count, width) && !(padding && fields.at[fields.left - 1] % (1u << padding));
}

/* ---- Random draws ---- */

static uint64_t next_word(uint64_t *seed) {
    uint64_t z = *seed += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

/* The mean is a power of two, so shifts stand in for a 128-bit product. */
static uint64_t exponential(uint64_t *seed, unsigned log2_mean) {
    for (uint64_t whole = 0;; whole++) {
        uint64_t first = next_word(seed), last = first, following;
        bool odd = true;
        for (; (following = next_word(seed)) < last; last = following) odd = !odd;
        if (odd) return (whole << log2_mean) + (first >> (64 - log2_mean));
    }
}

/* ---- EMS ---- */

static struct {
    unsigned trials, bits;
    uint16_t own[MAX_TRIALS], codes[MAX_TRIALS];
    bool risen[MAX_TRIALS]; /* since the last body */
} ems;

static unsigned code_of(uint64_t x) {
    unsigned k = ems.bits - 5;
    uint64_t e = 0, top = ((uint64_t)1 << ems.bits) - 1;
    while (x >> e >> (k + 1)) e++;
    uint64_t t = (e << k) + (x >> e);
    return t < top ? (unsigned)(top - t) : 0;
}

/* ln((m + 1)/m) is 2 atanh(r) with r = 1/(2m + 1) <= 1/3, so these terms reach a double's precision. */
static double log_ratio(double m) {
    double r = 1 / (2 * m + 1), sum = 0;
    for (int n = 33; n > 0; n -= 2) sum = sum * r * r + 1.0 / n;
    return 2 * r * sum;
}

static double value_of(unsigned code) {
    unsigned k = ems.bits - 5, t = (unsigned)(((uint32_t)1 << ems.bits) - 1 - code);
    unsigned e = t >> k ? (t >> k) - 1 : 0;
    double m = t - (e << k); /* low = m 2^e, and high = (m + 1) 2^e */
    double step = (double)((uint64_t)1 << e) / (double)((uint64_t)1 << (22 + ems.bits));
    return step * (m > 0 ? log_ratio(m) * m * (m + 1) : 0.5);
}

static double ems_size(void) { /* E7 */
    double sum = 0;
    for (size_t i = 0; i < ems.trials; i++) sum += value_of(ems.codes[i]);
    return ems.trials / sum;
}

static uint32_t ems_digest(void) { /* E2 */
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < ems.trials; i++) {
        crc ^= (uint32_t)(ems.codes[i] >> 8) | (uint32_t)(ems.codes[i] & 0xff) << 8; /* the high byte goes first */
        for (int bit = 0; bit < 16; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
    }
    return ~crc;
}

static void ems_begin(void) {
    for (size_t i = 0; i < ems.trials; i++) {
        ems.codes[i] = ems.own[i];
        ems.risen[i] = true; /* E4: so the first body is full */
    }
}

typedef struct {
    Reader flags, codes; /* a full body has no flags, and a nil one has neither */
} Body;

static Body get_body(Reader *in) { /* P3 */
    Body body = {{0}, {0}};
    if (next_is(in, 0xc0)) return body;
    body.codes = get_string(in, BYTES);
    size_t count = ems.trials;
    if (body.codes.left < field_bytes(ems.trials, ems.bits)) {
        body.flags = take(&body.codes, field_bytes(ems.trials, 1));
        count = 0;
        if (holds_fields(body.flags, ems.trials, 1))
            for (size_t i = 0; i < ems.trials; i++) count += get_field(body.flags.at, i, 1);
    }
    if (!count || !holds_fields(body.codes, count, ems.bits)) reject(in);
    return body;
}

static void ems_absorb(Body body) { /* E3 */
    if (!body.codes.left) return;
    for (size_t i = 0, field = 0; i < ems.trials; i++) {
        if (body.flags.left && !get_field(body.flags.at, i, 1)) continue;
        unsigned code = get_field(body.codes.at, field++, ems.bits);
        if (code > ems.codes[i]) {
            ems.codes[i] = (uint16_t)code;
            ems.risen[i] = true;
        }
    }
}

static void ems_speak(Writer *out, bool some_digest_differs) { /* E4, E5 */
    size_t count = 0;
    for (size_t i = 0; i < ems.trials; i++) count += ems.risen[i];
    if (!count && !some_digest_differs) {
        put_byte(out, 0xc0);
        return;
    }
    size_t flag_bytes = field_bytes(ems.trials, 1), full_bytes = field_bytes(ems.trials, ems.bits);
    size_t changes_bytes = flag_bytes + field_bytes(count, ems.bits);
    bool full = !count || changes_bytes >= full_bytes;
    size_t length = full ? full_bytes : changes_bytes;
    put_length(out, BYTES, length);
    uint8_t *body = memset(out->bytes + out->length, 0, length), *codes = full ? body : body + flag_bytes;
    out->length += length;
    for (size_t i = 0, field = 0; i < ems.trials; i++) {
        if (!full) set_field(body, i, 1, ems.risen[i]);
        if (full || ems.risen[i]) set_field(codes, field++, ems.bits, ems.codes[i]);
        ems.risen[i] = false;
    }
}

/* ---- The horizon rule ---- */

/* A Done has only an epoch, a tag and a digest. The kind is 0 where there is no message. */
typedef struct {
    uint32_t kind, epoch, serial, hops, radius, generation, calm;
    uint64_t tag, digest;
} Message;

typedef struct {
    Message done;
    double size;
} Answer;

static struct {
    uint32_t epoch, serial, generation;
    uint64_t own_tag, tag, hops, radius; /* P4: wide, so that sums of u32 cannot wrap */
    bool up[MAX_PORTS];
    Message heard[MAX_PORTS];
    Answer answers[REMEMBERED]; /* the newest first */
    Message news;               /* what the node concluded */
} node;

static uint64_t min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static uint64_t max(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void enter(uint64_t epoch) {
    node.epoch = (uint32_t)min(epoch, UINT32_MAX);
    node.tag = node.own_tag;
    node.hops = node.radius = node.serial = node.generation = 0;
    memset(node.heard, 0, sizeof node.heard);
    ems_begin();
}

static void on_start(uint64_t seed) {
    for (size_t i = 0; i < ems.trials; i++) ems.own[i] = (uint16_t)code_of(exponential(&seed, 22 + ems.bits)); /* E1 */
    node.own_tag = next_word(&seed) >> 16; /* P5 */
    enter(0);
}

static void on_port_change(size_t port, bool up) { /* H9 */
    node.up[port] = up;
    enter((uint64_t)(node.epoch | 1) + 1);
}

static void conclude(Message news) {
    if (!node.news.kind) node.news = news;
}

static void on_port_finished(void) { conclude((Message){.kind = GAVE_UP}); } /* H11 */

static const Answer *recall(Message done) { /* H10 */
    if (done.kind != DONE) return NULL;
    for (const Answer *a = node.answers; a < node.answers + REMEMBERED && a->done.kind; a++)
        if (a->done.epoch == done.epoch && a->done.tag == done.tag && a->done.digest == done.digest) return a;
    return NULL;
}

static void remember(Message done) {
    if (recall(done)) return;
    memmove(node.answers + 1, node.answers, (REMEMBERED - 1) * sizeof *node.answers);
    node.answers[0] = (Answer){done, ems_size()};
}

/* P3: the whole payload is checked before any of it is used. */
static bool parse(Reader in, Message *m, Body *body) {
    uint64_t items = get_length(&in, ARRAY);
    m->kind = get_u32(&in);
    if (m->kind == GOSSIP && items == 10) {
        m->epoch = get_u32(&in);
        m->serial = get_u32(&in);
        m->tag = get_tag(&in);
        m->hops = get_u32(&in);
        m->radius = get_u32(&in);
        m->generation = get_u32(&in);
        m->digest = next_is(&in, 0xc0) ? NIL : get_u32(&in);
        m->calm = get_u32(&in);
        *body = get_body(&in);
    } else if (m->kind == DONE && items == 4) {
        m->epoch = get_u32(&in);
        m->tag = get_tag(&in);
        m->digest = get_u32(&in);
    } else if (m->kind != GAVE_UP || items != 1) {
        return false;
    }
    return !in.bad && !in.left;
}

/* Returns whether the payload was well formed. */
static bool on_payload(size_t port, Reader payload) {
    Message m = {0}, *heard = &node.heard[port];
    Body body = {{0}, {0}};
    if (!parse(payload, &m, &body)) return false;
    if (m.kind != GOSSIP) {
        conclude(m); /* H10, H11 */
    } else if (m.epoch >= node.epoch) {
        if (m.epoch > node.epoch) enter(m.epoch);                 /* H8 */
        if (!heard->kind || m.serial > heard->serial) *heard = m; /* H3 */
        ems_absorb(body);                                         /* E6 */
    }
    return true;
}

static void follow_largest_tag(void) {
    for (const Message *g = node.heard; g < node.heard + MAX_PORTS; g++) {
        if (!g->kind) continue;
        if (g->tag > node.tag) { /* H2 */
            node.tag = g->tag;
            node.hops = (uint64_t)g->hops + 1;
            node.radius = g->radius;
        } else if (g->tag == node.tag) {
            node.hops = min(node.hops, (uint64_t)g->hops + 1);
            node.radius = max(node.radius, g->radius);
        }
        if (g->generation > node.generation) node.generation = g->generation; /* H4: EMS never adds to it */
    }
    node.radius = max(node.radius, node.hops);
}

/* Writes the Gossip to broadcast, unless the node has concluded or does so now. */
static void on_wake(bool may_stop, Writer *out) {
    if (node.news.kind) return;
    follow_largest_tag();
    uint32_t digest = ems_digest();
    uint64_t horizon = node.radius + node.hops + 1, least = horizon;
    bool agreed = may_stop, some_digest_differs = false; /* H7 */
    for (size_t port = 0; port < MAX_PORTS; port++) {    /* H5 */
        const Message *g = &node.heard[port];
        if (!node.up[port]) continue;
        agreed &= g->kind && g->tag == node.tag && g->radius == node.radius && g->generation == node.generation &&
                  g->digest == digest;
        some_digest_differs |= g->kind && g->digest != digest;
        least = min(least, g->calm);
    }
    uint64_t calm = agreed ? least + 1 : 0;
    Message done = {.kind = DONE, .epoch = node.epoch, .tag = node.tag, .digest = digest};
    if (agreed) remember(done);
    if (calm > horizon) { /* H6 */
        conclude(done);
        return;
    }
    put_length(out, ARRAY, 10); /* H1 */
    put_u32(out, GOSSIP);
    put_u32(out, node.epoch);
    put_u32(out, node.serial++);
    put_tag(out, node.tag);
    put_u32(out, node.hops);
    put_u32(out, node.radius);
    put_u32(out, node.generation);
    put_u32(out, digest);
    put_u32(out, calm);
    ems_speak(out, some_digest_differs);
}

static void put_news(Writer *out) {
    put_length(out, ARRAY, node.news.kind == DONE ? 4 : 1);
    put_u32(out, node.news.kind);
    if (node.news.kind != DONE) return;
    put_u32(out, node.news.epoch);
    put_tag(out, node.news.tag);
    put_u32(out, node.news.digest);
}

/* ---- Standard input ---- */

/* Room for a message event, or for a start event with its ports and parameters. Any reply fits too. */
enum { MAX_FRAME = MAX_PAYLOAD + 3 * MAX_PORTS + 256 };

static bool write_all(int descriptor, const void *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t count = write(descriptor, (const char *)bytes + done, length - done);
        if (count <= 0) return false;
        done += (size_t)count;
    }
    return true;
}

static bool read_all(uint8_t *bytes, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t count = read(STDIN_FILENO, bytes + done, length - done);
        if (count <= 0) return false;
        done += (size_t)count;
    }
    return true;
}

static void require(bool condition, const char *complaint) { /* S1 */
    if (condition) return;
    write_all(STDERR_FILENO, complaint, strlen(complaint));
    _exit(2);
}

/* P4: the tail of an overlong event is dropped, so its payload reads as cut short, and is reported as malformed. */
static bool read_event(Reader *event) {
    static uint8_t kept[MAX_FRAME], dropped[256];
    if (!read_all(kept, 4)) return false;
    uint64_t length = get_big_endian(&(Reader){kept, 4, false}, 4);
    *event = (Reader){kept, (size_t)min(length, sizeof kept), false};
    if (!read_all(kept, event->left)) return false;
    for (uint64_t done = event->left; done < length; done += sizeof dropped)
        if (!read_all(dropped, (size_t)min(length - done, sizeof dropped))) return false;
    return true;
}

static bool is(Reader text, const char *word) { return text.left == strlen(word) && !memcmp(text.at, word, text.left); }

/* Passes over one value of any type. */
static void skip(Reader *in) {
    for (uint64_t values = 1; values && !in->bad; values--) {
        unsigned first = peek(in);
        if (first >> 4 == 0x8 || first == 0xde || first == 0xdf) values += 2 * get_length(in, MAP);
        else if (first >> 4 == 0x9 || first == 0xdc || first == 0xdd) values += get_length(in, ARRAY);
        else if (first >> 5 == 0x5 || (first >= 0xd9 && first <= 0xdb)) get_string(in, TEXT);
        else if (first >= 0xc4 && first <= 0xc6) get_string(in, BYTES);
        else take(in, first >= 0xca && first <= 0xd3 ? 1 + (1u << (first & 3)) : 1);
    }
}

static size_t get_port(Reader *event) {
    uint32_t port = get_u32(event);
    require(port < MAX_PORTS, "ems_node: too many ports; compile with a larger -DMAX_PORTS\n");
    return port;
}

static void start(Reader *event) {
    require(get_u32(event) == 1, "ems_node: this program speaks only version 1\n");
    require(is(get_string(event, TEXT), "ems"), "ems_node: this program runs only the protocol ems\n");
    for (uint64_t pairs = get_length(event, MAP); pairs && !event->bad; pairs--) {
        Reader name = get_string(event, TEXT);
        if (is(name, "trials")) ems.trials = (unsigned)get_uint(event, 50000);
        else if (is(name, "bits")) ems.bits = (unsigned)get_uint(event, 16);
        else skip(event);
    }
    for (uint64_t ports = get_length(event, ARRAY); ports && !event->bad; ports--) node.up[get_port(event)] = true;
    uint64_t seed = get_uint(event, UINT64_MAX);
    require(!event->bad && ems.trials >= 1 && ems.bits >= 5, "ems_node: the start event is malformed or too long\n");
    require(ems.trials <= MAX_TRIALS, "ems_node: too many trials; compile with a larger -DMAX_TRIALS\n");
    on_start(seed);
}

/* A reply is a frame: 4 bytes of length, and then a map whose first byte counts its keys. */
static Writer *key(Writer *reply, const char *name) {
    reply->bytes[4]++;
    put_string(reply, TEXT, name, strlen(name));
    return reply;
}

static void put_float(Writer *out, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_form(out, 0xcb, bits, 8);
}

static void handle(Reader event, Writer *reply) {
    static uint8_t payload_bytes[MAX_PAYLOAD];
    Writer payload = {payload_bytes, 0};
    uint32_t epoch = node.epoch;
    bool was_running = !node.news.kind;

    get_length(&event, ARRAY);
    Reader name = get_string(&event, TEXT);
    if (is(name, "start")) {
        start(&event);
    } else if (is(name, "wake")) {
        on_wake(next_is(&event, 0xc3), &payload);
        if (was_running) put_float(key(reply, "estimate"), ems_size());
    } else if (is(name, "message")) {
        size_t port = get_port(&event);
        if (!on_payload(port, get_string(&event, BYTES))) put_byte(key(reply, "malformed"), 0xc3); /* P3 */
    } else if (is(name, "port_up") || is(name, "port_down")) {
        on_port_change(get_port(&event), is(name, "port_up"));
    } else if (is(name, "port_finished")) {
        on_port_finished();
    } else if (is(name, "result") && recall(node.news)) {
        put_length(key(reply, "result"), MAP, 1);
        put_string(reply, TEXT, "size", 4);
        put_float(reply, recall(node.news)->size);
    }

    if (node.epoch != epoch) put_u32(key(reply, "epoch"), node.epoch); /* S3, with answer_epoch below */
    if (was_running && node.news.kind) {
        put_news(&payload);
        put_byte(key(reply, "stop"), 0xc3);
        put_string(key(reply, "goodbye"), BYTES, payload.bytes, payload.length); /* H12: the agent repeats it */
        if (node.news.kind == DONE) put_u32(key(reply, "answer_epoch"), node.news.epoch);
    }
    if (payload.length) { /* one broadcast: [[nil, payload]] */
        put_length(key(reply, "sends"), ARRAY, 1);
        put_length(reply, ARRAY, 2);
        put_byte(reply, 0xc0);
        put_string(reply, BYTES, payload.bytes, payload.length);
    }
}

int main(void) {
    static uint8_t frame[MAX_FRAME];
    for (Reader event; read_event(&event);) { /* S1, S2: one reply to each event, until the input ends */
        Writer reply = {frame, 4};
        put_length(&reply, MAP, 0);
        handle(event, &reply);
        put_big_endian(&(Writer){frame, 0}, reply.length - 4, 4);
        if (!write_all(STDOUT_FILENO, frame, reply.length)) return 1;
    }
    return 0;
}
