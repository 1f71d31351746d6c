// SPDX-License-Identifier: MIT OR GPL-2.0-only
// What leaves the cgroup's sockets. Packets tell that however they were sent, io_uring included.
// The kernel runs these programs only for the cgroup that they are attached to.
#pragma once

#include "events.h"

#define PASS 1
#define LOOPBACK 1
#define TCP 6
#define UDP 17
#define STREAM 1
#define DATAGRAM 2
#define RAW 3
#define INET 2
#define ICMP 1
#define ICMP6 58
#define FIN 1
#define SYN 2
#define RST 4
#define FIRST_PACKETS 3 // Enough for a CONNECT, its retry and a TLS hello.
#define PAYLOAD_BYTES 2048
#define REPEAT_NS 50000000

struct peer {
    __u32 address[4]; // IPv4 is mapped into IPv6.
    __u16 port, own_port;
    __u8 protocol, inbound, padding[2];
    char program[16];
};

struct flow {
    struct peer peer;
    __u64 told;
    __u32 pid, tgid;
    __u8 packets, tried, inside, quit, closed;
};

// An accepted socket starts with a copy of its listener's.
struct {
    __uint(type, BPF_MAP_TYPE_SK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC | BPF_F_CLONE);
    __type(key, int);
    __type(value, struct flow);
} flows SEC(".maps");

struct packet {
    struct bpf_sock_tuple tuple;
    __u32 to[4];
    __u32 payload; // Where it begins.
    __u16 port;
    __u8 protocol, flags, is_ipv6, is_forged;
};

struct contact {
    struct head head;
    struct peer peer;
};

struct greeting {
    struct contact contact;
    char payload[PAYLOAD_BYTES];
};

static __always_inline void map_ipv4(__u32 *to, __u32 address) {
    to[0] = to[1] = 0;
    to[2] = bpf_htonl(0xffff);
    to[3] = address;
}

static __always_inline void parse(struct __sk_buff *skb, __u32 type, struct packet *packet) {
    __u8 ip[10] = {}, ports[14] = {};
    __u32 at = 40;
    bpf_skb_load_bytes(skb, 0, ip, sizeof ip);
    if ((packet->is_ipv6 = ip[0] >> 4 == 6)) {
        bpf_skb_load_bytes(skb, 8, &packet->tuple.ipv6, 32);
        bpf_skb_load_bytes(skb, 24, packet->to, 16);
        bpf_skb_load_bytes(skb, at, &packet->tuple.ipv6.sport, 4);
        packet->protocol = ip[6];
    } else {
        at = (ip[0] & 15) * 4;
        bpf_skb_load_bytes(skb, 12, &packet->tuple.ipv4, 8);
        bpf_skb_load_bytes(skb, at, &packet->tuple.ipv4.sport, 4);
        map_ipv4(packet->to, packet->tuple.ipv4.daddr);
        packet->protocol = ip[9];
    }
    packet->payload = skb->len;
    if (packet->protocol == TCP && type == STREAM) {
        bpf_skb_load_bytes(skb, at, ports, sizeof ports);
        packet->payload = at + (ports[12] >> 4) * 4;
        packet->flags = ports[13];
    } else if (packet->protocol == UDP && type == DATAGRAM) {
        bpf_skb_load_bytes(skb, at, ports, 4);
    } else {
        packet->is_forged = type == RAW && packet->protocol != ICMP && packet->protocol != ICMP6;
        packet->protocol = 0;
    }
    packet->port = ports[2] << 8 | ports[3];
}

enum receiver { NOBODY, OURS, OTHER };

static __always_inline enum receiver receiver(struct __sk_buff *skb, struct packet *packet) {
    if (skb->ifindex != LOOPBACK || packet->is_forged)
        return OTHER;
    struct bpf_sock_tuple *tuple = &packet->tuple;
    struct bpf_sock *sk = 0;
    __u32 size = packet->is_ipv6 ? sizeof tuple->ipv6 : sizeof tuple->ipv4;
    if (packet->protocol == TCP)
        sk = bpf_sk_lookup_tcp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
    else if (packet->protocol == UDP)
        sk = bpf_sk_lookup_udp(skb, tuple, size, BPF_F_CURRENT_NETNS, 0);
    if (!sk)
        return NOBODY;
    bool is_ours = false;
    for (int level = 0; level < MAX_NESTING && !is_ours; level++)
        is_ours = bpf_sk_ancestor_cgroup_id(sk, level) == target.cgroup;
    bpf_sk_release(sk);
    return is_ours ? OURS : OTHER;
}

// A TCP socket knows its peer as it was before any address translation.
static __always_inline void name_peer(struct bpf_sock *sk, struct packet *packet) {
    packet->port = bpf_ntohs(sk->dst_port);
    if (sk->family == INET) {
        map_ipv4(packet->to, sk->dst_ip4);
        return;
    }
    for (int word = 0; word < 4; word++)
        packet->to[word] = ((volatile struct bpf_sock *)sk)->dst_ip6[word];
}

static __always_inline bool is_same(struct peer *peer, struct packet *packet) {
    __u32 differs = peer->port ^ packet->port;
    for (int word = 0; word < 4; word++)
        differs |= peer->address[word] ^ packet->to[word];
    return !differs;
}

static __always_inline struct contact contact_of(struct flow *flow, enum kind kind, __u64 id) {
    struct contact contact = {head_of(kind, id, 0), flow->peer};
    contact.head.size = sizeof contact.peer;
    contact.head.pid = flow->pid;
    contact.head.tgid = flow->tgid;
    return contact;
}

static __always_inline int greet(struct __sk_buff *skb, struct contact *contact, __u32 at) {
    __u64 size = skb->len - at;
    struct greeting *event = bpf_ringbuf_reserve(&ring, sizeof *event, 0);
    if (!event)
        return drop();
    if (size > PAYLOAD_BYTES)
        size = PAYLOAD_BYTES;
    asm volatile("" : "+r"(size)); // So that the verifier sees the bounds on this very register.
    if (size < 1 || size > PAYLOAD_BYTES || bpf_skb_load_bytes(skb, at, event->payload, size))
        size = 0;
    event->contact = *contact;
    event->contact.head.size += size;
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return 0;
}

static __always_inline int leaving(struct __sk_buff *skb, struct bpf_sock *sk, struct flow *flow) {
    bool listens = sk->state == BPF_TCP_LISTEN;
    if (listens || sk->state == BPF_TCP_SYN_SENT) {
        // A socket can be disconnected, and used again.
        if (flow->told) {
            struct contact contact = contact_of(flow, CLOSED, bpf_get_socket_cookie(skb));
            emit(&contact, sizeof contact);
        }
        flow->told = flow->packets = flow->inside = flow->quit = 0;
        flow->peer.inbound = listens;
    }
    if (listens || flow->inside)
        return 0;
    struct packet packet = {};
    parse(skb, sk->type, &packet);
    bool is_tcp = packet.protocol == TCP, has_data = skb->len > packet.payload;
    if (is_tcp) {
        flow->quit |= packet.flags & FIN && sk->state == BPF_TCP_FIN_WAIT1;
        if (flow->told ? !has_data || flow->closed : packet.flags & RST)
            return 0;
        name_peer(sk, &packet);
    } else if (!packet.protocol && !flow->tgid && sk->type != STREAM && sk->type != DATAGRAM) {
        return 0; // A network namespace's own, as for neighbour discovery.
    }
    __u64 now = bpf_ktime_get_ns();
    bool is_first = has_data && flow->packets < FIRST_PACKETS;
    if (!(flow->told && is_same(&flow->peer, &packet))) {
        enum receiver who = receiver(skb, &packet);
        flow->inside = is_tcp && who == OURS;
        if (who != OTHER)
            return 0;
    } else if (!is_first && now < flow->told + REPEAT_NS) {
        return 0; // It is told again now and then, since a later run must hear of it too.
    }
    __builtin_memcpy(flow->peer.address, packet.to, sizeof packet.to);
    flow->peer.port = packet.port;
    flow->peer.own_port = sk->src_port;
    flow->peer.protocol = packet.protocol;
    struct contact contact = contact_of(flow, SENT, bpf_get_socket_cookie(skb));
    if (packet.flags & SYN && !has_data) {
        contact.head.kind = TRIED;
        return flow->tried++ ? 0 : emit(&contact, sizeof contact);
    }
    flow->told = now;
    contact.head.number = has_data;
    flow->packets += is_first;
    return is_first ? greet(skb, &contact, packet.payload) : emit(&contact, sizeof contact);
}

SEC("cgroup_skb/egress")
int sending(struct __sk_buff *skb) {
    struct bpf_sock *sk = skb->sk;
    if (!sk || !(sk = bpf_sk_fullsock(sk)))
        return PASS;
    struct flow *flow = bpf_sk_storage_get(&flows, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    if (!flow)
        drop();
    else
        leaving(skb, sk, flow);
    return PASS;
}

// A packet may leave while another process runs, so the owner is noted here.
SEC("cgroup/sock_create")
int creating(struct bpf_sock *sk) {
    struct flow *flow = bpf_sk_storage_get(&flows, sk, 0, BPF_SK_STORAGE_GET_F_CREATE);
    struct task_struct *task = current();
    if (flow) {
        flow->pid = visible_pid(task);
        flow->tgid = BPF_CORE_READ(task, tgid);
        BPF_CORE_READ_STR_INTO(&flow->peer.program, task, group_leader, comm);
    }
    return PASS;
}

SEC("cgroup/sock_release")
int closing(struct bpf_sock *sk) {
    struct flow *flow = bpf_sk_storage_get(&flows, sk, 0, 0);
    if (flow && (flow->told || flow->tried)) {
        struct contact contact = contact_of(flow, CLOSED, bpf_get_socket_cookie(sk));
        struct tcp_sock *tcp = (void *)sk;
        __u32 unread = BPF_CORE_READ(tcp, rcv_nxt) - BPF_CORE_READ(tcp, copied_seq); // A FIN is 1.
        contact.head.number = !flow->quit && sk->state != BPF_TCP_ESTABLISHED && unread <= 1;
        flow->closed = 1;
        emit(&contact, sizeof contact);
    }
    return PASS;
}
