# A stack for trying Millrace on one machine. Nothing in it asks for a password, so its ports are
# published on loopback only.
#
#   docker compose up -d --build
#   curl localhost:8083/connectors/events/status
#   curl localhost:8123 -d 'SELECT * FROM events'
#   docker compose up -d --scale worker=5 worker
#   docker compose down -v
name: millrace

x-health: &health
  interval: 5s
  timeout: 10s
  retries: 60

x-worker: &worker
  build:
    context: .
    dockerfile: deploy/Dockerfile
  command:
    - worker
    - --listen=0.0.0.0:8083
    - --no-auth
    - --allowed-hosts=api
    - --etcd=http://etcd:2379
    - --kafka=kafka:19092
  read_only: true
  restart: unless-stopped
  stop_grace_period: 30s
  depends_on:
    etcd: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8083/readyz"]

x-clickhouse: &clickhouse
  image: clickhouse/clickhouse-server:26.7.2
  depends_on:
    keeper: {condition: service_healthy}
  healthcheck:
    <<: *health
    # While it runs events.sql, the server listens only on loopback and is not yet ready.
    test: [CMD-SHELL, 'wget -q -O /dev/null "http://$$(hostname):8123/ping"']

services:
  # A worker like the others, with a fixed port. Any worker answers for the whole cluster.
  api:
    <<: *worker
    ports: ["127.0.0.1:8083:8083"]

  worker:
    <<: *worker
    deploy:
      replicas: 2

  etcd:
    image: quay.io/coreos/etcd:v3.7.4
    command:
      - etcd
      - --data-dir=/data
      - --listen-client-urls=http://0.0.0.0:2379
      - --advertise-client-urls=http://etcd:2379
      # Each batch is a write, and etcd keeps every revision unless told otherwise.
      - --auto-compaction-retention=5m
    volumes: [etcd:/data]
    healthcheck:
      <<: *health
      test: [CMD, etcdctl, endpoint, health]

  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: [kafka:/var/lib/kafka/data]
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  keeper:
    image: clickhouse/clickhouse-keeper:26.7.2
    volumes:
      - ./deploy/compose/keeper.xml:/etc/clickhouse-keeper/keeper_config.xml:ro
      - keeper:/var/lib/clickhouse
    healthcheck:
      <<: *health
      test: [CMD-SHELL, "echo ruok | nc -w 2 127.0.0.1 9181 | grep -q imok"]

  clickhouse-1:
    <<: *clickhouse
    hostname: clickhouse-1
    ports: ["127.0.0.1:8123:8123"]
    environment: {CLICKHOUSE_SKIP_USER_SETUP: 1, REPLICA: clickhouse-1}
    volumes:
      - ./deploy/compose/replica.xml:/etc/clickhouse-server/config.d/replica.xml:ro
      - ./deploy/compose/events.sql:/docker-entrypoint-initdb.d/events.sql:ro
      - clickhouse-1:/var/lib/clickhouse

  clickhouse-2:
    <<: *clickhouse
    hostname: clickhouse-2
    ports: ["127.0.0.1:8124:8123"]
    environment: {CLICKHOUSE_SKIP_USER_SETUP: 1, REPLICA: clickhouse-2}
    volumes:
      - ./deploy/compose/replica.xml:/etc/clickhouse-server/config.d/replica.xml:ro
      - ./deploy/compose/events.sql:/docker-entrypoint-initdb.d/events.sql:ro
      - clickhouse-2:/var/lib/clickhouse

  # These two run once: a topic with a few events, and the connector that loads it.
  example-topic:
    image: apache/kafka:4.4.0
    depends_on:
      kafka: {condition: service_healthy}
    volumes: [./deploy/compose/events.ndjson:/events.ndjson:ro]
    working_dir: /opt/kafka/bin
    command:
      - sh
      - -ec
      - |
        ./kafka-topics.sh --bootstrap-server kafka:19092 --list | grep -qx events && exit
        ./kafka-topics.sh --bootstrap-server kafka:19092 --create --topic events --partitions 12
        ./kafka-console-producer.sh --bootstrap-server kafka:19092 --topic events </events.ndjson

  example-connector:
    image: curlimages/curl:8.15.0
    depends_on:
      api: {condition: service_healthy}
      clickhouse-1: {condition: service_healthy}
      clickhouse-2: {condition: service_healthy}
      example-topic: {condition: service_completed_successfully}
    volumes: [./deploy/compose/events.json:/events.json:ro]
    command: [-sS, --fail-with-body, -X, PUT, --json, "@/events.json", "http://api:8083/connectors/events/config"]

volumes:
  etcd:
  kafka:
  keeper:
  clickhouse-1:
  clickhouse-2:
