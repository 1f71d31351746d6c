# A stdio MCP server that agents reach only through the proxy, at http://tools:8000/mcp.
# See docs/deploy.md.
services:
  tools:
    image: my-mcp-server
    pull_policy: never
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    command: seamwitness mcp host --host 0.0.0.0 --port 8000 -- ${MCP_COMMAND:?set it to the server's command}
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8000))"]
      interval: 5s
      start_period: 1m
    # Not `agents`, where calls would miss the proxy. Not `outside`, where a tool that fetches a
    # URL would be an agent's unrecorded way out.
    networks: [tools]
    dns: 127.0.0.1
    env_file: [{path: tools.env, required: false}] # Its own way out, through the proxy.
    volumes: ["certs:/certs:ro"]
    tmpfs: ["/tmp:mode=1777"]

  proxy:
    networks: [tools]
    environment:
      SEAMWITNESS_ALLOW: tools:8000

  api:
    environment:
      SEAMWITNESS_MCP_SERVER: tools=tools # The ledger's name for it, and its host.

networks:
  tools:
    internal: true
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
