// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The plaintext that passes OpenSSL's read and write calls.
#pragma once

#include "events.h"

#define STATE_BYTES 1024
#define CHUNK_BYTES 16384

struct call { __u64 ssl, buffer, count; };
struct owner { __u64 ssl, tgid; };
struct session { __u64 id, wrote, read; };

// By thread, from a call's entry to its return.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, struct call);
} calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 32768);
    __type(key, struct owner);
    __type(value, struct session);
} sessions SEC(".maps");

// A reservation's size must be a constant, which `room` is once this is inlined.
static __always_inline int copy(struct head *head, __u64 from, __u64 size, const __u64 room) {
    struct head *event = bpf_ringbuf_reserve(&ring, sizeof *event + room, 0);
    if (!event)
        return drop();
    asm volatile("" : "+r"(size));
    if (size > room || bpf_probe_read_user(event + 1, size, (void *)from)) {
        bpf_ringbuf_discard(event, BPF_RB_NO_WAKEUP);
        return drop();
    }
    *event = *head;
    event->size = size;
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return 0;
}

struct transfer {
    struct head head; // Its `number` is the offset in the stream, so that a loss shows.
    __u64 from, left;
};

static long copy_chunk(__u32 step, struct transfer *rest) {
    __u64 size = rest->left < CHUNK_BYTES ? rest->left : CHUNK_BYTES;
    if (size <= 512)
        copy(&rest->head, rest->from, size, 512);
    else if (size <= 4096)
        copy(&rest->head, rest->from, size, 4096);
    else
        copy(&rest->head, rest->from, size, CHUNK_BYTES);
    rest->head.number += size;
    rest->from += size;
    rest->left -= size;
    return 0;
}

// OpenSSL's state begins with the hello's random bytes, at an offset that varies by release.
// The observer looks for them there, and so ties the session to a socket.
static __always_inline struct session *session_of(struct pt_regs *regs, struct owner *owner) {
    struct session *known = bpf_map_lookup_elem(&sessions, owner);
    if (known)
        return known;
    struct session new = {.id = bpf_ktime_get_ns()};
    struct head head = head_of(SESSION, new.id, bpf_get_attach_cookie(regs));
    head.tgid = owner->tgid;
    copy(&head, owner->ssl, STATE_BYTES, STATE_BYTES);
    bpf_map_update_elem(&sessions, owner, &new, BPF_ANY);
    return bpf_map_lookup_elem(&sessions, owner);
}

static __always_inline int entered(struct pt_regs *regs, __u64 count) {
    if (!is_watched())
        return 0;
    __u64 thread = bpf_get_current_pid_tgid();
    struct call call = {ARG1(regs), ARG2(regs), count};
    return bpf_map_update_elem(&calls, &thread, &call, BPF_ANY) ? drop() : 0;
}

static __always_inline bool take_call(struct call *call) {
    __u64 thread = bpf_get_current_pid_tgid();
    struct call *found = is_watched() ? bpf_map_lookup_elem(&calls, &thread) : 0;
    if (!found)
        return false;
    *call = *found;
    bpf_map_delete_elem(&calls, &thread);
    return true;
}

static __always_inline int returned(struct pt_regs *regs, enum kind kind) {
    struct call call;
    int result = RESULT(regs);
    __u64 size = result;
    if (!take_call(&call) || result <= 0)
        return 0;
    if (call.count && bpf_probe_read_user(&size, sizeof size, (void *)call.count))
        return drop();
    struct owner owner = {call.ssl, bpf_get_current_pid_tgid() >> 32};
    struct session *session = session_of(regs, &owner);
    if (!session)
        return drop();
    __u64 *offset = kind == WROTE ? &session->wrote : &session->read;
    struct transfer rest = {head_of(kind, session->id, *offset), call.buffer, size};
    rest.head.tgid = owner.tgid;
    *offset += size;
    return bpf_loop((size + CHUNK_BYTES - 1) / CHUNK_BYTES, copy_chunk, &rest, 0) < 0 ? drop() : 0;
}

SEC("uprobe")
int tls_enter(struct pt_regs *regs) { return entered(regs, 0); }

SEC("uprobe")
int tls_enter_ex(struct pt_regs *regs) { return entered(regs, ARG4(regs)); }

SEC("uretprobe")
int tls_wrote(struct pt_regs *regs) { return returned(regs, WROTE); }

SEC("uretprobe")
int tls_read(struct pt_regs *regs) { return returned(regs, READ); }

static __always_inline int tell_of(__u64 ssl, enum kind kind, __u64 number) {
    struct owner owner = {ssl, bpf_get_current_pid_tgid() >> 32};
    struct session *session = bpf_map_lookup_elem(&sessions, &owner);
    if (!session)
        return 0;
    struct head head = head_of(kind, session->id, number);
    head.tgid = owner.tgid;
    if (kind == FREED)
        bpf_map_delete_elem(&sessions, &owner);
    return emit(&head, sizeof head);
}

// Only this tells the server's end of a session from a read that has to wait.
SEC("uretprobe")
int tls_failed(struct pt_regs *regs) {
    struct call call;
    int error = RESULT(regs);
    return take_call(&call) && error ? tell_of(call.ssl, FAILED, error) : 0;
}

SEC("uprobe")
int tls_free(struct pt_regs *regs) { return is_watched() ? tell_of(ARG1(regs), FREED, 0) : 0; }
