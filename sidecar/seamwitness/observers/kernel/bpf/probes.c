// SPDX-License-Identifier: MIT OR GPL-2.0-only
// One copy is loaded for each cgroup, so each has its own ring and its own count of drops.
// No probe ever refuses or changes anything.

#include "events.h"
#include "processes.h"
#include "sockets.h"
#include "tls.h"

// The kernel lets only a program with such a licence read a process's memory.
char LICENSE[] SEC("license") = "Dual MIT/GPL";
