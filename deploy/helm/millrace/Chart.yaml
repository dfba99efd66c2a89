apiVersion: v2
name: millrace
description: Workers that load Kafka topics into ClickHouse exactly once
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
