// SPDX-License-Identifier: MIT OR GPL-2.0-only
// Starts, exits and deletions. Raw tracepoints need neither kprobes nor tracefs.
#pragma once

#include "events.h"
#include "tls.h"

#define AT_FDCWD (-100)
#define PROT_EXEC 4
#define PATH_BYTES 1024
#define ARGUMENT_BYTES 2048
#define NAME_BYTES 256
#define TEXT_BYTES 4096

struct text {
    struct head head;
    char data[TEXT_BYTES];
};

// Too large for the stack. It is the task's, since a probe may be preempted.
struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct text);
} texts SEC(".maps");

// Once a process is moved, nothing else tells that it was ours.
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 32768);
    __type(key, __u32);
    __type(value, __u8);
} members SEC(".maps");

static __always_inline struct head head_for(struct task_struct *task, enum kind kind, __u64 n) {
    struct head head = head_of(kind, 0, n);
    head.pid = visible_pid(task);
    head.tgid = BPF_CORE_READ(task, tgid);
    return head;
}

static __always_inline int tell(struct task_struct *task, enum kind kind, __u64 number) {
    struct head head = head_for(task, kind, number);
    return emit(&head, sizeof head);
}

static __always_inline struct text *own_text(enum kind kind) {
    struct text *text = bpf_task_storage_get(&texts, bpf_get_current_task_btf(), 0,
                                             BPF_LOCAL_STORAGE_GET_F_CREATE);
    if (text)
        text->head = head_for(current(), kind, 0);
    return text;
}

static __always_inline int emit_text(struct text *text) {
    __u64 size = text->head.size;
    return size <= TEXT_BYTES ? emit(text, sizeof text->head + size) : drop();
}

static __noinline bool is_inside(struct task_struct *task) {
    struct cgroup *cgroup = BPF_CORE_READ(task, cgroups, dfl_cgrp);
    for (int depth = 0; cgroup && depth < MAX_NESTING; depth++) {
        if (BPF_CORE_READ(cgroup, kn, id) == target.cgroup)
            return true;
        cgroup = BPF_CORE_READ(cgroup, self.parent, cgroup);
    }
    return false;
}

// By the observer's number where it has one, so that it can add those that were there before.
static __always_inline __u32 member(struct task_struct *task) {
    return visible_pid(task) ?: -task->tgid;
}

static __always_inline int enrol(struct task_struct *task) {
    __u32 key = member(task);
    __u8 yes = 1;
    return bpf_map_update_elem(&members, &key, &yes, BPF_ANY) ? drop() : 0;
}

static __always_inline bool dismiss(struct task_struct *task) {
    __u32 key = member(task);
    return !bpf_map_delete_elem(&members, &key);
}

SEC("tp_btf/sched_process_fork")
int forked(__u64 *context) {
    struct task_struct *child = (void *)context[1];
    if (!is_watched() || child->pid != child->tgid)
        return 0;
    tell(child, FORKED, visible_pid(current()));
    if (!is_inside(child)) // clone3 can start it elsewhere.
        return tell(child, LEFT, 0);
    return enrol(child);
}

SEC("tp_btf/cgroup_attach_task")
int moved(__u64 *context) {
    struct task_struct *task = (void *)context[2];
    if (is_inside(task))
        return enrol(task);
    return dismiss(task) ? tell(task, LEFT, 0) : 0;
}

// The program's path and its arguments, each ended by a zero.
SEC("tp_btf/sched_process_exec")
int started(__u64 *context) {
    struct task_struct *task = (void *)context[0];
    struct linux_binprm *program = (void *)context[2];
    if (!is_watched())
        return 0;
    struct text *text = own_text(STARTED);
    if (!text)
        return drop();
    long used = bpf_probe_read_kernel_str(text->data, PATH_BYTES, program->filename);
    __u64 start = task->mm->arg_start, size = task->mm->arg_end - start;
    if (used < 0 || used > PATH_BYTES)
        return drop();
    if (size > ARGUMENT_BYTES) {
        size = ARGUMENT_BYTES;
        text->head.number = 1;
    }
    if (bpf_probe_read_user(text->data + used, size, (void *)start))
        return drop();
    text->head.size = used + size;
    return emit_text(text);
}

SEC("tp_btf/sched_process_exit")
int exited(__u64 *context) {
    struct task_struct *task = (void *)context[0];
    if (!is_watched())
        return 0;
    __u64 thread = bpf_get_current_pid_tgid();
    bpf_map_delete_elem(&calls, &thread);
    if (task->signal->live.counter)
        return 0;
    dismiss(task);
    return tell(task, EXITED, task->signal->group_exit_code);
}

static __always_inline struct file *open_file(struct task_struct *task, int descriptor) {
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = 0;
    if ((unsigned int)descriptor < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof file, BPF_CORE_READ(table, fd) + descriptor);
    return file;
}

struct climb {
    struct text *text;
    struct vfsmount *mount, *root_mount;
    struct dentry *folder, *root;
};

// Adds one folder's name. At the process's root, it sets `number`.
static long climb(__u32 step, struct climb *at) {
    struct text *text = at->text;
    struct dentry *folder = at->folder;
    struct vfsmount *mounted = at->mount;
    if (folder == at->root && mounted == at->root_mount)
        return text->head.number = 1;
    if (folder == BPF_CORE_READ(mounted, mnt_root)) {
        __u64 offset = bpf_core_field_offset(struct mount, mnt);
        struct mount *mount = (void *)mounted - offset;
        at->folder = BPF_CORE_READ(mount, mnt_mountpoint);
        at->mount = (void *)BPF_CORE_READ(mount, mnt_parent) + offset;
        return at->mount == mounted;
    }
    __u64 used = text->head.size;
    if (used > TEXT_BYTES - NAME_BYTES)
        return 1;
    long size = bpf_probe_read_kernel_str(text->data + used, NAME_BYTES,
                                          BPF_CORE_READ(folder, d_name.name));
    if (size < 0)
        return 1;
    text->head.size = used + size;
    at->folder = BPF_CORE_READ(folder, d_parent);
    return at->folder == folder;
}

// The path as it was given and, if it is relative, its folders from the innermost out.
static __noinline int deleted(int descriptor, const char *path) {
    struct text *text = own_text(DELETED);
    long used = text ? bpf_probe_read_user_str(text->data, PATH_BYTES, path) : -1;
    if (!text || used < 0)
        return drop();
    text->head.size = used;
    if (text->data[0] != '/') {
        struct task_struct *task = current();
        struct file *file = open_file(task, descriptor);
        struct fs_struct *fs = BPF_CORE_READ(task, fs);
        bool is_here = descriptor == AT_FDCWD;
        struct climb at = {
            .text = text,
            .mount = is_here ? BPF_CORE_READ(fs, pwd.mnt) : BPF_CORE_READ(file, f_path.mnt),
            .folder = is_here ? BPF_CORE_READ(fs, pwd.dentry) : BPF_CORE_READ(file, f_path.dentry),
            .root_mount = BPF_CORE_READ(fs, root.mnt),
            .root = BPF_CORE_READ(fs, root.dentry),
        };
        bpf_loop(256, climb, &at, 0);
    }
    return emit_text(text);
}

// The observer has only until the first handshake to put probes on a new copy of OpenSSL.
static __noinline int mapped(int descriptor) {
    struct file *file = open_file(current(), descriptor);
    char name[8] = {};
    bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
    if (bpf_strncmp(name, 6, "libssl") && bpf_strncmp(name, 5, "_ssl."))
        return 0;
    struct head head = head_for(current(), MAPPED, 0);
    bpf_ringbuf_output(&ring, &head, sizeof head, BPF_RB_FORCE_WAKEUP);
    return 0;
}

SEC("tp_btf/sys_exit")
int called(__u64 *context) {
    struct pt_regs *regs = (void *)context[0];
    long result = context[1], call = SYSCALL(regs);
    if (call == MMAP) {
        if (result > 0 && ARG3(regs) & PROT_EXEC && is_watched())
            mapped(SYSCALL_ARG5(regs));
    } else if (call == UNLINKAT) {
        if (!result && is_watched())
            deleted(SYSCALL_ARG1(regs), (void *)ARG2(regs));
    } else if ((call == UNLINK || call == RMDIR) && !result && is_watched()) {
        deleted(AT_FDCWD, (void *)SYSCALL_ARG1(regs));
    }
    return 0;
}
