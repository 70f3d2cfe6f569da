# The variables come from a file .env beside this one. See docs/deployment.md.
name: audit-assets

x-process: &process
  build: {context: .., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    AUDIT_ASSETS_PROJECT: /etc/audit-assets/project
    AUDIT_ASSETS_TARGET: postgresql://audit_assets:${AUDIT_ASSETS_DB_PASSWORD:?}@postgres/warehouse
    AUDIT_ASSETS_JOURNAL_URL: postgresql://audit_assets:${AUDIT_ASSETS_DB_PASSWORD:?}@postgres/operations
    DAGSTER_POSTGRES_URL: postgresql+psycopg2://audit_assets:${AUDIT_ASSETS_DB_PASSWORD:?}@postgres/operations
    AUDIT_ASSETS_ALERT_URLS: ${AUDIT_ASSETS_ALERT_URLS:-}
    AUDIT_ASSETS_HEARTBEAT_URL: ${AUDIT_ASSETS_HEARTBEAT_URL:-}
    AUDIT_ASSETS_UI_URL: ${AUDIT_ASSETS_UI_URL:-}
    # The UI ends a run through a socket in the daemon's temporary folder, so the two share one.
    TMPDIR: /var/lib/audit-assets/tmp
  volumes:
    - tmp:/var/lib/audit-assets/tmp
    - ${PROJECT_DIR:?}:/etc/audit-assets/project:ro
    - ${DATA_DIR:?}:/var/lib/audit-assets/data
    - dagster-logs:/var/lib/audit-assets/dagster
    - ./dagster.yaml:/var/lib/audit-assets/dagster/dagster.yaml:ro

x-health: &health
  interval: 30s
  timeout: 20s
  start_period: 2m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    user: postgres
    shm_size: 1gb
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
      AUDIT_ASSETS_DB_PASSWORD: ${AUDIT_ASSETS_DB_PASSWORD:?}
    ports: ["127.0.0.1:5432:5432"]
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    healthcheck:
      <<: *health
      interval: 5s
      test: [CMD, pg_isready, --host, 127.0.0.1]

  daemon:
    <<: *process
    command:
      - sh
      - -c
      - python deploy/end_orphaned_runs.py && exec dagster-daemon run --workspace workspace.yaml
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, deploy/health.py, daemon]

  webserver:
    <<: *process
    command:
      - sh
      - -c
      - python deploy/check_storage_url.py && exec dagster-webserver --host 0.0.0.0 --workspace workspace.yaml
    # The UI has no login, so it is published on the host's loopback only.
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      daemon: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, python, deploy/health.py, webserver]

  # It waits for nothing: a database that does not come up is something it must report.
  watchdog:
    <<: *process
    command: [audit-assets, watchdog, --expect-daemon]
    healthcheck:
      <<: *health
      test: [CMD, python, deploy/health.py, watchdog]

volumes:
  postgres:
  dagster-logs:
  tmp:
