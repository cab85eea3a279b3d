// Package publish is the outbox handler that sends messages to a broker.
//
// The body is the payload. The attributes are the message's headers and, ahead
// of any header of the same name, event_id, event_type, aggregate_type,
// aggregate_id, created_at and, for a binary payload, content_type. The aggregate
// comes from a key of the form <type>/<id>; any other key is the aggregate_id.
//
// A message is acked only once the broker has it. While the broker is down the
// worker pauses, for 10 s at most each time, and no attempt is spent, so an
// outage of any length needs no operator. While only one topic or partition fails,
// only its messages wait.
//
// The brokers are in the packages kafka, jetstream, gcppubsub and redisstream.
// Another takes one method, that of [Broker], and package publishtest checks it.
package publish
