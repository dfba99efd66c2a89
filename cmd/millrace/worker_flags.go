package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"millrace/connectors"
)

const (
	minMemory   = 128 << 20
	maxMemory   = 1 << 50
	minLeaseTTL = 2 * time.Second
)

var plainName = regexp.MustCompile(`^[\w.:@\[\]-]{1,200}$`)

// workerFlags are the flags of `millrace worker`.
type workerFlags struct {
	listen, advertise, id, cluster                    string
	hosts, kafka, etcd                                []string
	defaults, dataDir, secretsDir                     string
	authFile, tlsCert, tlsKey, tlsCA                  string
	etcdCA, etcdCert, etcdKey, etcdUser, etcdPassword string
	leaseTTL                                          time.Duration
	memory, logLevel                                  string
	logJSON, noAuth                                   bool
}

func (f *workerFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.listen, "listen", "127.0.0.1:8083", "address of the REST API")
	set.StringVar(&f.advertise, "advertise", "",
		"HOST:PORT at which other workers reach this one (default: from --listen)")
	set.StringSliceVar(&f.hosts, "allowed-hosts", nil, "further names by which the API may be called without --auth-file")
	set.StringVar(&f.id, "id", "", "this worker's name (default: its advertised address)")
	set.StringVar(&f.cluster, "cluster", "default", "the cluster's name in etcd")
	set.StringSliceVar(&f.kafka, "kafka", nil, "brokers of the connectors that name none")
	set.StringVar(&f.defaults, "defaults", "",
		"YAML or JSON file of connector keys that apply where a connector is silent")
	set.StringSliceVar(&f.etcd, "etcd", nil, "etcd's URLs (default: an embedded etcd in --data-dir)")
	set.StringVar(&f.etcdCA, "etcd-ca", "", "PEM file of the certificates to trust for etcd (default: the system's)")
	set.StringVar(&f.etcdCert, "etcd-cert", "", "PEM file of a client certificate for etcd")
	set.StringVar(&f.etcdKey, "etcd-key", "", "PEM file of that certificate's key")
	set.StringVar(&f.etcdUser, "etcd-user", "", "the user to log in to etcd as")
	set.StringVar(&f.etcdPassword, "etcd-password", "", "that user's password; better given as its variable")
	set.StringVar(&f.dataDir, "data-dir", "millrace-data", "folder of the embedded etcd")
	set.StringVar(&f.secretsDir, "secrets-dir", "", "the one folder that ${file:...} may read")
	set.DurationVar(&f.leaseTTL, "lease-ttl", 5*time.Second, "how long a silent worker keeps its partitions")
	set.StringVar(&f.memory, "memory", "512MiB", "memory that the process stays under")
	set.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	set.BoolVar(&f.logJSON, "log-json", false, "log as JSON")
	set.StringVar(&f.authFile, "auth-file", "", "file of the API's logins, as millrace new-login prints them")
	set.StringVar(&f.tlsCert, "tls-cert", "",
		"PEM file of the API's certificate; calls between workers then use TLS too")
	set.StringVar(&f.tlsKey, "tls-key", "", "PEM file of that certificate's key")
	set.StringVar(&f.tlsCA, "tls-ca", "",
		"PEM file of the certificates to trust for other workers (default: the system's, and --tls-cert)")
	set.BoolVar(&f.noAuth, "no-auth", false, "listen beyond loopback although anyone who reaches the API can use it")
}

// check returns --memory in bytes, and every problem that it can find without opening a file or a socket.
func (f *workerFlags) check() (memory int64, err error) {
	// A variable may separate the items of a list by spaces as well as by commas.
	for _, list := range []*[]string{&f.hosts, &f.kafka, &f.etcd} {
		*list = strings.Fields(strings.Join(*list, " "))
	}
	var problems []error
	refuseIf := func(wrong bool, format string, args ...any) {
		if wrong {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	bytes, err := humanize.ParseBytes(f.memory)
	refuseIf(err != nil || bytes < minMemory || bytes > maxMemory,
		"--memory %q is not a size of at least 128MiB, such as 1GiB", f.memory)
	refuseIf(f.leaseTTL < minLeaseTTL, "--lease-ttl %s is under etcd's minimum, %s", f.leaseTTL, minLeaseTTL)
	refuseIf(hclog.LevelFromString(f.logLevel) == hclog.NoLevel,
		"--log-level %q is not debug, info, warn or error", f.logLevel)
	refuseIf(!plainName.MatchString(f.cluster), "--cluster %q may hold only letters, digits and . _ - :", f.cluster)
	refuseIf(f.id != "" && !plainName.MatchString(f.id),
		"--id %q may hold only letters, digits and . _ - :", f.id)
	_, _, err = net.SplitHostPort(f.advertise)
	refuseIf(f.advertise != "" && err != nil, "--advertise %q is not HOST:PORT", f.advertise)
	refuseIf(f.noAuth && f.authFile != "", "give either --auth-file or --no-auth")
	refuseIf((f.tlsCert == "") != (f.tlsKey == ""), "give --tls-cert and --tls-key together")
	refuseIf(f.tlsCA != "" && f.tlsCert == "", "--tls-ca is of no use without --tls-cert")
	refuseIf((f.etcdCert == "") != (f.etcdKey == ""), "give --etcd-cert and --etcd-key together")
	refuseIf((f.etcdUser == "") != (f.etcdPassword == ""), "give --etcd-user and --etcd-password together")
	refuseIf(len(f.etcd) == 0 && f.etcdCA+f.etcdCert+f.etcdUser != "",
		"the --etcd-... flags are of no use without --etcd")
	for i, address := range f.etcd {
		refuseIf(strings.Contains(address, "@"),
			"address %d of --etcd holds a login; use --etcd-user and --etcd-password", i+1)
		refuseIf(f.etcdTLS() && strings.HasPrefix(address, "http://"),
			"address %d of --etcd would not use TLS; write https://", i+1)
	}
	return int64(bytes), errors.Join(problems...)
}

func (f *workerFlags) etcdTLS() bool {
	isHTTPS := func(address string) bool { return strings.HasPrefix(address, "https://") }
	return f.etcdCA != "" || f.etcdCert != "" || slices.ContainsFunc(f.etcd, isHTTPS)
}

// advertisedAddress returns the address at which other workers reach this one.
func (f *workerFlags) advertisedAddress(listening *net.TCPAddr, hostname string) string {
	// A deployment template that must suit IPv6 puts every host in brackets, but a URL allows them only around an
	// IPv6 address. Splitting and joining keeps them only there.
	if host, port, err := net.SplitHostPort(f.advertise); err == nil {
		return net.JoinHostPort(host, port)
	}
	if listening.IP.IsUnspecified() {
		return net.JoinHostPort(hostname, fmt.Sprint(listening.Port))
	}
	return listening.String()
}

func (f *workerFlags) environment() (env connectors.Environment, err error) {
	env.Defaults = map[string]string{}
	if f.defaults != "" {
		text, err := os.ReadFile(f.defaults)
		if err != nil {
			return env, fmt.Errorf("--defaults: %w", err)
		}
		if env.Defaults, err = connectors.ParseFile(text); err != nil {
			return env, fmt.Errorf("--defaults %s: %w", f.defaults, err)
		}
	}
	if len(f.kafka) > 0 {
		env.Defaults["kafka.brokers"] = strings.Join(f.kafka, ",")
	}
	if f.secretsDir != "" {
		if env.SecretsDir, err = filepath.Abs(f.secretsDir); err != nil {
			return env, err
		}
	}
	return env, env.Check()
}
