package connectors

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"millrace/connectors/clickhouse"
	"millrace/connectors/format/joined"
)

func clickHouseKeys() []Key {
	return group("ClickHouse", slices.Concat([]Key{
		{Name: "clickhouse.user", Type: String, Default: "default", Doc: "The user to log in as.",
			set: text(func(c *Config) *string { return &c.ClickHouse.User })},
		{Name: "clickhouse.password", Type: Password, SentTo: "clickhouse.url", Doc: "The user's password.",
			set: text(func(c *Config) *string { return &c.ClickHouse.Password })},
		{Name: "clickhouse.login", Type: String, Default: "password", Choices: []string{"password", "certificate"},
			Doc: "`certificate` has ClickHouse know the user by the client certificate of the `clickhouse.tls` keys.",
			set: is("certificate", func(c *Config) *bool { return &c.ClickHouse.CertificateLogin })},
		// After the login, which an address may hold too.
		{Name: "clickhouse.url", Type: List, Required: true, set: setURLs,
			Doc: "One or more HTTP addresses, such as `http://localhost:8123`."},
		{Name: "clickhouse.database", Type: String, Default: "default", Frozen: true, Doc: "The database of the tables.",
			set: text(func(c *Config) *string { return &c.ClickHouse.Database })},
		{Name: "clickhouse.settings.*", Type: String, Frozen: true, set: setSetting,
			Doc: "A setting for each insert. One that would break the guarantee is refused."},
		{Name: "delivery", Type: String, Default: "exactly-once", Choices: []string{"exactly-once", "at-least-once"},
			Doc: "`at-least-once` accepts any table, and resends a block in doubt as new.",
			set: is("at-least-once", func(c *Config) *bool { return &c.ClickHouse.AtLeastOnce })},
		{Name: "table.prepare", Type: Boolean, Default: "false", Doc: "Run the `ALTER`s that a table needs to deduplicate.",
			set: flag(func(c *Config) *bool { return &c.ClickHouse.Prepare })},
	}, tlsKeys("clickhouse.tls", "clickhouse.url", func(c *Config) *tlsValues { return &c.clickHouseTLS }))...)
}

// setURLs quotes no address in its errors, since one may hold a password.
func setURLs(c *Config, v value) error {
	for _, address := range v.list() {
		if !strings.Contains(address, "://") {
			address = "http://" + address
		}
		u, err := url.Parse(address)
		switch {
		case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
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
	c.ClickHouse.Settings[v.star] = v.text
	return clickhouse.CheckSetting(v.star, v.text)
}

func (c *Config) finishClickHouse(problems *Problems) {
	c.ClickHouse.Servers = c.env.Servers
	c.ClickHouse.ServerParses = strings.HasPrefix(c.Mapping.Format, joined.Prefix)
	c.ClickHouse.TLS = c.clickHouseTLS.config("clickhouse.tls", problems)
	if tls := c.ClickHouse.TLS; c.ClickHouse.CertificateLogin && (tls == nil || len(tls.Certificates) == 0) {
		problems.add("clickhouse.login", errors.New("needs a client certificate in the clickhouse.tls keys"))
	}
	for _, address := range c.ClickHouse.URLs {
		if c.ClickHouse.TLS != nil && strings.HasPrefix(address, "http://") {
			problems.add("clickhouse.url", fmt.Errorf("%s would not use the clickhouse.tls keys; write https://", address))
		}
	}
}
