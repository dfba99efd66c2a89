name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: golangci/golangci-lint-action@v8
        with: {version: v2.15.0}
      - uses: goreleaser/goreleaser-action@v6
        with: {version: v2.11.2, args: check}

  # The runner comes with Chrome, Helm, Java, Maven and npm.
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      MILLRACE_TEST_CLICKHOUSE: http://127.0.0.1:8123,http://127.0.0.1:8124
      MILLRACE_TEST_KAFKA_LAUNCHER: ${{ github.workspace }}/.ci/kafka
      MILLRACE_TEST_NO_SKIP: "1"
      MILLRACE_TEST_SLOW: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - name: Install promtool
        run: |
          docker run --rm --entrypoint cat prom/prometheus:v3.5.0 /bin/promtool >"$RUNNER_TEMP/promtool"
          sudo install "$RUNNER_TEMP/promtool" /usr/local/bin
      - name: Start the compose stack
        run: docker compose up --detach --build
      - name: Wait for its example to load
        run: |
          # shellcheck disable=SC2016 # the inner shell expands it
          timeout 120 sh -c 'until [ "$(curl -s 127.0.0.1:8124 -d "SELECT count() FROM events")" = 3 ]; do sleep 1; done'
      - name: Unpack etcd 3.4, and start Kafka Connect
        working-directory: ${{ runner.temp }}
        run: |
          sudo apt-get update -qq
          apt-get download -qq etcd-server
          dpkg -x etcd-server_*.deb old-etcd
          pip install --quiet --target connect-client kafka-connect-py==1.0.0
          "$GITHUB_WORKSPACE/.ci/connect" "$PWD/connect" 20083 127.0.0.1:9092 >connect.log 2>&1 &
          timeout 300 sh -c 'until curl -sf 127.0.0.1:20083/connectors; do sleep 1; done'
      - name: Test, with its replicas for the Replicated tables
        run: go test -race -timeout=25m ./...
        env:
          MILLRACE_TEST_OLD_ETCD: ${{ runner.temp }}/old-etcd/usr/bin/etcd
          MILLRACE_TEST_CONNECT: http://127.0.0.1:20083
          MILLRACE_TEST_CONNECT_KAFKA: 127.0.0.1:9092
          MILLRACE_TEST_CONNECT_CLIENT: ${{ runner.temp }}/connect-client
      - name: Test against its Kafka
        run: go test -race -count=1 ./connectors/kafka/... ./internal/e2e
        env:
          MILLRACE_TEST_KAFKA: 127.0.0.1:9092
      - if: failure()
        run: docker compose logs --tail 200

  older-clickhouse:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        release: ["24.8", "25.8"]
    env:
      MILLRACE_TEST_CLICKHOUSE_RELEASE: ${{ matrix.release }}
      MILLRACE_TEST_NO_SKIP: "1"
      MILLRACE_TEST_SLOW: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - name: Install ZooKeeper
        run: sudo apt-get update -qq && sudo apt-get install -y -qq --no-install-recommends zookeeper
      - run: go test -p 1 -timeout=20m ./connectors/clickhouse/... ./connectors/mapping ./internal/e2e ./internal/faults ./internal/testbed/chtest

  release:
    if: github.ref_type == 'tag'
    needs: [lint, test, older-clickhouse]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 0}
      - uses: actions/setup-go@v6
        with: {go-version-file: go.mod}
      - uses: goreleaser/goreleaser-action@v6
        with: {version: v2.11.2, args: release --clean}
        env:
          GITHUB_TOKEN: ${{ github.token }}
