package kafka_test

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/kafka"
)

func Example() {
	ctx, cluster := context.Background(), kfake.MustCluster(kfake.SeedTopics(3, "orders"))
	defer cluster.Close()
	broker, err := kafka.New(cluster.ListenAddrs()) // In production, add kgo.DialTLS() and kgo.SASL(…).
	check(err)
	defer broker.Close()

	publisher, err := publish.New(broker, publish.Config{Destination: "orders"})
	check(err)
	store := memstore.New(memstore.Config{})
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher, Ordered: true})
	check(err)
	check(store.Enqueue(ctx, outbox.Message{Topic: "publish", Key: "order/42", Payload: []byte(`{"cents": 1250}`)}))
	check(worker.Drain(ctx))

	consumer, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.ConsumeTopics("orders"))
	check(err)
	defer consumer.Close()
	record := consumer.PollRecords(ctx, 1).Records()[0]
	fmt.Printf("%s %s\n", record.Key, record.Value)
	// Output: order/42 {"cents": 1250}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
