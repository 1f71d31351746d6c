// SPDX-License-Identifier: MIT OR GPL-2.0-only
// The fields that the probes read. libbpf finds their offsets in the running kernel's BTF.
#pragma once

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common { unsigned int inum; };
struct pid_namespace { struct ns_common ns; };
struct upid { int nr; struct pid_namespace *ns; };
struct pid { unsigned int level; struct upid numbers[1]; };

struct kernfs_node { __u64 id; };
struct cgroup_subsys_state { struct cgroup *cgroup; struct cgroup_subsys_state *parent; };
struct cgroup { struct cgroup_subsys_state self; struct kernfs_node *kn; };
struct css_set { struct cgroup *dfl_cgrp; };

struct qstr { const unsigned char *name; };
struct dentry { struct dentry *d_parent; struct qstr d_name; };
struct vfsmount { struct dentry *mnt_root; };
struct mount { struct mount *mnt_parent; struct dentry *mnt_mountpoint; struct vfsmount mnt; };
struct path { struct vfsmount *mnt; struct dentry *dentry; };
struct file { struct path f_path; };
struct fdtable { unsigned int max_fds; struct file **fd; };
struct files_struct { struct fdtable *fdt; };
struct fs_struct { struct path root, pwd; };

struct tcp_sock { __u32 rcv_nxt, copied_seq; };

typedef struct { int counter; } atomic_t;
struct signal_struct { atomic_t live; int group_exit_code; };
struct mm_struct { unsigned long arg_start, arg_end; };
struct linux_binprm { const char *filename; };

struct task_struct {
    int pid, tgid;
    char comm[16];
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    struct mm_struct *mm;
    struct fs_struct *fs;
    struct files_struct *files;
    struct css_set *cgroups;
};

#if defined(FOR_x86_64)
struct pt_regs { unsigned long ax, orig_ax, di, si, dx, cx, r8; };
#define ARG1(r) (r)->di
#define ARG2(r) (r)->si
#define ARG3(r) (r)->dx
#define ARG4(r) (r)->cx
#define RESULT(r) (r)->ax
#define SYSCALL(r) (r)->orig_ax
#define SYSCALL_ARG1(r) (r)->di
#define SYSCALL_ARG5(r) (r)->r8
enum { MMAP = 9, RMDIR = 84, UNLINK = 87, UNLINKAT = 263 };
#elif defined(FOR_aarch64)
struct pt_regs { __u64 regs[31], orig_x0; int syscallno; };
#define ARG1(r) (r)->regs[0]
#define ARG2(r) (r)->regs[1]
#define ARG3(r) (r)->regs[2]
#define ARG4(r) (r)->regs[3]
#define RESULT(r) (r)->regs[0]
#define SYSCALL(r) (r)->syscallno
#define SYSCALL_ARG1(r) (r)->orig_x0
#define SYSCALL_ARG5(r) (r)->regs[4]
enum { MMAP = 222, RMDIR = -2, UNLINK = -3, UNLINKAT = 35 }; // It has only unlinkat.
#else
#error "the probes are for x86-64 and arm64"
#endif

#pragma clang attribute pop
