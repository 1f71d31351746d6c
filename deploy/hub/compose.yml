# A hub with its database. See docs/hub.md. It needs two secrets, in a file `.env` beside this one.
name: seamwitness-hub

x-hardened: &hardened
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  stop_grace_period: 35s

x-health: &health
  interval: 5s
  timeout: 10s
  start_period: 1m

services:
  hub:
    <<: *hardened
    image: seamwitness
    pull_policy: never # It is built here. A registry's image of that name is someone else's.
    build: {context: ../.., dockerfile: sidecar/Dockerfile}
    command: seamwitness hub
    healthcheck:
      <<: *health
      test:
        - CMD
        - python
        - -c
        - | # Not urllib, which would follow the proxy variables that an engine may add.
          from http.client import HTTPConnection
          hub = HTTPConnection("127.0.0.1", 8471, timeout=5)
          hub.request("GET", "/healthz")
          raise SystemExit(hub.getresponse().status != 200)
    depends_on:
      database: {condition: service_healthy}
    environment:
      SEAMWITNESS_API_HOST: 0.0.0.0
      SEAMWITNESS_API_TOKEN: ${HUB_ADMIN_TOKEN:?set it in deploy/hub/.env}
      SEAMWITNESS_DATABASE: postgresql://seamwitness@database/seamwitness
      # Apart from the URL, in which some characters would need escaping.
      PGPASSWORD: ${HUB_DATABASE_PASSWORD:?set it in deploy/hub/.env}
    networks: [database, operators]
    ports: ["127.0.0.1:${HUB_PORT:-8471}:8471"] # Set HUB_PORT if a sidecar runs on this host too.
    volumes:
      - /tmp # On disk, for its cache.

  database:
    <<: *hardened
    image: postgres:17
    user: postgres # As root, its entry point would need capabilities to become that user.
    # Over TCP, since the server that sets up a new database listens only on its socket.
    healthcheck: {<<: *health, test: [CMD, pg_isready, --host, 127.0.0.1, --username, seamwitness]}
    environment:
      POSTGRES_USER: seamwitness
      POSTGRES_PASSWORD: ${HUB_DATABASE_PASSWORD:?set it in deploy/hub/.env}
      POSTGRES_INITDB_ARGS: --data-checksums
    networks: [database]
    shm_size: 256mb
    volumes:
      - database:/var/lib/postgresql/data
    tmpfs: ["/tmp:mode=1777", "/var/run/postgresql:mode=1777"]

networks:
  database:
    internal: true
    # Otherwise the host has an address here, and its users reach the database.
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
  operators:

volumes:
  database:
