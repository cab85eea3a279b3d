package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"time"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/patrolsync/patrolsync/outbox"
)

const topic = "webhooks"

// deliverWebhooks completes a worker's settings. A message's key is its customer,
// so customers take turns, and each gets its webhooks in order.
//
// Where customers choose their own URLs, give it a transport that refuses private addresses.
func deliverWebhooks(cfg outbox.Config, transport http.RoundTripper, endpoint func(context.Context, string) (url string, secret []byte, err error)) outbox.Config {
	cfg.Topic, cfg.PerKey, cfg.Ordered, cfg.HandlerTimeout = topic, true, true, 15*time.Second
	cfg.MaxAttempts, cfg.Retention = 1000, outbox.Retention{Acked: 7 * 24 * time.Hour} // The attempts last about three days.
	cfg.Handler = outbox.Each(func(ctx context.Context, d outbox.Delivery) error {
		url, secret, err := endpoint(ctx, d.Key)
		if err != nil {
			return err
		}
		req, err := signedRequest(ctx, url, secret, d)
		if err != nil {
			return outbox.Permanent(err)
		}
		res, err := transport.RoundTrip(req) // Unlike a client, it follows no redirect.
		if err != nil {
			return err
		}
		defer res.Body.Close()
		if res.StatusCode/100 == 2 {
			return nil
		}
		err = fmt.Errorf("the customer answered %d", res.StatusCode)
		if seconds, _ := strconv.Atoi(res.Header.Get("Retry-After")); res.StatusCode == http.StatusTooManyRequests && seconds > 0 {
			return outbox.PauseKey(time.Duration(min(seconds, 3600))*time.Second, err)
		}
		return err
	})
	return cfg
}

func signedRequest(ctx context.Context, url string, secret []byte, d outbox.Delivery) (*http.Request, error) {
	signer, err := webhooks.NewWebhookRaw(secret)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(d.Payload))
	if err != nil {
		return nil, err
	}
	now := time.Now()
	signature, err := signer.Sign(d.ID, now, d.Payload)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set(webhooks.HeaderWebhookID, d.ID)
	req.Header.Set(webhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(webhooks.HeaderWebhookSignature, signature)
	return req, err
}
