package apiclient_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/patrolsync/patrolsync/server/apiclient"
)

// A reply that is an error is decoded too. The program in examples/client signs in and awards points.
func Example() {
	url, stop := startServer()
	defer stop()

	client, err := apiclient.NewClientWithResponses(url, apiclient.WithRequestEditorFn(func(_ context.Context, r *http.Request) error {
		r.Header.Set("Authorization", "Bearer token-of-an-unpaired-board")
		return nil
	}))
	if err != nil {
		log.Panic(err)
	}
	reply, err := client.GetBoardScoresWithResponse(context.Background(), nil)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(reply.StatusCode(), reply.JSON401.Error)
	// Output: 401 unauthorized
}
