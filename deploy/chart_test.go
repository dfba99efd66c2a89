package deploy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"millrace/internal/testbed"
	"millrace/internal/testbed/etcdtest"
	"millrace/restapi/access"
)

const chart = "helm/millrace"

// object has the fields of Kubernetes objects that reach a worker.
type object struct {
	Kind string
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct {
				Containers []container
				Volumes    []volume
			}
		}
	}
}

type volume struct {
	Name   string
	Secret struct {
		Name string `yaml:"secretName"`
	}
}

type container struct {
	Args    []string
	Env     []variable
	EnvFrom []struct {
		Prefix string
		Secret struct{ Name string } `yaml:"secretRef"`
	} `yaml:"envFrom"`
	Mounts []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type variable struct {
	Name, Value string
	From        struct {
		Field struct {
			Path string `yaml:"fieldPath"`
		} `yaml:"fieldRef"`
		Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
	} `yaml:"valueFrom"`
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

// release is the chart's objects by kind, and the Secrets that its values name.
type release struct {
	objects map[string]object
	secrets map[string]map[string]string
}

func helm(t *testing.T, values string, args ...string) (string, error) {
	t.Helper()
	return tool(t, values, "helm", append(args, chart, "--set", "image.repository=millrace", "--values", "-")...)
}

func render(t *testing.T, values string, kinds ...string) release {
	t.Helper()
	if output, err := helm(t, values, "lint", "--strict"); err != nil {
		t.Fatal(output)
	}
	output, err := helm(t, values, "template", "millrace", "--namespace", "data")
	if err != nil {
		t.Fatal(output)
	}
	r := release{objects: map[string]object{}}
	for documents := yaml.NewDecoder(strings.NewReader(output)); ; {
		var o object
		if err = documents.Decode(&o); errors.Is(err, io.EOF) {
			break
		}
		testbed.Must(t, err)
		r.objects[o.Kind] = o
	}
	if len(r.objects) != len(kinds) ||
		slices.ContainsFunc(kinds, func(kind string) bool { return r.objects[kind].Kind == "" }) {
		t.Fatalf("want %v, got\n%s", kinds, output)
	}
	return r
}

// startPod does a kubelet's part: the mounts, the variables and the probes.
func (r release) startPod(h host, kind, name string, client *http.Client) {
	h.t.Helper()
	pod := r.objects[kind].Spec.Template.Spec
	c := pod.Containers[0]
	for _, mount := range c.Mounts {
		if i := slices.IndexFunc(pod.Volumes, func(v volume) bool { return v.Name == mount.Name }); i >= 0 {
			files, isSecret := r.secrets[pod.Volumes[i].Secret.Name]
			if !isSecret {
				files = r.objects["ConfigMap"].Data
			}
			for file, text := range files {
				h.write(path.Join(mount.Path, file), text)
			}
		}
	}
	var variables, earlier []string
	for _, from := range c.EnvFrom {
		for key, value := range r.secrets[from.Secret.Name] {
			variables = append(variables, from.Prefix+key+"="+value)
		}
	}
	fields := map[string]string{"metadata.name": name, "status.podIP": "127.0.0.1"}
	for _, v := range c.Env {
		value := strings.NewReplacer(earlier...).Replace(v.Value) + fields[v.From.Field.Path] +
			r.secrets[v.From.Secret.Name][v.From.Secret.Key]
		variables, earlier = append(variables, v.Name+"="+value), append(earlier, "$("+v.Name+")", value)
	}
	h.Ready = func(context.Context) error {
		return errors.Join(c.Liveness.check(client, h.Addr), c.Readiness.check(client, h.Addr))
	}
	h.start(c.Args, variables)
}

func (p probe) check(client *http.Client, address string) error {
	response, err := client.Get(p.Get.Scheme + "://" + address + p.Get.Path)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s gave %s", p.Get.Path, response.Status)
	}
	return nil
}

func TestTheChartRefuses(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"{auth: {disabled: true}, replicas: 2}":                  "several replicas need etcd.urls",
		"{auth: {disabled: true}, autoscaling: {enabled: true}}": "several replicas need etcd.urls",
		"{}": "set either auth.secret",
		"{auth: {disabled: true, secret: logins}}":              "set either auth.secret",
		"{auth: {secret: logins}, podMonitor: {enabled: true}}": "set podMonitor.tokenSecret",
		"{auth: {disabled: true}, replicaCount: 3}":             "replicaCount",
	} {
		if output, err := helm(t, values, "template", "millrace"); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: want %q, got %v\n%.300s", values, want, err, output)
		}
	}
}

func TestOnePodKeepsItsStateOnItsVolume(t *testing.T) {
	t.Parallel()
	j, h := newJob(t), newHost(t)
	r := render(t, fmt.Sprintf("{auth: {disabled: true}, kafka: [%q], secrets: {env: names}}", j.kafka.Brokers()),
		"StatefulSet", "Service", "ConfigMap")
	r.secrets = map[string]map[string]string{"names": {"DATABASE": j.db.Name}}
	r.startPod(h, "StatefulSet", "millrace-0", testbed.HTTP)
	h.Header = http.Header{"Host": {"millrace.data.svc:8083"}}
	j.create(h, "${env:MILLRACE_SECRET_DATABASE}")
	j.flows()
	testbed.Must(t, h.Stop())
	_, err := os.Stat(h.local("/var/lib/millrace/data/etcd"))
	testbed.Must(t, err)
	testbed.Must(t, h.Restart(t.Context()))
	j.flows()
}

func TestPodsFormAClusterWithLoginsAndTLSAndHandOver(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	r := render(t, fmt.Sprintf(`{
		auth: {secret: logins}, tls: {secret: tls, caSecret: tls}, secrets: {files: names},
		etcd: {urls: [%q], loginSecret: etcd},
		defaults: {kafka.brokers: %q, batch.max.rows: 1000000},
		autoscaling: {enabled: true}, podMonitor: {enabled: true, tokenSecret: scraper}}`,
		etcdtest.NewCluster(t, 1).URLs(), j.kafka.Brokers()),
		"Deployment", "Service", "ConfigMap", "PodDisruptionBudget", "HorizontalPodAutoscaler", "PodMonitor")
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	token, hash := access.NewToken()
	r.secrets = map[string]map[string]string{
		"logins": {"logins.yaml": "- {name: ops, roles: [admin], hash: '" + hash + "'}"},
		"tls":    tlsSecret(t, certified.TLS.Certificates[0]),
		"names":  {"database": j.db.Name},
		"etcd":   {"username": "millrace", "password": "unused by this etcd"},
	}
	old, fresh := newHost(t), newHost(t)
	r.startPod(old, "Deployment", "old", certified.Client())
	r.startPod(fresh, "Deployment", "fresh", certified.Client())

	// The test bed's client speaks no TLS.
	front := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: fresh.Addr})
	front.Transport = certified.Client().Transport
	service := httptest.NewServer(front)
	defer service.Close()
	fresh.URL, fresh.Header = service.URL, http.Header{"Authorization": {"Bearer " + token}}
	j.create(fresh, "${file:database}")
	testbed.EventuallyNil(t, "one pod hears that both load", func() error {
		partitions, err := fresh.Partitions(t.Context(), "events")
		if len(partitions) != 2 || partitions[0].Worker == partitions[1].Worker || partitions[0].State != "RUNNING" ||
			partitions[1].State != "RUNNING" {
			return fmt.Errorf("%+v, %w", partitions, err)
		}
		return nil
	})
	j.flows()
	testbed.Must(t, old.Stop())
	j.flows()
}

func tlsSecret(t *testing.T, pair tls.Certificate) map[string]string {
	key, err := x509.MarshalPKCS8PrivateKey(pair.PrivateKey)
	testbed.Must(t, err)
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}))
	return map[string]string{
		"tls.crt": certificate, "ca.crt": certificate,
		"tls.key": string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
}
