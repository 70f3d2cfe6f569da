# Build from the repository's root: docker build -f deploy/Dockerfile .
FROM python:3.11-slim-bookworm

WORKDIR /opt/audit-assets
COPY pyproject.toml constraints.txt README.md LICENSE workspace.yaml ./
COPY audit_assets audit_assets
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && rm -r audit_assets \
    && useradd --uid 10001 --create-home audit-assets \
    && install -d -o audit-assets /var/lib/audit-assets/data /var/lib/audit-assets/dagster \
        /var/lib/audit-assets/tmp
COPY deploy/check_storage_url.py deploy/health.py deploy/end_orphaned_runs.py deploy/
COPY deploy/dagster.yaml /var/lib/audit-assets/dagster/

ENV AUDIT_ASSETS_DATA_DIR=/var/lib/audit-assets/data \
    DAGSTER_HOME=/var/lib/audit-assets/dagster \
    DAGSTER_DISABLE_TELEMETRY=1 \
    PYTHONUNBUFFERED=1
USER 10001
CMD ["audit-assets", "status"]
