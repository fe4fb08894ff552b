# One server and two workers on PostgreSQL. In this folder, put the files to serve in flows/, and
# PGPASSWORD, STEPKEEP_TOKEN and the providers' keys in .env. Then: docker compose up --build
x-stepkeep: &stepkeep
  build: {context: .., dockerfile: deploy/Dockerfile}
  env_file: .env
  environment:
    STEPKEEP_STORE: postgres://stepkeep@db/stepkeep
  # A run's commands work in its file's folder, so every worker has that at the same path.
  volumes: ["./flows:/flows:ro"]
  depends_on: {db: {condition: service_healthy}}
  restart: unless-stopped
  # A write that is under way gets ten seconds to answer.
  stop_grace_period: 20s

services:
  db:
    image: postgres:17
    environment:
      POSTGRES_USER: stepkeep
      POSTGRES_PASSWORD: ${PGPASSWORD:?set it in .env}
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck: {test: [CMD, pg_isready, -h, 127.0.0.1, -U, stepkeep], interval: 2s, retries: 30}
    restart: unless-stopped
  server:
    <<: *stepkeep
    command: [serve, /flows, --listen, "0.0.0.0:7420"]
    ports: ["127.0.0.1:7420:7420"]
  worker:
    <<: *stepkeep
    deploy: {replicas: 2}

volumes:
  data:
