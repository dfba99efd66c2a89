package main

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"millrace/connectors"
	"millrace/internal/testbed"
)

var updateReference = flag.Bool("update", false, "rewrite the generated part of docs/configuration.md")

func TestReferenceIsCurrent(t *testing.T) {
	const path, marker = "../../docs/configuration.md", "<!-- The rest is written by: go generate ./cmd/millrace -->\n"
	page, err := os.ReadFile(path)
	testbed.Must(t, err)
	intro, _, _ := strings.Cut(string(page), marker)
	want := intro + marker + reference()
	if *updateReference {
		testbed.Must(t, os.WriteFile(path, []byte(want), 0o644))
	} else if string(page) != want {
		t.Error("docs/configuration.md is out of date; run: go generate ./cmd/millrace")
	}
}

func reference() string {
	var b strings.Builder
	row := func(name, value, meaning string) {
		fmt.Fprintf(&b, "| `%s` | %s | %s |\n", name, value, strings.ReplaceAll(meaning, "|", `\|`))
	}
	code := func(text string) string {
		if text == "" || text == "[]" {
			return ""
		}
		return "`" + text + "`"
	}
	b.WriteString("\n## Connector keys\n")
	group := ""
	for _, key := range connectors.Keys() {
		if key.Group != group {
			group = key.Group
			fmt.Fprintf(&b, "\n### %s\n\n| Key | Default | Meaning |\n|---|---|---|\n", group)
		}
		value, meaning := code(key.Default), key.Doc
		if key.Required {
			value = "required"
		}
		if len(key.Choices) > 1 {
			meaning += " One of `" + strings.Join(key.Choices, "`, `") + "`."
		}
		if key.Type == connectors.Password {
			meaning += " A secret."
		}
		row(key.Name, value, meaning)
	}
	b.WriteString("\n## Worker flags\n\nEach is also a variable: `--lease-ttl` is `MILLRACE_LEASE_TTL`. The flag wins.\n")
	b.WriteString("\n| Flag | Default | Meaning |\n|---|---|---|\n")
	newWorkerCommand().Flags().VisitAll(func(f *pflag.Flag) { row("--"+f.Name, code(f.DefValue), f.Usage) })
	return b.String()
}
