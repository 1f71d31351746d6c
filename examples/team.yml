# Two Claude Code agents and a Python one, each with its own uid. See docs/handover.md.
# No container of the sidecar mounts anything of theirs: they hand their ledgers over.
x-agent: &agent
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  dns: 127.0.0.1 # Keeps the engine from forwarding lookups, which would be a way out.

x-claude: &claude
  <<: *agent
  image: my-claude-code
  profiles: [agents] # Started with `docker compose run`.
  environment: {HOME: /home/agent}

# On the agent's side: it has the agent's uid and proxy token, and sees only its transcripts.
x-pusher: &pusher
  <<: *agent
  image: seamwitness
  read_only: true
  restart: unless-stopped
  stop_grace_period: 20s # For the last push.
  command: seamwitness ledger push --follow /ledger
  depends_on:
    proxy: {condition: service_healthy}

services:
  coder:
    <<: *claude
    user: "1001:1001"
    env_file: [coder.env, coder-secrets.env]
    networks: [coder]
    depends_on: [coder-pusher] # Which therefore stops after it, and sends the totals.
    volumes:
      - certs:/certs:ro
      - coder-home:/home/agent
      - coder-transcripts:/home/agent/.claude/projects

  coder-pusher:
    <<: *pusher
    user: "1001:1001"
    hostname: coder # So that a new container takes over from the old one.
    env_file: coder.env
    networks: [coder]
    volumes: ["certs:/certs:ro", "coder-transcripts:/ledger:ro"]

  reviewer:
    <<: *claude
    user: "1002:1002"
    env_file: [reviewer.env, reviewer-secrets.env]
    networks: [reviewer]
    depends_on: [reviewer-pusher]
    volumes:
      - certs:/certs:ro
      - reviewer-home:/home/agent
      - reviewer-transcripts:/home/agent/.claude/projects

  reviewer-pusher:
    <<: *pusher
    user: "1002:1002"
    hostname: reviewer
    env_file: reviewer.env
    networks: [reviewer]
    volumes: ["certs:/certs:ro", "reviewer-transcripts:/ledger:ro"]

  # Its OpenTelemetry exporter sends straight to the intake.
  analyst:
    <<: *agent
    image: my-python-agent
    profiles: [agents]
    user: "1003:1003"
    env_file: [analyst.env, analyst-secrets.env]
    networks: [analyst]
    depends_on:
      proxy: {condition: service_healthy}
    volumes: ["certs:/certs:ro"]

  proxy:
    networks: [coder, reviewer, analyst]

# One each, since agents on one network could reach each other unrecorded.
networks:
  coder: &own
    internal: true
    driver_opts: {com.docker.network.bridge.inhibit_ipv4: "true"}
  reviewer: *own
  analyst: *own

volumes:
  coder-home:
  coder-transcripts:
  reviewer-home:
  reviewer-transcripts:
