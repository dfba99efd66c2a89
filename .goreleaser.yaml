version: 2
project_name: millrace

builds:
  # Go stamps the tag into the binary, which is where `millrace version` reads it.
  - main: ./cmd/millrace
    env: [CGO_ENABLED=0]
    flags: [-trimpath, -buildvcs=true]
    # Columns can name time zones that the host has no files for.
    tags: [timetzdata]
    ldflags: [-s]
    mod_timestamp: "{{ .CommitTimestamp }}"
    targets: [linux_amd64, linux_arm64, darwin_amd64, darwin_arm64]

archives:
  - formats: [tar.gz]
    wrap_in_directory: true
    files:
      - "*.md"
      - docs/*
      - deploy/helm/**/*
      - deploy/systemd/*
      - deploy/monitoring/alerts.yaml
      - deploy/monitoring/dashboard.json

checksum:
  name_template: checksums.txt

changelog:
  disable: true

release:
  draft: true
  header: CHANGELOG.md, in each archive, lists the changes.
