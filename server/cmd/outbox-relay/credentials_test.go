package main

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestKafkaWithSCRAM256(t *testing.T) {
	t.Parallel()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "shop"), kfake.EnableSASL(),
		kfake.Superuser("SCRAM-SHA-256", "shop", "s3cret"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	newRig(t, testenv.SQLiteURL(t)).publishBinary("kafka://shop:s3cret@"+cluster.ListenAddrs()[0]+"/shop?sasl=scram-sha-256", nil)
}

func TestNATSWithAToken(t *testing.T) {
	t.Parallel()
	server := testenv.OwnNATS(t, "--auth", "s3cret")
	conn, err := nats.Connect(server.URL, nats.Token("s3cret"))
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "SHOP", Subjects: []string{"shop"}})
	require.NoError(t, err)

	rest := "@" + strings.TrimPrefix(server.URL, "nats://") + "/shop"
	newRig(t, testenv.SQLiteURL(t)).publishBinary("nats://s3cret"+rest, map[string]string{"nats://s3cret-old" + rest: "authorization violation"})
}
