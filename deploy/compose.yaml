# docker compose -f deploy/compose.yaml up --build
# Add `--profile monitoring` before `up` for Prometheus and Grafana. Every published port is on loopback.
name: turnstream

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]

  redis:
    image: redis:8.8-alpine
    command: [redis-server, --appendonly, "yes", --maxmemory-policy, noeviction]
    ports: ["127.0.0.1:6379:6379"]
    volumes: ["redis:/data"]

  # It waits for Kafka and Redis by itself. `--scale worker=2` adds another.
  worker:
    build: {context: .., dockerfile: deploy/Dockerfile}
    image: turnstream
    depends_on: [kafka, redis]
    restart: unless-stopped
    environment:
      TURNSTREAM_BROKER: kafka:19092
      TURNSTREAM_REDIS_URL: redis://redis:6379
      TURNSTREAM_HTTP_HOST: 0.0.0.0 # for Prometheus; the port is not published
      # These come from your shell, if they are set there.
      TURNSTREAM_MAPPING:
      TURNSTREAM_REKEY:
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]

  prometheus:
    profiles: [monitoring]
    image: prom/prometheus:v3.16.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./monitoring:/etc/prometheus:ro"]

  grafana:
    profiles: [monitoring]
    image: grafana/grafana:13.3.1
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./monitoring/grafana-source.yaml:/etc/grafana/provisioning/datasources/turnstream.yaml:ro
      - ./monitoring/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/turnstream.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboards/turnstream.json:ro

volumes:
  kafka:
  redis:
