# After docker-compose.yml: observes the containers whose `cgroup_parent` is KERNEL_CGROUP.
# See docs/deploy.md.
services:
  kernel:
    image: seamwitness-kernel
    pull_policy: never
    build: {context: ., dockerfile: sidecar/kernel.Dockerfile}
    read_only: true
    cap_drop: [ALL]
    cap_add:
      - BPF # To load the probes.
      - PERFMON # For those on tracepoints.
      - NET_ADMIN # For those on the cgroup's packets.
      - DAC_OVERRIDE # The sink's socket is user 10001's.
    security_opt: ["no-new-privileges:true"]
    pid: host # Or each process in the trace has the number 0.
    restart: unless-stopped
    command: >-
      seamwitness kernel watch ${KERNEL_CGROUP:-seamwitness.slice} --create
      --agent=${KERNEL_AGENT:-default} --proxy=proxy:8080 --apart
    healthcheck:
      # It connects to the sink once its probes are attached.
      test: [CMD, grep, -q, sink.sock, /proc/net/unix]
      interval: 2s
      start_period: 1m
    depends_on:
      sink: {condition: service_healthy}
      proxy: {condition: service_started}
    networks: [agents] # To look up the proxy's address there. It listens on no port.
    dns: 127.0.0.1
    volumes:
      - /sys/fs/cgroup:/sys/fs/cgroup # Writable for --create.
      - kernel-socket:/data/sockets/kernel:ro
