# One machine: the API, workers and Redis.
#
#   docker compose up --detach --scale worker=4
#   docker compose exec api cat /data/api-key
#
# LABELFLIP_* settings go in a file named .env beside this one. docs/deployment.md lists them.
name: labelflip

x-labelflip: &labelflip
  build: .
  pull_policy: build  # Otherwise `up` would keep the old image after an upgrade.
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - {path: .env, required: false}
  # These outrank the file, so each one first looks for a value in it.
  environment:
    LABELFLIP_DATA_DIR: ${LABELFLIP_DATA_DIR:-/data}
    LABELFLIP_REDIS_URL: ${LABELFLIP_REDIS_URL:-redis://redis:6379/0}
  volumes: ["data:${LABELFLIP_DATA_DIR:-/data}"]
  depends_on:
    redis: {condition: service_healthy}

x-checks: &checks
  interval: 10s
  timeout: 5s
  start_period: 60s

services:
  api:
    <<: *labelflip
    ports: ["127.0.0.1:8000:8000"]
    networks:
      default: {aliases: [labelflip.internal]}  # Label Studio refuses a webhook's host if it has no dot.
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as web; web.build_opener(web.ProxyHandler({})).open('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *labelflip
    command: [labelflip, worker, --health-file, /tmp/healthy]
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "find /tmp/healthy -mmin -1 | grep -q ."]

  redis:
    image: redis:7.4.6-alpine
    # It saves nothing: jobs that it loses are queued again from the database.
    command: [redis-server, --save, ""]
    restart: unless-stopped
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]

volumes:
  data:
