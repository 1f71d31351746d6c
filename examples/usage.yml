# After docker-compose.yml: watches what a key is billed. Put the provider's admin key into ./admin.key.
services:
  usage:
    image: seamwitness
    pull_policy: never
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    command:
      - seamwitness
      - usage
      - watch
      - ${USAGE_PROVIDER:-anthropic}
      - ${USAGE_KEY_ID:?give the id of the agent's key}
      - --agent=${USAGE_AGENT:-default}
      - --admin-key-file=/run/secrets/admin_key
    depends_on:
      sink: {condition: service_healthy}
    networks: [usage] # Shared with nobody: neither the agent nor the proxy is near the admin key.
    secrets: [admin_key]
    volumes:
      - log:/data:ro
      - api-socket:/data/sockets/api:ro
    tmpfs: ["/tmp:mode=1777"]

networks:
  usage:

secrets:
  admin_key:
    file: ${ADMIN_KEY_FILE:-./admin.key} # The containers' user must be able to read it.
