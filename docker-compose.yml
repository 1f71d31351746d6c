# The sidecar, with each role in a container that mounts only its share. See docs/deploy.md.
name: seamwitness

x-role: &role
  image: seamwitness
  pull_policy: never # It is built here. A registry's image of that name is someone else's.
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 35s # More than --drain-seconds and twice --commit-seconds.

x-health: &health
  interval: 5s
  timeout: 10s
  start_period: 10m # Without a snapshot, as after an upgrade, the sink checks the whole log.

services:
  sink:
    <<: *role
    build: {context: ., dockerfile: sidecar/Dockerfile}
    command: seamwitness serve --role sink
    healthcheck: {<<: *health, test: [CMD, seamwitness, health, --role, sink]}
    environment:
      SEAMWITNESS_EGRESS_ENFORCED: "true"
      SEAMWITNESS_CERTS: /data/public # Not the certs volume, where the proxy could replace log.vkey.
    network_mode: none
    volumes:
      - log:/data
      - log-key:/data/keys
      - content-key:/data/content-key
      - received:/data/received # To erase from.
      - proxy-socket:/data/sockets/proxy
      - api-socket:/data/sockets/api
      - kernel-socket:/data/sockets/kernel # Or it would lie in `log`, within the API's reach.

  proxy:
    <<: *role
    command: seamwitness serve --role proxy
    healthcheck: {<<: *health, test: [CMD, seamwitness, health, --role, proxy]}
    depends_on: [sink]
    environment:
      SEAMWITNESS_PROXY_HOST: 0.0.0.0
      SEAMWITNESS_API_PORT: ${SEAMWITNESS_API_PORT:-8471} # Refused on every host.
    networks: [agents, outside]
    volumes:
      - ca:/data/ca
      - proxy-socket:/data/sockets/proxy:ro
      - certs:/certs
      - received:/data/received

  api:
    <<: *role
    command: seamwitness serve --role api
    healthcheck: {<<: *health, test: [CMD, seamwitness, health, --role, api]}
    depends_on: [sink]
    environment:
      SEAMWITNESS_API_HOST: 0.0.0.0
      SEAMWITNESS_API_PORT: ${SEAMWITNESS_API_PORT:-8471}
      SEAMWITNESS_PROXY_ADDRESS: proxy:8080
      SEAMWITNESS_LEDGERS: /ledgers
      SEAMWITNESS_WITNESS: ${SEAMWITNESS_WITNESS:-}
      SEAMWITNESS_WITNESS_QUORUM: ${SEAMWITNESS_WITNESS_QUORUM:-}
      SEAMWITNESS_WEBHOOK_URL: ${SEAMWITNESS_WEBHOOK_URL:-}
      SEAMWITNESS_WEBHOOK_SECRET: ${SEAMWITNESS_WEBHOOK_SECRET:-}
    networks: [operators]
    ports: ["127.0.0.1:${SEAMWITNESS_API_PORT:-8471}:${SEAMWITNESS_API_PORT:-8471}"]
    volumes:
      - log:/data:ro
      - content-key:/data/content-key:ro
      - api-token:/data/api
      - api-socket:/data/sockets/api:ro
      - received:/data/received:ro
      - ledger:/ledgers/default:ro
    tmpfs: ["/tmp:mode=1777"]

  # Only for `docker compose run`. See docs/backup.md.
  backup: &tool
    <<: *role
    profiles: [tools]
    restart: "no"
    entrypoint: [seamwitness, backup]
    network_mode: none
    logging: {driver: none} # Its output is the backup.
    volumes:
      - log:/data:ro
      - log-key:/data/keys:ro
      - content-key:/data/content-key:ro
      - ca:/data/ca:ro
      - api-token:/data/api:ro
      - received:/data/received:ro
      - /tmp # On disk, for the copy that is checked.

  restore:
    <<: *tool
    entrypoint: [seamwitness, restore]
    environment:
      SEAMWITNESS_CERTS: /data/public
    volumes:
      - log:/data
      - log-key:/data/keys
      - content-key:/data/content-key
      - ca:/data/ca
      - api-token:/data/api
      - received:/data/received

networks:
  agents:
    internal: true
    # Otherwise the host has an address here, and an agent reaches whatever the host listens on.
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
  outside:
  operators:

volumes:
  log:
  log-key:
  content-key:
  ca:
  certs:
  api-token:
  proxy-socket:
  api-socket:
  kernel-socket:
  ledger:
  received:
