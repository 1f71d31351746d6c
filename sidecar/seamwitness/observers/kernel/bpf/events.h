// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What the probes share. events.py reads these structs; keep the two in step.
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "kernel.h"

#define MAX_NESTING 32

enum kind {
    FORKED, STARTED, EXITED, DELETED, LEFT, MAPPED,
    TRIED, SENT, CLOSED,
    SESSION, WROTE, READ, FAILED, FREED,
};

struct head {
    __u32 kind;
    __u32 size; // Of what follows.
    __u32 pid;  // As the observer sees it, or 0.
    __u32 tgid; // As the machine does.
    __u64 time;
    __u64 id;     // A socket's or a session's.
    __u64 number; // Its meaning depends on the kind.
};

const volatile struct { __u64 cgroup, pid_namespace; } target = {};

struct { __uint(type, BPF_MAP_TYPE_RINGBUF); } ring SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} watched SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u64);
} drops SEC(".maps");

static __always_inline bool is_watched(void) {
    return bpf_current_task_under_cgroup(&watched, 0) == 1;
}

static __always_inline int drop(void) {
    __u32 first = 0;
    __u64 *count = bpf_map_lookup_elem(&drops, &first);
    if (count)
        __sync_fetch_and_add(count, 1);
    return 0;
}

static __always_inline struct task_struct *current(void) {
    return (void *)bpf_get_current_task();
}

static __noinline __u32 visible_pid(struct task_struct *task) {
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    unsigned int deepest = BPF_CORE_READ(pid, level);
    for (unsigned int level = 0; level <= deepest && level < 8; level++) {
        struct upid *one = (void *)pid + bpf_core_field_offset(pid->numbers) +
                           level * bpf_core_type_size(struct upid);
        if (BPF_CORE_READ(one, ns, ns.inum) == target.pid_namespace)
            return BPF_CORE_READ(one, nr);
    }
    return 0;
}

static __always_inline struct head head_of(enum kind kind, __u64 id, __u64 number) {
    return (struct head){.kind = kind, .time = bpf_ktime_get_ns(), .id = id, .number = number};
}

// The observer looks ten times a second. To wake it each time would cost the agent more.
static __always_inline int emit(void *event, __u64 size) {
    return bpf_ringbuf_output(&ring, event, size, BPF_RB_NO_WAKEUP) ? drop() : 0;
}
