package main

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/go-hclog"
	"github.com/spf13/pflag"

	"millrace/connectors"
)

const (
	leastMemory = 64 << 20
	leastLease  = 2 * time.Second
)

var plainName = regexp.MustCompile(`^[\w.:@\[\]-]{1,200}$`)

// workerFlags are the flags of `millrace worker`.
type workerFlags struct {
	listen, advertise, id, cluster string
	hosts, kafka, etcd             []string
	defaults, dataDir, secretsDir  string
	leaseTTL                       time.Duration
	memory, logLevel               string
	logJSON, noAuth                bool
}

func (f *workerFlags) register(set *pflag.FlagSet) {
	set.StringVar(&f.listen, "listen", "127.0.0.1:8083", "address of the REST API")
	set.StringVar(&f.advertise, "advertise", "", "HOST:PORT at which other workers reach this one (default: from --listen)")
	set.StringSliceVar(&f.hosts, "allowed-hosts", nil, "further names by which the API may be called")
	set.StringVar(&f.id, "id", "", "this worker's name (default: its advertised address)")
	set.StringVar(&f.cluster, "cluster", "default", "the cluster's name in etcd")
	set.StringSliceVar(&f.kafka, "kafka", nil, "brokers of the connectors that name none")
	set.StringVar(&f.defaults, "defaults", "", "YAML or JSON file of connector keys that apply where a connector is silent")
	set.StringSliceVar(&f.etcd, "etcd", nil, "etcd's URLs (default: an embedded etcd in --data-dir)")
	set.StringVar(&f.dataDir, "data-dir", "millrace-data", "folder of the embedded etcd")
	set.StringVar(&f.secretsDir, "secrets-dir", "", "the one folder that ${file:...} may read")
	set.DurationVar(&f.leaseTTL, "lease-ttl", 5*time.Second, "how long a silent worker keeps its partitions")
	set.StringVar(&f.memory, "memory", "512MiB", "memory that the process stays under")
	set.StringVar(&f.logLevel, "log-level", "info", "debug, info, warn or error")
	set.BoolVar(&f.logJSON, "log-json", false, "log as JSON")
	set.BoolVar(&f.noAuth, "no-auth", false, "listen beyond loopback although anyone who reaches the API can use it")
}

// check returns every problem that needs no file and no socket.
func (f *workerFlags) check() (memory int64, err error) {
	var problems []error
	wrong := func(is bool, format string, args ...any) {
		if is {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	bytes, err := humanize.ParseBytes(f.memory)
	wrong(err != nil || bytes < leastMemory || bytes > 1<<50, "--memory %q is not a size of at least 64MiB, such as 1GiB", f.memory)
	wrong(f.leaseTTL < leastLease, "--lease-ttl %s is under etcd's least, %s", f.leaseTTL, leastLease)
	wrong(hclog.LevelFromString(f.logLevel) == hclog.NoLevel, "--log-level %q is not debug, info, warn or error", f.logLevel)
	wrong(!plainName.MatchString(f.cluster), "--cluster %q may hold only letters, digits and . _ - :", f.cluster)
	wrong(f.id != "" && !plainName.MatchString(f.id), "--id %q may hold only letters, digits and . _ - :", f.id)
	_, _, err = net.SplitHostPort(f.advertise)
	wrong(f.advertise != "" && err != nil, "--advertise %q is not HOST:PORT", f.advertise)
	return int64(bytes), errors.Join(problems...)
}

// address returns where other workers reach a worker that listens on an address.
func (f *workerFlags) address(listening *net.TCPAddr, hostname string) string {
	if listening.IP.IsUnspecified() {
		return cmp.Or(f.advertise, net.JoinHostPort(hostname, fmt.Sprint(listening.Port)))
	}
	return cmp.Or(f.advertise, listening.String())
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
