# A witness, as a project of its own for another team to run. See docs/witnesses.md.
name: witness

services:
  witness:
    image: seamwitness
    pull_policy: never # It is built here. A registry's image of that name is someone else's.
    build: {context: .., dockerfile: sidecar/Dockerfile}
    command: >-
      seamwitness witness --data /data --log /logs --host 0.0.0.0
      --name ${WITNESS_NAME:?give the witness a name, such as witness.example.com}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8472/healthz')"]
      interval: 5s
      timeout: 10s
      start_period: 30s
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    ports: ["${WITNESS_PORT:-8472}:8472"]
    volumes:
      - witness:/data
      - ../trusted-logs:/logs:ro

volumes:
  witness:
