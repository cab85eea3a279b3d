// Package jetstream is a [publish.Broker] for NATS JetStream.
//
// A message's data is the body, and its headers are the attributes. Its
// Nats-Msg-Id is the outbox message's id, percent-encoded, with "/" and its
// subscription if that has a name, and with "#1" after its first replay, "#2" after its
// second and so on. So a stream drops a retry within its duplicate window, two minutes by
// default, and keeps a replay. A message is acked once the stream has given it a sequence number.
//
// A replicated stream remembers the id of a message that it had no room for. Such a
// message waits until there is room and, on some servers, until the duplicate window has
// ended. Servers from 2.10.14 to 2.10.29 answer it meanwhile as a duplicate with the
// sequence 0, which does not count as an ack.
//
// A header with "Nats-" in its name is left out, since it could be an order
// to the server. NATS trims a header's value and turns its line breaks into
// spaces, and a message is refused if it has a header whose name NATS does not allow.
package jetstream

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/patrolsync/patrolsync/outbox/publish"
)

// The server's codes for a message that a stream will not store.
const (
	messageTooLarge natsjs.ErrorCode = 10054
	headersTooLarge natsjs.ErrorCode = 10097
	idInProcess     natsjs.ErrorCode = 10158
)

var errNotStored = fmt.Errorf("%w: the stream has seen its id and has not stored it, and may refuse it until its duplicate window ends", publish.ErrDeferred)

const (
	// forgetAfter is when the client stops waiting for the reply to a call that has ended.
	forgetAfter = time.Minute
	// lookupTimeout bounds the look-up of a stream, to which a user who lacks the
	// right gets no reply.
	lookupTimeout = 2 * time.Second
)

// Broker is safe for concurrent use.
type Broker struct {
	conn *nats.Conn
	js   natsjs.JetStream
	// dialErr is why the last attempt to connect failed, which the client soon forgets.
	dialErr atomic.Pointer[error]
	// abandoned has, for each subject, the last natsjs.PubAckFuture that was not waited for.
	abandoned sync.Map
}

// Connect returns a broker whose destinations are subjects, each of which some
// stream must capture. It creates no stream. Servers is a URL such as
// nats://host:4222, or several with commas between them.
//
// It succeeds while the servers are down, and reconnects for as long as it takes.
// The options add TLS ([nats.Secure]), credentials ([nats.UserCredentials]) and the like.
func Connect(servers string, options ...nats.Option) (*Broker, error) {
	if strings.Trim(servers, ", \t\r\n") == "" {
		return nil, errors.New("jetstream: the URL of at least one server is required")
	}
	b := &Broker{}
	conn, err := nats.Connect(servers, append([]nats.Option{
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(500 * time.Millisecond),
		// With a buffer, the client would send a message after its call had failed.
		nats.ReconnectBufSize(-1),
		// The default takes six minutes to notice a connection that has gone silent.
		nats.PingInterval(5 * time.Second),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) { b.dialErr.Store(&err) }),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { b.dialErr.Store(nil) }),
	}, options...)...)
	if failure, ok := errors.AsType[*url.Error](err); ok && failure.Op == "parse" {
		return nil, errors.New("jetstream: a server's URL is not like nats://host:4222") // The error would quote its password.
	} else if err != nil {
		return nil, fmt.Errorf("jetstream: %w", err)
	}
	// The worker bounds what is in flight, so the client need not.
	js, err := natsjs.New(conn, natsjs.WithPublishAsyncTimeout(forgetAfter), natsjs.WithPublishAsyncMaxPending(1<<20))
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("jetstream: %w", err)
	}
	b.conn, b.js = conn, js
	return b, nil
}

// Close closes the connection.
func (b *Broker) Close() { b.conn.Close() }

// CheckSubject reports whether messages can be published to that subject, without
// connecting. Its error is a [publish.ErrDestination]. It refuses the subjects that
// start with $, so that an event's type cannot address the server's own API.
func CheckSubject(subject string) error {
	badToken := func(token string) bool { return token == "" || token == "*" || token == ">" }
	badRune := func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }
	if len(subject) > 1024 || strings.HasPrefix(subject, "$") || strings.ContainsFunc(subject, badRune) ||
		slices.ContainsFunc(strings.Split(subject, "."), badToken) {
		return fmt.Errorf("%w: the subject %.100q is not words joined by dots, of 1,024 bytes at most, with no space, wildcard or leading $",
			publish.ErrDestination, subject)
	}
	return nil
}

// Publish implements [publish.Broker].
func (b *Broker) Publish(ctx context.Context, batch publish.Batch) error {
	if err := CheckSubject(batch.Destination); err != nil {
		return fmt.Errorf("%w: %w", publish.ErrRejected, err)
	}
	// A stream judges each message alone. So where order matters, each is
	// acknowledged before the next is sent.
	atOnce := max(len(batch.Messages), 1)
	if batch.OrderingKey != "" {
		atOnce = 1
	}
	var results publish.Results
	for messages := range slices.Chunk(batch.Messages, atOnce) {
		answers := b.send(ctx, batch.Destination, messages)
		if results = append(results, answers...); answers.Err() != nil {
			break
		}
	}
	return results.Err()
}

func (b *Broker) send(ctx context.Context, subject string, messages []publish.Message) publish.Results {
	results, replies := make(publish.Results, len(messages)), make([]natsjs.PubAckFuture, len(messages))
	for i, m := range messages {
		if results[i] = errors.Join(ctx.Err(), b.connected()); results[i] == nil {
			// The client's own retries would go on after this call has returned.
			replies[i], results[i] = b.js.PublishMsgAsync(message(subject, m), natsjs.WithRetryAttempts(0))
		}
	}
	silence := b.watchSilence(ctx, subject)
	defer silence.stop()
	for i, reply := range replies {
		if results[i] == nil {
			results[i] = b.await(reply, silence)
		}
		results[i] = classify(subject, results[i])
	}
	return results
}

// await prefers a reply that has come to the end of the wait.
func (b *Broker) await(reply natsjs.PubAckFuture, silence *silence) error {
	ok, failed := reply.Ok(), reply.Err()
	select {
	case ack := <-ok:
		return proof(ack)
	case err := <-failed:
		return err
	case <-silence.over:
	}
	select {
	case ack := <-ok:
		return proof(ack)
	case err := <-failed:
		return err
	default:
		b.abandoned.Store(reply.Msg().Subject, reply)
		return silence.cause
	}
}

// proof returns nil if ack shows that the stream has stored the message.
//
// The leader of a replicated stream notes a message's id, with the sequence 0, before
// it knows whether the message will be stored, and keeps the note if it is refused.
// Servers from 2.10.14 to 2.10.29 answer a repeat with that note, as if it were an
// ack. Later ones answer with an error.
func proof(ack *natsjs.PubAck) error {
	if ack.Sequence == 0 {
		return errNotStored
	}
	return nil
}

func message(subject string, m publish.Message) *nats.Msg {
	header := make(nats.Header, len(m.Attributes)+1)
	for name, value := range m.Attributes {
		// Older servers find their own headers by searching the text of them all.
		if !strings.Contains(strings.ToLower(name), "nats-") {
			header.Set(name, value)
		}
	}
	if m.ID != "" {
		// Escaped, or NATS would trim "a " to "a", and drop it as a duplicate of that.
		id := url.PathEscape(m.ID)
		if m.Subscription != "" {
			id += "/" + url.PathEscape(m.Subscription)
		}
		if m.Replays > 0 {
			id += "#" + strconv.Itoa(m.Replays)
		}
		header.Set(natsjs.MsgIDHeader, id)
	}
	return &nats.Msg{Subject: subject, Header: header, Data: m.Body}
}

// Ping checks that the server answers, and that a stream captures the subject.
// It passes if the user may not look streams up.
func (b *Broker) Ping(ctx context.Context, subject string) error {
	if err := b.connected(); err != nil {
		return err
	}
	lookup, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	_, err := b.js.StreamNameBySubject(lookup, subject)
	if err != nil && b.forbidden(natsjs.DefaultAPIPrefix+"STREAM.NAMES") {
		err = b.conn.FlushTimeout(lookupTimeout / 2)
	}
	if err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
		return fmt.Errorf("look up the stream of the subject %s: %w", subject, err)
	}
	return classify(subject, err)
}

func (b *Broker) connected() error {
	if b.conn.IsConnected() {
		return nil
	}
	if cause := b.dialErr.Load(); cause != nil {
		return fmt.Errorf("not connected to NATS: %w", *cause)
	}
	return errors.New("not connected to NATS")
}

// forbidden reports whether the server's last complaint was that the user may not
// publish to subject. Such a message gets no reply, so its call only times out.
func (b *Broker) forbidden(subject string) bool {
	last := b.conn.LastError()
	return errors.Is(last, nats.ErrPermissionViolation) && strings.Contains(last.Error(), strconv.Quote(subject))
}

func classify(subject string, err error) error {
	var code natsjs.ErrorCode
	refusal, refused := errors.AsType[*natsjs.APIError](err)
	if refused {
		code = refusal.ErrorCode
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, nats.ErrMaxPayload), code == messageTooLarge, code == headersTooLarge:
		err = fmt.Errorf("%w: %w", publish.ErrRejected, err)
	case errors.Is(err, nats.ErrBadHeaderMsg):
		err = fmt.Errorf("%w: a header has a name that NATS does not allow", publish.ErrRejected)
	case errors.Is(err, natsjs.ErrNoStreamResponse), errors.Is(err, natsjs.ErrStreamNotFound), errors.Is(err, natsjs.ErrInvalidJSAck):
		err = fmt.Errorf("%w: no stream captures it: %w", publish.ErrDestination, err)
	case code == idInProcess:
		err = errNotStored
	case refused: // As by a stream that is full or sealed.
		err = fmt.Errorf("%w: %w", publish.ErrDestination, err)
	}
	return fmt.Errorf("publish to the subject %s: %w", subject, err)
}
