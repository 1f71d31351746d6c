# After docker-compose.yml: observes the volume `work`, which your agent mounts at /work.
services:
  workspace:
    image: seamwitness
    pull_policy: never
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    command: seamwitness workspace watch /work --apart --agent=${WORKSPACE_AGENT:-default}
    depends_on:
      sink: {condition: service_healthy}
    network_mode: none
    volumes:
      - work:/work:ro
      - log:/data:ro
      - api-socket:/data/sockets/api:ro
    tmpfs: ["/tmp:mode=1777"]

volumes:
  work:
