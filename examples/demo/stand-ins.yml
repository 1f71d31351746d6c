# A stand-in provider and an MCP server, and a proxy that trusts them. Never for a real deployment.
services:
  stand-ins:
    image: seamwitness
    pull_policy: never
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    command: python -m seamwitness.demo.containers stand-ins
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 2s
      start_period: 1m
    depends_on: [sink] # Which builds the image.
    networks: [outside]
    volumes: ["stand-in-certs:/demo"]

  proxy:
    depends_on:
      stand-ins: {condition: service_healthy}
    environment:
      SEAMWITNESS_UPSTREAM_CA: /demo/ca.pem
      SEAMWITNESS_CONNECT_TO: api.anthropic.com:443:stand-ins:8443,api.openai.com:443:stand-ins:8443
      SEAMWITNESS_ALLOW: stand-ins:8000
      SEAMWITNESS_ALLOW_PUBLIC: api.anthropic.com:443,api.openai.com:443
    volumes: ["stand-in-certs:/demo:ro"]

volumes:
  stand-in-certs:
