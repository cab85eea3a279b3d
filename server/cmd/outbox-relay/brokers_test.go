package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/server/internal/relay"
)

const binaryPayload = "\x08\x96\x01\x00\xff\r\n"

// selfSigned makes a certificate for loopback that serves both ends of a
// connection. It returns its PEM file, which has the key too, and a configuration
// that presents it and accepts no other.
func selfSigned(t *testing.T) (string, *tls.Config) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = "test"
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})...)
	file := filepath.Join(t.TempDir(), "both.pem")
	require.NoError(t, os.WriteFile(file, both, 0o600))
	pair, err := tls.X509KeyPair(both, both)
	require.NoError(t, err)
	pool := x509.NewCertPool()
	pool.AddCert(pair.Leaf)
	return file, &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert}
}

// publishBinary has a relay with each of the wrong URLs fail for the reason given,
// and then one with the right URL deliver the same binary message.
func (r *rig) publishBinary(right string, wrong map[string]string) {
	_, err := r.run(relay.Console{In: strings.NewReader(binaryPayload)},
		"enqueue", "publish", "-", "--content-type", "application/x-protobuf", "--type", "paid", "--key", "order/7")
	require.NoError(r.t, err)
	for url, reason := range wrong {
		refused := r.start("publish", "--publish-url", url, "--publish-timeout=200ms")
		eventually(r.t, reason, func() bool { return strings.Contains(strings.ToLower(refused.log()), strings.ToLower(reason)) })
		require.NotContains(r.t, refused.log(), "s3cret")
		refused.stop()
	}
	r.start("publish", "--publish-url", right).awaitReady("^200 ")
	r.await(1, "status = 'acked' AND attempt_count = 0")
}

func TestKafkaWithTLSAndCredentials(t *testing.T) {
	t.Parallel()
	file, config := selfSigned(t)
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2), kfake.SeedTopics(3, "shop.paid"), kfake.TLS(config), kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-512", "shop", "s3cret/@"), kfake.Superuser("PLAIN", "reader", "s3cret"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	rest := "@" + strings.Join(cluster.ListenAddrs(), ",") + "/shop.{event_type}?tls_cert=" + file + "&tls_key=" + file
	newRig(t, testenv.PostgresURL(t)).publishBinary("kafka://shop:s3cret%2F%40"+rest+"&sasl=SCRAM-SHA-512&tls_ca="+file, map[string]string{
		"kafka://reader:s3cret" + rest:                         "unknown authority",
		"kafka://reader:s3cret-old" + rest + "&tls_ca=" + file: "check the address, TLS and credentials",
	})

	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DialTLSConfig(config),
		kgo.SASL(plain.Auth{User: "reader", Pass: "s3cret"}.AsMechanism()), kgo.ConsumeTopics("shop.paid"))
	require.NoError(t, err)
	defer consumer.Close()
	record := consumer.PollRecords(t.Context(), 1).Records()[0]
	require.Equal(t, "order/7 "+binaryPayload, string(record.Key)+" "+string(record.Value))
	require.Contains(t, record.Headers, kgo.RecordHeader{Key: "content_type", Value: []byte("application/x-protobuf")})
}

func TestARelayWhoseBrokerRefusesItsCompressionIsNotReady(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "shop.paid"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.UnsupportedForMessageFormat, Count: -1, When: func(request kmsg.Request) bool {
		const codecBits = 7
		var batch kmsg.RecordBatch
		return batch.ReadFrom(request.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records) != nil || batch.Attributes&codecBits != 0
	}})
	r, url := newRig(t, testenv.SQLiteURL(t)), "kafka://"+cluster.ListenAddrs()[0]+"/shop."
	r.must("enqueue", "publish", `"`+strings.Repeat("a", 1000)+`"`, "--type", "paid")
	for _, topic := range []string{"paid", "{event_type}"} {
		stuck := r.start("publish", "--publish-url", url+topic)
		stuck.awaitReady("^503 .*broker")
		require.Contains(t, stuck.log(), "try the compression none")
		stuck.stop()
	}
	require.Contains(t, r.fails("publish", "--publish-url", url+"paid?compression=zip"), "none, gzip, snappy")
	relay := r.start("publish", "--publish-url", url+"paid?compression=None")
	r.await(1, "status = 'acked' AND attempt_count = 0")
	relay.awaitReady("^200 ")
}

func TestNATSWithTLSAndCredentials(t *testing.T) {
	t.Parallel()
	file, config := selfSigned(t)
	server := testenv.OwnNATS(t, "--user", "shop", "--pass", "s3cret", "--tlsverify", "--tlscert", file, "--tlskey", file, "--tlscacert", file)
	conn, err := nats.Connect(server.URL, nats.UserInfo("shop", "s3cret"), nats.Secure(config))
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop.paid"}})
	require.NoError(t, err)

	rest := "@" + strings.TrimPrefix(server.URL, "nats://") + "/shop.{event_type}?tls_cert=" + file + "&tls_key=" + file
	r := newRig(t, testenv.SQLiteURL(t))
	r.publishBinary("nats://shop:s3cret"+rest+"&tls_ca="+file, map[string]string{
		"nats://shop:s3cret" + rest:                         "unknown authority",
		"nats://shop:s3cret-old" + rest + "&tls_ca=" + file: "authorization violation",
	})
	stored, err := stream.GetMsg(t.Context(), 1)
	require.NoError(t, err)
	require.Equal(t, binaryPayload, string(stored.Data))
	require.Equal(t, binaryPayload, r.must("show", stored.Header.Get("Nats-Msg-Id"), "--payload"))
}
