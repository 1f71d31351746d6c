# After docker-compose.yml: observes the containers whose `cgroup_parent` is seamwitness.slice.
services:
  kernel:
    image: seamwitness-kernel
    pull_policy: never
    build: {context: ., dockerfile: sidecar/kernel.Dockerfile}
    read_only: true
    cap_drop: [ALL]
    cap_add:
      - BPF
      - PERFMON
      - NET_ADMIN
      - DAC_OVERRIDE
    security_opt: ["no-new-privileges:true"]
    cgroup: host
    pid: host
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
      - /sys/fs/cgroup:/sys/fs/cgroup
      - kernel-socket:/data/sockets/kernel:ro
