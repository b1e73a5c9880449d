# Kafka, ClickHouse and jobledger on one host. See docs/deployment.md.
#   (umask 077; echo "CLICKHOUSE_PASSWORD=$(openssl rand -hex 24)" > .env)
#   docker compose up --build --detach --wait
name: jobledger

x-jobledger: &jobledger
  image: jobledger:0.2.0
  restart: unless-stopped
  init: true
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  # The others share this one's loopback, so their unencrypted traffic crosses no network, the
  # host's users cannot reach Kafka, and each can restart alone.
  network:
    <<: *jobledger
    build: {context: ., dockerfile: deploy/Dockerfile}
    entrypoint: [sleep, infinity]
    ports:
      - 127.0.0.1:8080:8080 # the web page
      - 127.0.0.1:9464:9464 # metrics
    healthcheck:
      test: [CMD, "true"]

  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    network_mode: service:network
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://127.0.0.1:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://127.0.0.1:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      # With no other broker, only the disk keeps what was acknowledged.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "127.0.0.1:9092"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  clickhouse:
    image: clickhouse/clickhouse-server:26.10.4.207
    restart: unless-stopped
    network_mode: service:network
    environment:
      CLICKHOUSE_USER: jobledger
      CLICKHOUSE_PASSWORD: &password ${CLICKHOUSE_PASSWORD:?put a password in .env, as the top of docker-compose.yml shows}
      CLICKHOUSE_DEFAULT_ACCESS_MANAGEMENT: 1
    ulimits:
      nofile: 262144
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      test: [CMD, wget, --quiet, --spider, "http://127.0.0.1:8123/ping"]
      interval: 10s
      start_period: 60s

  jobledger:
    <<: *jobledger
    pull_policy: never
    network_mode: service:network
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    environment:
      CLICKHOUSE_PASSWORD: *password
    tmpfs: [/tmp]
    volumes:
      - jobledger:/var/lib/jobledger
      - ./deploy/compose/jobledger.toml:/etc/jobledger/jobledger.toml:ro
      # The folder, not the file: rotation replaces the file.
      - ${CONDOR_LOG:-/var/log/condor}:/var/log/condor:ro
    stop_grace_period: 90s
    healthcheck:
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:9464/readyz')"]
      interval: 10s
      start_period: 60s

volumes:
  kafka:
  clickhouse:
  jobledger:
