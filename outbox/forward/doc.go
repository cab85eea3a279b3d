// Package forward carries outbox messages over HTTP. A [Sender] is the handler
// that posts them, and a [Receiver] is an endpoint that applies each once.
// Either works without the other.
//
// A request is a POST of JSON, in which each payload is byte for byte as stored:
//
//	{"events": [{"event_id": "…", "tenant_id": "…", "event_type": "…", "occurred_at": "…", "payload": {}}]}
//
// An event whose message has headers also has the object "headers". One with a
// binary payload has "content_type" and "payload_base64" in place of "payload",
// and is acked only by a reply with "binary": true. The reply decides what becomes
// of the messages:
//
//	2xx, empty or JSON           acked, but dead if in {"rejected": [{"event_id": "…", "reason": "…"}]}
//	429 or 503 with Retry-After  the worker waits until then (a day at most), and no attempt is spent
//	400, 413, 422                sent again in halves until the bad one stands alone, which is dead
//	408, 504, a timeout          sent again in smaller parts; a message that times out alone is retried
//	anything else                retried: 5xx, 401, a redirect, a 200 with an HTML page
//
// After a 500 on its last attempt a batch is also sent in halves, so that an
// event that breaks the endpoint does not make the others dead.
package forward
