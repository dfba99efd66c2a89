openapi: 3.0.3
info:
  title: Millrace
  version: '1'
  description: >-
    Kafka Connect's REST API and Millrace's own routes, alike on every worker. On a worker with an
    auth file, x-role is the role that a route needs; admin includes the others.
security: [{basic: []}, {bearer: []}]
paths:
  /:
    get:
      summary: The API's level and Millrace's version
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/About'}}}}
        default: {$ref: '#/components/responses/Error'}
  /health:
    get:
      summary: Whether the worker is a working member
      x-role: open
      security: []
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Health'}}}}
        '500': {description: Unhealthy, content: {application/json: {schema: {$ref: '#/components/schemas/Health'}}}}
        '503': {description: Starting, content: {application/json: {schema: {$ref: '#/components/schemas/Health'}}}}
        default: {$ref: '#/components/responses/Error'}
  /livez:
    get:
      summary: Whether the process answers
      x-role: open
      security: []
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Message'}}}}
        default: {$ref: '#/components/responses/Error'}
  /readyz:
    get:
      summary: Whether the worker is a working member
      x-role: open
      security: []
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Message'}}}}
        default: {$ref: '#/components/responses/Error'}
  /openapi.yaml:
    get:
      summary: This document
      x-role: open
      security: []
      responses:
        '200': {description: OK}
        default: {$ref: '#/components/responses/Error'}
  /connectors:
    get:
      summary: List the connectors
      x-role: read
      parameters:
        - {name: expand, in: query, schema: {type: array, items: {type: string, enum: [status, info]}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {oneOf: [{type: array, items: {type: string}}, {type: object, additionalProperties: {$ref: '#/components/schemas/Expanded'}}]}}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      summary: Validate a config and create a connector
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/NewConnector'}}}}
      responses:
        '201': {description: Created, content: {application/json: {schema: {$ref: '#/components/schemas/Info'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: A connector's config and tasks
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Info'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      summary: Delete a connector and keep its offsets
      x-role: admin
      responses:
        '204': {description: Done}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/config:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: The config as written, with literal secrets hidden
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Config'}}}}
        default: {$ref: '#/components/responses/Error'}
    put:
      summary: Create a connector or replace its config
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/ConfigInput'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Info'}}}}
        '201': {description: Created, content: {application/json: {schema: {$ref: '#/components/schemas/Info'}}}}
        default: {$ref: '#/components/responses/Error'}
    patch:
      summary: Change some keys; null removes one
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/ConfigInput'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Info'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/status:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: The states of a connector and its tasks
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/pause:
    parameters: [{$ref: '#/components/parameters/name'}]
    put:
      summary: Pause a connector
      x-role: admin
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/resume:
    parameters: [{$ref: '#/components/parameters/name'}]
    put:
      summary: Resume a connector
      x-role: admin
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/stop:
    parameters: [{$ref: '#/components/parameters/name'}]
    put:
      summary: Stop a connector, so that its offsets can be changed
      x-role: admin
      parameters:
        - name: seal
          in: query
          description: Answer 204 only once Kafka holds the offsets as final, and 409 while batches settle.
          schema: {type: boolean}
      responses:
        '204': {description: Done}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/restart:
    parameters: [{$ref: '#/components/parameters/name'}]
    post:
      summary: Restart a connector
      x-role: admin
      parameters:
        - {name: includeTasks, in: query, schema: {type: boolean}}
        - {name: onlyFailed, in: query, schema: {type: boolean}}
      responses:
        '202': {description: Accepted, content: {application/json: {schema: {$ref: '#/components/schemas/Status'}}}}
        '204': {description: Done}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/tasks:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: List the tasks
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/TaskInfo'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/tasks/{task}/status:
    parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/task'}]
    get:
      summary: One task's state
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/StateOnWorker'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/tasks/{task}/restart:
    parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/task'}]
    post:
      summary: Restart a task, and its siblings with it
      x-role: admin
      responses:
        '204': {description: Done}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/topics:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: The topics that a connector loads
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, additionalProperties: {type: object, properties: {topics: {type: array, items: {type: string}}}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/topics/reset:
    parameters: [{$ref: '#/components/parameters/name'}]
    put:
      summary: Accepted for Kafka Connect's clients; the list is always current
      x-role: admin
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/offsets:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: The next offset of each partition
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Offsets'}}}}
        default: {$ref: '#/components/responses/Error'}
    patch:
      summary: Change offsets of a stopped connector
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Offsets'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Message'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      summary: Forget the offsets of a stopped connector
      x-role: admin
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Message'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connector-plugins:
    get:
      summary: List the one plugin
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {type: object, properties: {class: {type: string}, type: {type: string}, version: {type: string}}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connector-plugins/{plugin}/config:
    parameters: [{$ref: '#/components/parameters/plugin'}]
    get:
      summary: The definitions of the config keys
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Key'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connector-plugins/{plugin}/config/validate:
    parameters: [{$ref: '#/components/parameters/plugin'}]
    put:
      summary: Check a config against the live servers and change nothing
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/ConfigInput'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Validation'}}}}
        default: {$ref: '#/components/responses/Error'}
  /admin/loggers:
    get:
      summary: List the one logger, root
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: object, additionalProperties: {$ref: '#/components/schemas/Logger'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /admin/loggers/{logger}:
    parameters: [{$ref: '#/components/parameters/logger'}]
    get:
      summary: A logger's level
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Logger'}}}}
        default: {$ref: '#/components/responses/Error'}
    put:
      summary: Set a logger's level until the worker restarts
      x-role: admin
      parameters:
        - {name: scope, in: query, schema: {type: string, enum: [worker, cluster]}}
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Logger'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {type: string}}}}}
        '204': {description: Done}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/config/check:
    parameters: [{$ref: '#/components/parameters/name'}]
    post:
      summary: What storing a config would change, and what is wrong with it
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/ConfigInput'}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/CheckResult'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/partitions:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: Each partition's worker, offset, lag and error
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Partition'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/partitions/{topic}/{partition}/skip:
    parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/topic'}, {$ref: '#/components/parameters/partition'}]
    post:
      summary: Dead-letter the record that blocks a partition, or accept a gap
      x-role: admin
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/batches:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: The pending batches
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Batch'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/batches/{id}/resolve:
    parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/id'}]
    post:
      summary: Decide on a batch in doubt
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Resolution'}}}}
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/dead-letters:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: The dead letters that no replay has taken
      x-role: admin
      parameters:
        - {name: from, in: query, schema: {type: integer}}
        - {name: limit, in: query, schema: {type: integer, default: 100, maximum: 1000}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/DeadLetter'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/dead-letters/summary:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: How many dead letters wait, and what the latest replay did
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/DeadLetterSummary'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/dead-letters/replay:
    parameters: [{$ref: '#/components/parameters/name'}]
    post:
      summary: Load the dead letters that now pass, each once
      x-role: admin
      responses:
        '202': {description: Accepted, content: {application/json: {schema: {type: object, properties: {from: {type: integer}, to: {type: integer}}}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/log:
    parameters: [{$ref: '#/components/parameters/name'}]
    get:
      summary: Counts, and recent batches, errors and moves
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Log'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/audit:
    parameters: [{$ref: '#/components/parameters/name'}]
    post:
      summary: Compare the topics with the tables, offset by offset
      x-role: admin
      parameters:
        - {name: progress, in: query, description: 'Send a report each second before the last, one a line.', schema: {type: boolean}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Audit'}}}}
        default: {$ref: '#/components/responses/Error'}
  /preview:
    post:
      summary: The rows and errors that a config would give; writes nothing
      x-role: admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [config]
              properties:
                config: {$ref: '#/components/schemas/ConfigInput'}
                limit: {type: integer, minimum: 1, maximum: 1000, default: 10}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Preview'}}}}
        default: {$ref: '#/components/responses/Error'}
  /connectors/{name}/rebalance:
    parameters: [{$ref: '#/components/parameters/name'}]
    post:
      summary: Even out one connector's measured load
      x-role: admin
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Moves'}}}}
        default: {$ref: '#/components/responses/Error'}
  /cluster:
    get:
      summary: The leader and the workers
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Cluster'}}}}
        default: {$ref: '#/components/responses/Error'}
  /cluster/rebalance:
    post:
      summary: Even out all measured load
      x-role: admin
      parameters:
        - {name: dry_run, in: query, schema: {type: boolean}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Moves'}}}}
        default: {$ref: '#/components/responses/Error'}
  /cluster/workers/{id}/drain:
    parameters: [{$ref: '#/components/parameters/id'}]
    put:
      summary: Empty a worker
      x-role: admin
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
    delete:
      summary: Let a worker take partitions again
      x-role: admin
      responses:
        '202': {description: Accepted}
        default: {$ref: '#/components/responses/Error'}
  /metrics:
    get:
      summary: This worker's Prometheus metrics and, from the leader, each connector's state and lag
      x-role: read
      responses:
        '200': {description: OK}
        default: {$ref: '#/components/responses/Error'}
  /overview:
    get:
      summary: Every connector and worker at a glance
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/Overview'}}}}
        default: {$ref: '#/components/responses/Error'}
  /debug/pprof/{profile}:
    get:
      summary: A Go profile of this worker
      x-role: admin
      parameters:
        - {name: profile, in: path, required: true, schema: {type: string, enum: [profile, trace, heap, allocs, goroutine]}}
        - {name: seconds, in: query, schema: {type: integer, minimum: 1, maximum: 300}}
      responses:
        '200': {description: OK}
        default: {$ref: '#/components/responses/Error'}
  /ui:
    get:
      summary: The console
      x-role: open
      security: []
      responses:
        '200': {description: OK}
        default: {$ref: '#/components/responses/Error'}
  /ui/{file}:
    get:
      summary: A file of the console
      x-role: open
      security: []
      parameters:
        - {name: file, in: path, required: true, schema: {type: string}}
      responses:
        '200': {description: OK}
        default: {$ref: '#/components/responses/Error'}
  /v0/events:
    post:
      summary: Produce each line to a connector's topic
      x-role: ingest
      parameters:
        - {name: name, in: query, required: true, description: The connector, schema: {type: string}}
        - {name: topic, in: query, description: Needed if the connector has several, schema: {type: string}}
        - {name: wait, in: query, description: Answer once the rows can be queried, schema: {type: boolean}}
        - {name: Content-Encoding, in: header, schema: {type: string, enum: [gzip]}}
      requestBody: {required: true, content: {application/x-ndjson: {schema: {type: string}}}}
      responses:
        '202': {description: Kafka has acknowledged every line, content: {application/json: {schema: {$ref: '#/components/schemas/Receipt'}}}}
        default: {$ref: '#/components/responses/Error'}
  /v0/pipes:
    get:
      summary: List the pipes
      x-role: read
      responses:
        '200': {description: OK, content: {application/json: {schema: {type: array, items: {$ref: '#/components/schemas/Pipe'}}}}}
        default: {$ref: '#/components/responses/Error'}
  /v0/pipes/{pipe}:
    parameters: [{$ref: '#/components/parameters/pipe'}]
    get:
      summary: Run a pipe, whose name is followed by .json, .ndjson or .csv
      x-role: query
      parameters:
        - {name: values, in: query, description: The pipe's parameters, schema: {type: object, additionalProperties: {type: string}}}
      responses:
        '200': {description: The whole result, content: {application/json: {schema: {type: object}}, application/x-ndjson: {}, text/csv: {}}}
        default: {$ref: '#/components/responses/Error'}
    put:
      summary: Store a pipe
      x-role: admin
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Pipe'}}}}
      responses:
        '200': {description: Replaced, content: {application/json: {schema: {$ref: '#/components/schemas/Pipe'}}}}
        '201': {description: Created, content: {application/json: {schema: {$ref: '#/components/schemas/Pipe'}}}}
        default: {$ref: '#/components/responses/Error'}
    delete:
      summary: Delete a pipe
      x-role: admin
      responses:
        '204': {description: Deleted}
        default: {$ref: '#/components/responses/Error'}
  /v0/pipes/{pipe}/check:
    parameters: [{$ref: '#/components/parameters/pipe'}]
    post:
      summary: What storing a pipe would do, under its connector's stored config or the one given
      x-role: admin
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [pipe], properties: {pipe: {$ref: '#/components/schemas/Pipe'}, config: {$ref: '#/components/schemas/Config'}}}}}
      responses:
        '200': {description: OK, content: {application/json: {schema: {$ref: '#/components/schemas/CheckResult'}}}}
        default: {$ref: '#/components/responses/Error'}
components:
  securitySchemes:
    basic: {type: http, scheme: basic}
    bearer: {type: http, scheme: bearer}
  responses:
    Error: {description: An error with its cause, content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}}
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string}}
    task: {name: task, in: path, required: true, schema: {type: integer}}
    plugin: {name: plugin, in: path, required: true, schema: {type: string}}
    logger: {name: logger, in: path, required: true, schema: {type: string}}
    topic: {name: topic, in: path, required: true, schema: {type: string}}
    partition: {name: partition, in: path, required: true, schema: {type: integer}}
    id: {name: id, in: path, required: true, schema: {type: string}}
    pipe: {name: pipe, in: path, required: true, schema: {type: string}}
  schemas:
    Overview:
      type: object
      required: [admin, leader, workers, connectors]
      properties:
        admin: {type: boolean, description: Whether the caller has the admin role}
        leader: {type: string}
        error: {type: string, description: Set while etcd is away}
        workers:
          type: array
          items:
            type: object
            properties:
              id: {type: string}
              address: {type: string}
              draining: {type: boolean}
              unreachable: {type: boolean}
              partitions: {type: integer}
              memory: {type: integer, description: Bytes of the budget in use}
              budget: {type: integer}
              rows_per_second: {type: number}
        connectors:
          type: array
          items:
            type: object
            properties:
              name: {type: string}
              target: {type: string, description: The state that was asked for}
              state: {type: string, description: The worst of the connector and its tasks}
              trace: {type: string}
              cause: {$ref: '#/components/schemas/Cause'}
              lag: {type: integer}
              lag_known: {type: boolean, description: If false then lag is only a lower bound}
              lag_seconds: {type: number}
              lag_seconds_known: {type: boolean, description: If false then the age of the oldest record is unknown}
              last_insert_seconds: {type: number, nullable: true, description: The age of the last insert by a current worker}
              stalled_seconds: {type: number}
              in_doubt: {type: integer}
              rows_per_second: {type: number}
              partitions: {type: integer}
              held: {type: object, description: Partition numbers by worker and topic, additionalProperties: {type: object}}
    Pipe:
      type: object
      required: [connector, sql]
      properties: {name: {type: string}, connector: {type: string}, sql: {type: string}, defaults: {type: object}, user: {type: string}, password: {type: string}}
    Receipt:
      type: object
      properties:
        successful_rows: {type: integer}
        quarantined_rows: {type: integer}
        quarantined: {type: array, items: {type: object, properties: {line: {type: integer}, error: {type: string}}}}
        warning: {type: string, description: 'When the dead-letter topic deletes the quarantined lines, if it does.'}
    Config: {type: object, additionalProperties: {type: string}}
    ConfigInput: {type: object, description: 'One flat object of text, numbers, booleans or lists of text.'}
    State: {type: string, enum: [UNASSIGNED, RUNNING, PAUSED, STOPPED, FAILED, RESTARTING]}
    Action: {type: string, enum: [resend, resend-as-new, assume-landed]}
    Bytes: {type: object, nullable: true, properties: {size: {type: integer}, text: {type: string}, base64: {type: string}}}
    Preview:
      type: object
      properties:
        sampled: {type: integer}
        rows:
          type: array
          items: {type: object, properties: {topic: {type: string}, partition: {type: integer}, offset: {type: integer}, table: {type: string}, row: {type: object}}}
        errors:
          type: array
          items: {type: object, properties: {topic: {type: string}, partition: {type: integer}, offset: {type: integer}, column: {type: string}, error: {type: string}}}
        ignored_fields: {type: object, additionalProperties: {type: integer}}
        filtered: {type: integer}
        blank: {type: integer}
        overflows: {type: integer}
        omitted_rows: {type: integer}
        create_table: {type: string}
        problems: {type: array, items: {type: string}}
    AuditRanges:
      type: array
      items:
        type: object
        properties: {table: {type: string}, topic: {type: string}, partition: {type: integer}, from: {type: integer}, to: {type: integer}, rows: {type: integer}}
    Audit:
      type: object
      properties:
        done: {type: boolean}
        ok: {type: boolean}
        checked: {type: integer}
        total: {type: integer}
        records: {type: integer}
        rows: {type: integer}
        filtered: {type: integer}
        blank: {type: integer}
        dead_letters: {type: integer}
        missing: {$ref: '#/components/schemas/AuditRanges'}
        doubled: {$ref: '#/components/schemas/AuditRanges'}
        unexpected: {$ref: '#/components/schemas/AuditRanges'}
        truncated: {type: boolean}
    Error:
      type: object
      properties:
        error_code: {type: integer}
        message: {type: string}
    Message:
      type: object
      properties:
        message: {type: string}
    About:
      type: object
      properties:
        version: {type: string}
        commit: {type: string}
        kafka_cluster_id: {type: string}
        millrace_version: {type: string}
    Health:
      type: object
      properties:
        status: {type: string, enum: [healthy, starting, unhealthy]}
        message: {type: string}
    NewConnector:
      type: object
      properties:
        name: {type: string}
        config: {$ref: '#/components/schemas/ConfigInput'}
        initial_state: {type: string, enum: [RUNNING, PAUSED, STOPPED]}
    TaskID:
      type: object
      properties:
        connector: {type: string}
        task: {type: integer}
    TaskInfo:
      type: object
      properties:
        id: {$ref: '#/components/schemas/TaskID'}
        config: {$ref: '#/components/schemas/Config'}
    Info:
      type: object
      properties:
        name: {type: string}
        config: {$ref: '#/components/schemas/Config'}
        tasks: {type: array, items: {$ref: '#/components/schemas/TaskID'}}
        type: {type: string}
    StateOnWorker:
      type: object
      properties:
        id: {type: integer, description: Only for a task.}
        state: {$ref: '#/components/schemas/State'}
        worker_id: {type: string}
        trace: {type: string}
        version: {type: string}
    Status:
      type: object
      properties:
        name: {type: string}
        connector: {$ref: '#/components/schemas/StateOnWorker'}
        tasks: {type: array, items: {$ref: '#/components/schemas/StateOnWorker'}}
        type: {type: string}
    Expanded:
      type: object
      properties:
        status: {$ref: '#/components/schemas/Status'}
        info: {$ref: '#/components/schemas/Info'}
    Offsets:
      type: object
      properties:
        offsets: {type: array, items: {$ref: '#/components/schemas/Offset'}}
    Offset:
      type: object
      properties:
        partition: {type: object, properties: {kafka_topic: {type: string}, kafka_partition: {type: integer}}}
        offset: {type: object, nullable: true, properties: {kafka_offset: {type: integer, format: int64}, timestamp: {type: string, format: date-time}}}
    Key:
      type: object
      properties:
        name: {type: string}
        type: {type: string, enum: [STRING, BOOLEAN, INT, LIST, PASSWORD]}
        required: {type: boolean}
        default_value: {type: string, nullable: true}
        importance: {type: string}
        documentation: {type: string}
        group: {type: string}
        width: {type: string}
        display_name: {type: string}
        dependents: {type: array, items: {type: string}}
        order: {type: integer}
        order_in_group: {type: integer}
    Value:
      type: object
      properties:
        name: {type: string}
        value: {type: string, nullable: true}
        recommended_values: {type: array, items: {type: string}}
        errors: {type: array, items: {type: string}}
        visible: {type: boolean}
    Validation:
      type: object
      properties:
        name: {type: string}
        error_count: {type: integer}
        groups: {type: array, items: {type: string}}
        configs: {type: array, items: {type: object, properties: {definition: {$ref: '#/components/schemas/Key'}, value: {$ref: '#/components/schemas/Value'}}}}
    CheckResult:
      type: object
      properties:
        exists: {type: boolean}
        changes: {type: array, items: {type: object, properties: {key: {type: string}, from: {type: string, nullable: true}, to: {type: string, nullable: true}}}}
        problems: {type: array, items: {type: object, properties: {key: {type: string}, message: {type: string}}}}
        new_feeds: {type: array, items: {type: object}, description: The topics and tables that the connector would begin to load. `millrace apply` compares files by them.}
    Logger:
      type: object
      properties:
        level: {type: string}
        last_modified: {type: integer, format: int64, nullable: true}
    Partition:
      type: object
      properties:
        topic: {type: string}
        partition: {type: integer}
        worker: {type: string}
        offset: {type: integer, format: int64}
        end: {type: integer, format: int64, nullable: true}
        lag: {type: integer, format: int64, nullable: true}
        state: {$ref: '#/components/schemas/State'}
        error: {type: string}
        cause: {$ref: '#/components/schemas/Cause'}
    Cause:
      type: string
      description: Why records wait. Absent if they do not
      enum: [error, clickhouse, kafka, etcd, memory, unassigned, unknown, backlog, batch.max.ms, rate.max.rows, paused]
    Batch:
      type: object
      properties:
        id: {type: string}
        state: {type: string, enum: [pending, in-doubt]}
        task: {type: integer}
        time: {type: string, format: date-time}
        ranges: {type: array, items: {type: object, properties: {topic: {type: string}, partition: {type: integer}, from: {type: integer, format: int64}, to: {type: integer, format: int64}}}}
        error: {type: string}
        blocks:
          type: array
          items:
            type: object
            properties:
              table: {type: string}
              only: {type: string, description: "The one table that still lacks the block, if the others have it"}
              token: {type: string}
              doubt: {type: string}
              summary: {$ref: '#/components/schemas/BlockSummary'}
              sql: {type: array, items: {type: string}}
        choices: {type: array, items: {$ref: '#/components/schemas/Action'}}
    BlockSummary:
      type: object
      description: What a block in doubt holds, and what was found of it
      properties:
        rows: {type: integer}
        ranges: {type: array, items: {type: object, properties: {topic: {type: string}, partition: {type: integer}, first: {$ref: '#/components/schemas/RecordSummary'}, last: {$ref: '#/components/schemas/RecordSummary'}}}}
        tables: {type: array, items: {type: object, properties: {table: {type: string}, has: {type: string, enum: [all, some, none, unknown]}, evidence: {type: string}}}}
        action: {$ref: '#/components/schemas/Action'}
        advice: {type: string}
    RecordSummary:
      type: object
      properties:
        offset: {type: integer, format: int64}
        time: {type: string, format: date-time}
        value: {type: string, description: The first 256 bytes as a quoted string. Only for admins}
    Resolution:
      type: object
      properties:
        action: {$ref: '#/components/schemas/Action'}
        table: {type: string}
    DeadLetter:
      type: object
      properties:
        position: {type: integer, format: int64}
        topic: {type: string}
        partition: {type: integer}
        offset: {type: integer, format: int64}
        time: {type: string, format: date-time}
        replays: {type: integer}
        loaded_into: {type: array, items: {type: string}, description: The tables that have the record already. A replay leaves them out}
        column: {type: string}
        error: {type: string}
        key: {$ref: '#/components/schemas/Bytes'}
        value: {$ref: '#/components/schemas/Bytes'}
        headers: {type: array, items: {type: object, properties: {name: {type: string}, value: {$ref: '#/components/schemas/Bytes'}}}}
    DeadLetterSummary:
      type: object
      properties:
        waiting: {type: integer, format: int64}
        replay:
          type: object
          description: The latest replay. It is absent if there was none, or if what it did is no longer known.
          properties:
            from: {type: integer, format: int64}
            to: {type: integer, format: int64}
            loaded: {type: integer, format: int64}
            failed_again: {type: integer, format: int64}
            remaining: {type: integer, format: int64}
    Log:
      type: object
      properties:
        counts: {type: object}
        events: {type: array, items: {type: object, properties: {time: {type: string, format: date-time}, kind: {type: string}, message: {type: string}, worker: {type: string}}}}
    Move:
      type: object
      properties:
        connector: {type: string}
        topic: {type: string}
        partition: {type: integer}
        from: {type: string}
        to: {type: string}
        bytes_per_second: {type: integer, format: int64}
    Moves:
      type: object
      properties:
        dry_run: {type: boolean}
        moves: {type: array, items: {$ref: '#/components/schemas/Move'}}
    Worker:
      type: object
      properties:
        id: {type: string}
        address: {type: string}
        draining: {type: boolean}
        partitions: {type: integer}
        unreachable: {type: boolean}
    Cluster:
      type: object
      properties:
        leader: {type: string}
        workers: {type: array, items: {$ref: '#/components/schemas/Worker'}}
        error: {type: string}
