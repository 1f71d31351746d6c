# The sidecar on a host of its own, for agents elsewhere. See docs/deploy.md.
services:
  sink:
    environment:
      SEAMWITNESS_EGRESS_ENFORCED: "false" # Nothing here keeps an agent from going around.
      SEAMWITNESS_REQUIRE_RUN: "true" # Otherwise the published port is an open proxy.

  proxy:
    ports: ["8080:8080"]

  api:
    environment:
      SEAMWITNESS_API_TLS_CERT: /data/api/tls.pem
      SEAMWITNESS_PROXY_ADDRESS: ${SIDECAR_HOST:?set it to this host's name}:8080
      SEAMWITNESS_LEDGERS: "" # They are pushed or uploaded. With a folder, each would be missed there.
    ports: !override ["${SEAMWITNESS_API_PORT:-8471}:${SEAMWITNESS_API_PORT:-8471}"]
