package gcppubsub_test

import (
	"context"
	"fmt"

	"cloud.google.com/go/pubsub/v2"
	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"google.golang.org/api/option"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/gcppubsub"
)

func Example() {
	ctx, fake := context.Background(), pstest.NewServer()
	defer fake.Close()
	client := connect(ctx, fake.Addr) // In production: pubsub.NewClient(ctx, "shop").
	defer client.Close()

	publisher, err := publish.New(gcppubsub.New(client), publish.Config{Destination: "orders"})
	check(err)
	store := memstore.New(memstore.Config{})
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher, Ordered: true})
	check(err)

	check(store.Enqueue(ctx, outbox.Message{Topic: "publish", Type: "order_created", Key: "order/42", Payload: []byte(`{"cents": 1250}`)}))
	check(worker.Drain(ctx))
	m := fake.Messages()[0]
	fmt.Println(m.OrderingKey, m.Attributes["event_type"], string(m.Data))
	// Output: order/42 order_created {"cents": 1250}
}

// connect returns a client of the fake at address, which then has the topic "orders".
func connect(ctx context.Context, address string) *pubsub.Client {
	client, err := pubsub.NewClient(ctx, "shop", option.WithEndpoint(address), option.WithoutAuthentication(),
		option.WithGRPCDialOption(grpc.WithTransportCredentials(insecure.NewCredentials())))
	check(err)
	_, err = client.TopicAdminClient.CreateTopic(ctx, &pubsubpb.Topic{Name: "projects/shop/topics/orders"})
	check(err)
	return client
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
