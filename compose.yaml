# Untested: no container engine was at hand. Set PGPASSWORD and PUBLIC_URL, which the workers must reach too.
x-broker: &broker
  build: .
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on: [state, catalogue, queue]
  volumes: ["shared:/shared"]
  environment:
    PGPASSWORD: ${PGPASSWORD:?}
    HYDROBROKER_PUBLIC_URL: ${PUBLIC_URL:?}
    HYDROBROKER_STATE_URL: postgresql://postgres@state/postgres
    HYDROBROKER_CATALOGUE_URL: http://catalogue:9200/hydrobroker
    HYDROBROKER_QUEUE_URL: redis://queue:6379
    HYDROBROKER_STORAGE_URL: file:///shared

services:
  web:
    <<: *broker
    command: serve --workers 2
    ports: ["127.0.0.1:8000:8000"]
  worker:
    <<: *broker
    command: worker
  state:
    image: postgres:15.3
    environment: {POSTGRES_PASSWORD: "${PGPASSWORD:?}"}
    volumes: ["state:/var/lib/postgresql/data"]
  catalogue:
    image: opensearchproject/opensearch:2.19.1
    environment: {discovery.type: single-node, DISABLE_SECURITY_PLUGIN: "true", DISABLE_INSTALL_DEMO_CONFIG: "true"}
    volumes: ["catalogue:/usr/share/opensearch/data"]
  queue:
    image: redis:7.0

volumes: {shared: {}, state: {}, catalogue: {}}
