package connectors

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReferences(t *testing.T) {
	outside := t.TempDir()
	env := Environment{SecretsDir: filepath.Join(outside, "secrets")}
	err := errors.Join(
		os.Mkdir(env.SecretsDir, 0o700),
		os.WriteFile(filepath.Join(outside, "other"), []byte("x"), 0o600),
		os.Symlink(filepath.Join(outside, "other"), filepath.Join(env.SecretsDir, "link")),
		os.WriteFile(filepath.Join(env.SecretsDir, "plain"), []byte(" p w \r\n"), 0o600),
		os.WriteFile(filepath.Join(env.SecretsDir, "ch.properties"),
			[]byte("# password=old\r\nuser=u\r\npassword = a=b\r\n"), 0o600),
	)
	if err != nil {
		t.Fatal(err)
	}
	t.Setenv("MILLRACE_SECRET_A", "${file:plain}")
	for written, want := range map[string]string{
		"${file:plain}": " p w ", "${file:" + env.SecretsDir + "/plain}": " p w ",
		"<${file:ch.properties:password}>": "<a=b>",
		"${env:MILLRACE_SECRET_A}":         "${file:plain}", "pa$$word${": "pa$$word${",
	} {
		c, problems := env.Parse(minimal("clickhouse.password", written))
		if len(problems) > 0 || c.ClickHouse.Password != want {
			t.Errorf("%s gives %q and %v, want %q", written, c.ClickHouse.Password, problems, want)
		}
	}
	for written, words := range map[string]string{
		"${env:HOME}": "MILLRACE_SECRET_", "${env:MILLRACE_SECRET_ABSENT}": "not set",
		"${file:ch.properties:token}": "no line",
		"${file:../other}":            "under --secrets-dir", "${file:" + outside + "/other}": "under --secrets-dir",
		"${file:link}": "under --secrets-dir",
	} {
		if _, problems := env.Parse(minimal("clickhouse.password", written)); !strings.Contains(problems.Error(), words) {
			t.Errorf("%s gives %v, want %q", written, problems, words)
		}
	}
}

func TestHide(t *testing.T) {
	for _, c := range [][3]string{
		{"clickhouse.password", "secret", Hidden},
		{"clickhouse.password", "", ""},
		{"clickhouse.password", "${env:MILLRACE_SECRET_A}", "${env:MILLRACE_SECRET_A}"},
		{"clickhouse.password", "${env:MILLRACE_SECRET_A}secret", Hidden},
		{"clickhouse.pasword", "secret", Hidden},
		{"clickhouse.url", "http://a:8123,https://b", "http://a:8123,https://b"},
		{"clickhouse.url", "u:se@cret@a:8123, https://u:s/e@b", "u:[hidden]@a:8123, https://u:[hidden]@b"},
		{"clickhouse.url", "http://u:${file:a}@a", "http://u:${file:a}@a"},
		{"clickhouse.url", "https://me@example.com:secret@a:8443", "https://me@example.com:[hidden]@a:8443"},
		{"schema.registry.url", "https://me@example.com:secret@a", "https://me@example.com:[hidden]@a"},
		{"clickhouse.url", "http://me@a:8123", "http://me@a:8123"},
		{"clickhouse.url", "http://${file:a:user}:${file:a:password}@a", "http://${file:a:user}:${file:a:password}@a"},
		{"clickhouse.url", "http://${file:user}:secret@a", "http://${file:user}:[hidden]@a"},
		{"clickhouse.url", "http://${file:login}@a", "http://${file:login}@a"},
		{"clickhouse.url", "${file:scheme}://u:secret@a", "${file:scheme}://u:[hidden]@a"},
		{"clickhouse.url", "http://a?user=u&password=secret", "http://a?user=u&password=[hidden]"},
		{"kafka.tls.cert", "-----BEGIN CERTIFICATE-----\n-----BEGIN EC PRIVATE KEY-----\nsecret", Hidden},
	} {
		stored := map[string]string{c[0]: c[1]}
		shown := Hide(stored)
		if back, problems := Unhide(shown, stored); shown[c[0]] != c[2] || len(problems) > 0 || !maps.Equal(back, stored) {
			t.Errorf("%s=%q shows as %q and comes back as %v, %v", c[0], c[1], shown[c[0]], back, problems)
		}
	}
}

func TestHiddenSecretDoesNotFollowItsAddress(t *testing.T) {
	moves := [][2]string{{"kafka.sasl.oauth.client.secret", "kafka.brokers"}}
	for _, key := range Keys() {
		if key.Type == Password && len(key.SentTo) == 0 {
			t.Errorf("%s does not say where it is sent", key.Name)
		}
		for _, address := range key.SentTo {
			moves = append(moves, [2]string{key.Name, address})
		}
	}
	for _, move := range moves {
		secret, address := move[0], move[1]
		stored := map[string]string{secret: "secret", address: "a:1"}
		for _, config := range []map[string]string{{secret: Hidden, address: "b:1"}, {secret: Hidden}} {
			if whole, problems := Unhide(config, stored); len(problems) != 1 || whole[secret] == "secret" {
				t.Errorf("%v gives %v, %v", config, whole, problems)
			}
		}
	}
	stored := map[string]string{"clickhouse.url": "http://u:secret@a"}
	for _, config := range []map[string]string{
		{"clickhouse.url": "http://u:[hidden]@b"}, {"clickhouse.password": Hidden},
	} {
		if _, problems := Unhide(config, stored); len(problems) != 1 {
			t.Errorf("%v gives %v", config, problems)
		}
	}
}

func TestProblemsQuoteNoSecret(t *testing.T) {
	t.Setenv("MILLRACE_SECRET_A", `SEC"RET`)
	for _, key := range Keys() {
		_, problems := Environment{}.Parse(minimal(strings.Replace(key.Name, "*", "x", 1), "${env:MILLRACE_SECRET_A}"))
		if strings.Contains(problems.Error(), "RET") {
			t.Errorf("%s: %v", key.Name, problems)
		}
	}
}
