# The demo, as a project of its own: it shares no key, CA or log with a real deployment.
#
#   docker compose -f examples/demo/compose.yml run --rm --build demo
#   docker compose -f examples/demo/compose.yml down --volumes
name: seamwitness-demo

include:
  - path: [../../docker-compose.yml, stand-ins.yml, story.yml]
