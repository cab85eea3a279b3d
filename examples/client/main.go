// Client awards points through a running server, with the Go client that is
// generated from the OpenAPI document. Start `patrolsync demo` first.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/cookiejar"
	"os"

	"github.com/patrolsync/patrolsync/server/apiclient"
)

func main() {
	server := flag.String("server", "http://localhost:8080", "the server")
	signIn := flag.String("sign-in", "http://localhost:8081/sign-in/4101", "the demo's link that signs a leader in")
	flag.Parse()
	if err := run(context.Background(), *server, *signIn, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, server, signIn string, out io.Writer) error {
	browser, err := signedIn(signIn)
	if err != nil {
		return fmt.Errorf("sign in (is `patrolsync demo` running?): %w", err)
	}
	client, err := apiclient.NewClientWithResponses(server, apiclient.WithHTTPClient(browser))
	if err != nil {
		return err
	}
	session, err := client.GetSessionWithResponse(ctx)
	if err != nil {
		return err
	}
	if session.JSON200 == nil {
		return fmt.Errorf("get the session: %s", session.Body)
	}
	withCSRF := func(_ context.Context, r *http.Request) error {
		r.Header.Set("X-CSRF-Token", session.JSON200.CsrfToken)
		return nil
	}

	const scouts, eagles = 9001, "501"
	update := apiclient.Update{Points: 5, Note: new("Inspection")}
	if err := update.PatrolID.FromUpdatePatrolID0(eagles); err != nil {
		return err
	}
	// One key for both tries, as when the first reply was lost.
	params := &apiclient.SubmitAwardsParams{XIdempotencyKey: new(rand.Text())}
	for range 2 {
		reply, err := client.SubmitAwardsWithResponse(ctx, scouts, params, apiclient.Submission{Updates: []apiclient.Update{update}}, withCSRF)
		if err != nil {
			return err
		}
		if reply.JSON200 == nil && reply.JSON202 == nil {
			return fmt.Errorf("submit: %s", reply.Body)
		}
		fmt.Fprintf(out, "accepted (replay: %t)\n", reply.HTTPResponse.Header.Get("Idempotent-Replayed") == "true")
	}

	scores, err := client.GetScoresWithResponse(ctx, scouts)
	if err != nil {
		return err
	}
	if scores.JSON200 == nil {
		return fmt.Errorf("get the scores: %s", scores.Body)
	}
	for _, patrol := range scores.JSON200.Patrols {
		fmt.Fprintln(out, patrol.Name, patrol.Score+patrol.PendingDelta)
	}
	return nil
}

// signedIn follows the redirects of a sign-in, and keeps the session's cookie.
func signedIn(link string) (*http.Client, error) {
	jar, err := cookiejar.New(nil)
	if err != nil {
		return nil, err
	}
	browser := &http.Client{Jar: jar}
	page, err := browser.Get(link)
	if err != nil {
		return nil, err
	}
	return browser, page.Body.Close()
}
