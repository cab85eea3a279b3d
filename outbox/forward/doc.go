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
//	2xx, empty or JSON         acked, but dead if in {"rejected": [{"event_id": "…", "reason": "…"}]}
//	400, 413, 422              sent again in halves until the bad one stands alone, which is dead
//	429, 503, no connection    an outage: the worker waits, until any Retry-After, and no attempt is spent
//	a timeout, 502, 401, ...   sent again in smaller parts, and then an outage
//	500, and anything else     retried, and an attempt is spent
//
// The fourth row is for what a message may also cause: a timeout, a broken connection,
// a redirect, a 200 with a web page, 401, 403 to 405, 407, 408, 502, 504, 511, and 520
// and up. A message that keeps failing so while others get through spends attempts,
// from the third time that it fails alone. The sender keeps to the size of request that
// got through, and doubles it again while replies are quick.
//
// In an outage the worker waits for 10 s at most each time, or as long as a Retry-After
// says, from 1 s to a day. A refused message keeps the first 200 bytes of the reply as its error.
//
// Under an ordered worker, a request with keyed events has the header "Outbox-Ordered: true".
//
// After a 500 on its last attempt a batch is also sent in halves, so that an
// event that breaks the endpoint does not make the others dead. That search ends
// after a run of 500s, 14 for a batch of 100, which shows that the endpoint itself is broken.
package forward
