# A server, and the simulated robot that streams to it. See docs/container.md.
name: horde

x-common: &common
  build:
    context: ..
    dockerfile: docker/Dockerfile
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    HORDE_TOKEN: ${HORDE_TOKEN:?set HORDE_TOKEN to a secret of your own}
    HORDE_READ_TOKEN: ${HORDE_READ_TOKEN:-}

services:
  server:
    <<: *common
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    restart: unless-stopped
    stop_grace_period: 2m  # For the last checkpoint.

  robot:
    <<: *common
    command: [demo, --url, "http://server:8000"]
    depends_on:
      server: {condition: service_healthy}
    healthcheck: {disable: true}

volumes:
  data:
