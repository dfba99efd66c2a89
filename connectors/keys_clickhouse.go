package connectors

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"millrace/connectors/clickhouse"
	"millrace/connectors/format/formats"
)

func clickHouseKeys() []Key {
	return group("ClickHouse", slices.Concat([]Key{
		{
			Name: "clickhouse.user", Type: String, Default: "default",
			Doc: "The ClickHouse user to log in as.",
			set: setText(func(c *Config) *string { return &c.ClickHouse.User }),
		},
		{
			Name: "clickhouse.password", Type: Password,
			SentTo: []string{"clickhouse.url"},
			Doc:    "The password of the ClickHouse user.",
			set:    setText(func(c *Config) *string { return &c.ClickHouse.Password }),
		},
		{
			Name: "clickhouse.login", Type: String, Default: "password",
			Choices: []string{"password", "certificate"},
			Doc: "How to log in to ClickHouse: with `clickhouse.password`, or with the client certificate in " +
				"`clickhouse.tls.cert`.",
			set: setIfChosen("certificate", func(c *Config) *bool { return &c.ClickHouse.CertificateLogin }),
		},
		// This key is parsed after the user and the password, so that a login in an address can be compared with them.
		{
			Name: "clickhouse.url", Type: List, Required: true,
			Doc: "The address of ClickHouse's HTTP interface, such as `http://localhost:8123`. Separate the addresses of " +
				"several servers by commas.",
			set: setURLs,
		},
		{
			Name: "clickhouse.database", Type: String, Default: "default", DecidesRows: true,
			Doc: "The ClickHouse database that holds the tables to load.",
			set: setText(func(c *Config) *string { return &c.ClickHouse.Database }),
		},
		{
			Name: "clickhouse.settings.*", Type: String, DecidesRows: true,
			Doc: "A ClickHouse setting to send with every insert. `*` is its name. A setting that would break the " +
				"delivery guarantee is refused.",
			set: setSetting,
		},
		{
			Name: "delivery", Type: String, Default: "exactly-once",
			Choices: []string{"exactly-once", "at-least-once"},
			Doc: "The delivery guarantee. `exactly-once` needs tables that deduplicate inserts. `at-least-once` accepts " +
				"any table, but may store rows twice when the outcome of an insert is unknown.",
			set: setIfChosen("at-least-once", func(c *Config) *bool { return &c.ClickHouse.AtLeastOnce }),
		},
		{
			Name: "table.prepare", Type: Boolean, Default: "false",
			Doc: "Whether the connector may run the `ALTER TABLE` statements that a table needs in order to deduplicate " +
				"inserts, and turn on `enable_block_number_column`.",
			set: setBool(func(c *Config) *bool { return &c.ClickHouse.Prepare }),
		},
	}, tlsKeys("ClickHouse", "clickhouse.tls", "clickhouse.url", clickHouseTLS)))
}

// setURLs quotes no address in its errors, since one may hold a password.
func setURLs(c *Config, v value) error {
	for _, address := range v.list() {
		u, err := parseAddress(address)
		switch {
		case err != nil || !isHTTP(u):
			return errors.New("give ClickHouse's HTTP address, such as http://localhost:8123 or https://host:8443")
		case u.RawQuery != "":
			return errors.New("an address takes no parameters; use clickhouse.database, .user, .password and .settings.NAME")
		case u.User != nil:
			if err := c.takeLogin(u.User); err != nil {
				return err
			}
			u.User = nil
		}
		c.ClickHouse.URLs = append(c.ClickHouse.URLs, strings.TrimSuffix(u.String(), "/"))
	}
	if len(c.ClickHouse.URLs) == 0 {
		return errors.New("names no address")
	}
	return nil
}

// parseAddress parses a URL whose scheme may be left out, and then is http.
func parseAddress(address string) (*url.URL, error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	return url.Parse(address)
}

func isHTTP(u *url.URL) bool { return u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") }

// takeLogin uses the login that an address holds, unless it contradicts clickhouse.user or clickhouse.password.
func (c *Config) takeLogin(login *url.Userinfo) error {
	password, hasPassword := login.Password()
	otherUser := c.resolved["clickhouse.user"] != "" && c.ClickHouse.User != login.Username()
	otherPassword := hasPassword && c.ClickHouse.Password != "" && c.ClickHouse.Password != password
	if otherUser || otherPassword {
		return errors.New("the address holds another login than clickhouse.user and clickhouse.password; give one")
	}
	c.ClickHouse.User = login.Username()
	if hasPassword {
		c.ClickHouse.Password = password
	}
	return nil
}

func setSetting(c *Config, v value) error {
	if c.ClickHouse.Settings == nil {
		c.ClickHouse.Settings = map[string]string{}
	}
	c.ClickHouse.Settings[v.wildcard] = v.text
	return clickhouse.CheckSetting(v.wildcard, v.text)
}

func (c *Config) finishClickHouse(problems *Problems) {
	c.ClickHouse.Servers = c.env.Servers
	format, _ := formats.Lookup(c.Mapping.Format)
	c.ClickHouse.ServerParses = format.ServerParses
	c.ClickHouse.TLS = c.clickHouseTLS.config("clickhouse.tls", problems)
	if tls := c.ClickHouse.TLS; c.ClickHouse.CertificateLogin && (tls == nil || len(tls.Certificates) == 0) {
		problems.Add("clickhouse.login", errors.New("needs a client certificate in the clickhouse.tls keys"))
	}
	for _, address := range c.ClickHouse.URLs {
		if c.ClickHouse.TLS != nil && strings.HasPrefix(address, "http://") {
			problems.Add("clickhouse.url", fmt.Errorf("%s would not use the clickhouse.tls keys; write https://", address))
		}
	}
}
