# Postgres, the API and workers. Needs Compose 2.24 or later, and two secrets in .env: see docs/deployment.md.
name: hyperfill

x-hyperfill: &hyperfill
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 20s
  env_file:
    - path: .env # any HYPERFILL_ setting
      required: false
  depends_on:
    postgres:
      condition: service_healthy

x-database: &database
  HYPERFILL_DATABASE_URL: postgresql://hyperfill@postgres:5432/hyperfill
  # Outside the URL, so that it may hold any character.
  PGPASSWORD: &password ${POSTGRES_PASSWORD:?choose a password and put it in .env}

services:
  postgres:
    image: docker.io/library/postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: hyperfill
      POSTGRES_DB: hyperfill
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image sets up a new database, it answers on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, hyperfill]
      interval: 2s
      retries: 30

  api:
    <<: *hyperfill
    command: [serve, --host, 0.0.0.0, --port, "8000", --workers, "0"]
    environment:
      <<: *database
      HYPERFILL_API_KEY: ${HYPERFILL_API_KEY:?choose a key and put it in .env}
    ports:
      - ${PUBLISH:-127.0.0.1:8000}:8000

  worker:
    <<: *hyperfill
    command: [worker]
    environment: *database
    healthcheck:
      test: [CMD, hyperfill, worker, --check]
      interval: 30s
      timeout: 20s
      start_period: 5m

volumes:
  database:
