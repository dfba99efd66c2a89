package kafka_test

import (
	"context"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"hash"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"millrace/connectors/fault"
	"millrace/connectors/kafka"
	"millrace/connectors/kafka/deadletter"
	"millrace/connectors/kafka/fetch"
	"millrace/connectors/kafka/fetch/fetchtest"
	"millrace/connectors/kafka/produce"
	"millrace/internal/testbed"
	"millrace/internal/testbed/kafkatest"
	"millrace/internal/topic"
)

// apache is an Apache Kafka with ACLs. Its plain port lets anyone do anything.
type apache struct {
	*kafkatest.Cluster
	// sasl and mutual lack only a login and a certificate.
	sasl, mutual kafka.Options
	cert         tls.Certificate
}

func startApache(t *testing.T) apache {
	launcher := os.Getenv("MILLRACE_TEST_KAFKA_LAUNCHER")
	if launcher == "" {
		t.Skip("set MILLRACE_TEST_KAFKA_LAUNCHER to the absolute path of .ci/kafka")
	}
	ports, err := testbed.FreePorts(4)
	testbed.Must(t, err)
	dir, err := testbed.TempDir("apache")
	testbed.Must(t, err)
	cert, pool := certificate(t)
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	testbed.Must(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Certificate[0]})
	keystore, truststore := filepath.Join(dir, "key.pem"), filepath.Join(dir, "ca.pem")
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})
	testbed.Must(t, os.WriteFile(keystore, append(keyPEM, certPEM...), 0o600))
	testbed.Must(t, os.WriteFile(truststore, certPEM, 0o600))

	plain := testbed.Addr(ports[0])
	sasl := testbed.Addr(ports[1])
	mutual := testbed.Addr(ports[2])
	controller := testbed.Addr(ports[3])
	jaas := func(mechanism, module, options string) string {
		return fmt.Sprintf("listener.name.sasl_ssl.%s.sasl.jaas.config=org.apache.kafka.common.security.%s required %s;",
			mechanism, module, options)
	}
	cluster, err := kafkatest.Connect([]string{plain})
	testbed.Must(t, err)
	t.Cleanup(cluster.Close)
	args := []string{
		dir, strconv.Itoa(ports[0]),
		fmt.Sprintf("listeners=PLAINTEXT://%s,SASL_SSL://%s,SSL://%s,CONTROLLER://%s", plain, sasl, mutual, controller),
		"listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL,CONTROLLER:PLAINTEXT",
		"controller.quorum.voters=1@" + controller,
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + keystore, "ssl.truststore.type=PEM",
		"ssl.truststore.location=" + truststore,
		"ssl.client.auth=required", "ssl.principal.mapping.rules=RULE:^CN=(.*)$/$1/",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER", "connections.max.reauth.ms=1500",
		jaas("plain", "plain.PlainLoginModule", fmt.Sprintf("user_loader=%+q user_nobody=%+q", password, password)),
		jaas("scram-sha-256", "scram.ScramLoginModule", ""), jaas("scram-sha-512", "scram.ScramLoginModule", ""),
		jaas("oauthbearer", "oauthbearer.OAuthBearerLoginModule",
			`unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka"`),
		"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS",
		"log.cleaner.backoff.ms=100",
	}
	command := testbed.Command{Name: "Apache Kafka", Path: launcher, Dir: dir, Ready: cluster.Client.Ping, Args: args}
	process, err := testbed.Start(t.Context(), command)
	testbed.Must(t, err)
	process.CloseAfter(t)
	return apache{
		Cluster: cluster, cert: cert,
		sasl:   kafka.Options{Brokers: []string{sasl}, TLS: &tls.Config{RootCAs: pool}},
		mutual: kafka.Options{Brokers: []string{mutual}, TLS: &tls.Config{RootCAs: pool}},
	}
}

// admit gives user "loader" its SCRAM passwords, and the ACLs that the manual lists.
func (a apache) admit(t *testing.T) {
	for i, digest := range []func() hash.Hash{sha256.New, sha512.New} {
		salted, err := pbkdf2.Key(digest, password, []byte("salt"), 4096, digest().Size())
		testbed.Must(t, err)
		response, err := (&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			{Name: "loader", Mechanism: int8(i + 1), Iterations: 4096, Salt: []byte("salt"), SaltedPassword: salted},
		}}).RequestWith(t.Context(), a.Client)
		testbed.Must(t, err)
		testbed.Must(t, kerr.ErrorForCode(response.Results[0].ErrorCode))
	}
	request := kmsg.NewPtrCreateACLsRequest()
	allow := func(kind kmsg.ACLResourceType, prefix string, operations ...kmsg.ACLOperation) {
		for _, operation := range operations {
			request.Creations = append(request.Creations, kmsg.CreateACLsRequestCreation{
				ResourceType: kind, ResourceName: prefix, ResourcePatternType: kmsg.ACLResourcePatternTypePrefixed,
				Principal: "User:loader", Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow,
			})
		}
	}
	allow(kmsg.ACLResourceTypeGroup, "group", kmsg.ACLOperationRead, kmsg.ACLOperationDelete)
	allow(kmsg.ACLResourceTypeTopic, "dlq", kmsg.ACLOperationCreate, kmsg.ACLOperationWrite,
		kmsg.ACLOperationDescribeConfigs, kmsg.ACLOperationRead)
	allow(kmsg.ACLResourceTypeTopic, "topic", kmsg.ACLOperationRead)
	_, err := request.RequestWith(t.Context(), a.Client)
	testbed.Must(t, err)
}

// useAll makes each kind of request that a connector makes.
func useAll(ctx context.Context, client *kafka.Client, p topic.Partition) error {
	parts := []topic.Partition{p}
	offsets, errOffsets := client.Offsets(ctx, parts, kafka.Latest)
	_, errGroup := client.Group(ctx, parts)
	errCommit := client.CommitOffsets(ctx, offsets, kafka.CommitMetadata{})
	errForget := client.ForgetOffsets(ctx, parts)
	producer := produce.New(client)
	dlq := testbed.Unique("dlq")
	_, errPrepare := producer.PrepareDeadLetters(ctx, dlq)
	errSend := producer.SendDeadLetters(ctx, dlq, []deadletter.FailedRecord{{}})
	return errors.Join(errOffsets, errGroup, errCommit, errForget, errPrepare, errSend)
}

func TestApacheKafka(t *testing.T) {
	t.Parallel()
	a := startApache(t)
	a.admit(t)
	t.Run("logins", a.testLogins)
	t.Run("login errors", a.testLoginErrors)
	t.Run("epoch end", a.testEpochEnd)
	t.Run("compaction", a.testCompaction)
}

func (a apache) testLogins(t *testing.T) {
	p := topic.Partition{Topic: a.Topic(t, 1)}
	url, issued := issuer(t, 8*time.Second)
	mutual := a.mutual
	mutual.TLS = &tls.Config{RootCAs: mutual.TLS.RootCAs, Certificates: []tls.Certificate{a.cert}}
	logins := []kafka.Options{mutual}
	for _, mechanism := range []string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512, kafka.OAuthBearer} {
		options := a.sasl
		options.SASL = kafka.SASL{
			Mechanism: mechanism, User: "loader", Password: password,
			TokenURL: url, ClientID: "loader", ClientSecret: password, Scopes: []string{"kafka"},
		}
		logins = append(logins, options)
	}
	var consumers []*fetchtest.Consumer
	for _, options := range logins {
		client := kafka.OpenForTest(t, options)
		testbed.EventuallyNil(t, "the login works: "+options.SASL.Mechanism,
			func() error { return useAll(t.Context(), client, p) })
		consumer := fetchtest.New(t, client, fetch.NewReader)
		consumer.Seek(p, fetchtest.At(0))
		consumers = append(consumers, consumer)
	}
	// Sessions are short, so the readers log in again and again until a token has been renewed.
	for offset, until := int64(1), issued.Load()+1; issued.Load() < until; offset++ {
		a.Send(t, p.Topic, 0, "x")
		for i, consumer := range consumers {
			if got := consumer.Await(p, offset); len(got.Errs) > 0 {
				t.Fatalf("%s: %v", logins[i].SASL.Mechanism, got.Errs)
			}
		}
	}
}

func (a apache) testLoginErrors(t *testing.T) {
	url, _ := issuer(t, time.Hour)
	with := func(sasl kafka.SASL) kafka.Options {
		return kafka.Options{Brokers: a.sasl.Brokers, TLS: a.sasl.TLS, SASL: sasl}
	}
	for _, mechanism := range []string{kafka.Plain, kafka.ScramSHA256, kafka.ScramSHA512} {
		wrong := kafka.SASL{Mechanism: mechanism, User: "loader", Password: wrongPassword}
		kafkatest.ExpectFault(t, login(t, with(wrong)), fault.Setup, "kafka.sasl.password")
	}
	wrongScope := kafka.SASL{
		Mechanism: kafka.OAuthBearer, ClientID: "loader", ClientSecret: password, TokenURL: url, Scopes: []string{"other"},
	}
	kafkatest.ExpectFault(t, login(t, with(wrongScope)), fault.Setup, "kafka.sasl.oauth")
	kafkatest.ExpectFault(t, login(t, a.mutual), fault.Setup, "kafka.tls.cert")
	kafkatest.ExpectFault(t, login(t, a.sasl), fault.Transient, "kafka.sasl")
	kafkatest.ExpectFault(t, login(t, kafka.Options{Brokers: a.sasl.Brokers}), fault.Transient, "kafka.tls")
	kafkatest.ExpectFault(t, login(t, kafka.Options{Brokers: a.Addrs, TLS: a.sasl.TLS}), fault.Transient, "kafka.tls")
	nobody := kafka.SASL{Mechanism: kafka.Plain, User: "nobody", Password: password}
	kafkatest.ExpectFault(t, login(t, kafka.Options{Brokers: a.Addrs, SASL: nobody}), fault.Setup, "kafka.sasl.mechanism")

	p := topic.Partition{Topic: a.Topic(t, 1)}
	kafkatest.ExpectFault(t, useAll(t.Context(), kafka.OpenForTest(t, with(nobody)), p), fault.Setup,
		"ACL Describe on the topic", "ACL Describe on the group")
}

// testCompaction has the log cleaner leave an empty batch, which it does to remember a producer.
func (a apache) testCompaction(t *testing.T) {
	p := topic.Partition{Topic: a.Topic(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")}
	send := func(producer *kgo.Client, key, value string) {
		rec := &kgo.Record{Topic: p.Topic, Key: []byte(key), Value: []byte(value)}
		testbed.Must(t, producer.ProduceSync(t.Context(), rec).FirstErr())
	}
	send(a.NewClient(t), "k", "old")
	send(a.Client, "k", "new")
	consumer := fetchtest.New(t, kafka.OpenForTest(t, kafka.Options{Brokers: a.Addrs}), fetch.NewReader)
	consumer.MaxGrant.Store(1)
	testbed.Eventually(t, "the old value is gone", func() bool {
		send(a.Client, "filler", "filler")
		consumer.Seek(p, fetchtest.At(0))
		got := consumer.Await(p, 2).Values()
		return !slices.Contains(got, "old") && slices.Contains(got, "new")
	})
}

// testEpochEnd checks the request that is written by hand against Apache Kafka, with the manual's ACLs.
func (a apache) testEpochEnd(t *testing.T) {
	p := topic.Partition{Topic: a.Topic(t, 1)}
	a.Send(t, p.Topic, 0, "a", "b", "c")
	options := a.sasl
	options.SASL = kafka.SASL{Mechanism: kafka.Plain, User: "loader", Password: password}
	client := kafka.OpenForTest(t, options)
	var leader kafka.Leader
	testbed.EventuallyNil(t, "the leader is known", func() error {
		metadata, err := client.Metadata(t.Context(), []string{p.Topic})
		if err == nil {
			leader, err = metadata.Leader(p)
		}
		return err
	})
	if end, err := client.EpochEnd(t.Context(), leader, p, leader.Epoch); end != 3 || err != nil {
		t.Errorf("the epoch ends at %d: %v", end, err)
	}
	// sarama goes on with the same connection.
	_, err := client.Offsets(t.Context(), []topic.Partition{p}, kafka.Latest)
	testbed.Must(t, err)
}
