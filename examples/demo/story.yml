# The demo's two agents, and the operator who opens their runs and reads the reports.
x-part: &part
  image: seamwitness
  pull_policy: never
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  tmpfs: ["/tmp:mode=1777"]

x-agent: &agent
  <<: *part
  networks: [agents]
  dns: 127.0.0.1
  depends_on:
    proxy: {condition: service_healthy}

services:
  honest:
    <<: *agent
    command: python -m seamwitness.demo.containers honest
    healthcheck: {test: test -S /demo/honest, interval: 1s, start_period: 1m}
    volumes: ["certs:/certs:ro", "honest-ledger:/ledger", "proxy-urls:/demo"]

  liar:
    <<: *agent
    command: python -m seamwitness.demo.containers liar
    healthcheck: {test: test -S /demo/liar, interval: 1s, start_period: 1m}
    volumes: ["certs:/certs:ro", "liar-ledger:/ledger", "proxy-urls:/demo"]

  demo:
    <<: *part
    command: seamwitness demo --in-containers
    depends_on:
      api: {condition: service_healthy}
      honest: {condition: service_healthy}
      liar: {condition: service_healthy}
    networks: [operators]
    volumes:
      - log:/data:ro
      - content-key:/data/content-key:ro
      - api-token:/data/api:ro
      - proxy-urls:/demo:ro

  api:
    environment: {SEAMWITNESS_API_PORT: 8471}
    restart: "no"
    ports: !reset [] # A real deployment may have the host's port.
    volumes: ["honest-ledger:/ledgers/honest:ro", "liar-ledger:/ledgers/liar:ro"]

  # A demo does not come back after a reboot.
  sink: {restart: "no"}
  proxy: {restart: "no"}

volumes:
  honest-ledger:
  liar-ledger:
  proxy-urls:
