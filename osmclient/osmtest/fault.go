package osmtest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// Effect is what a [Fault] does to a call. The request is not carried out,
// unless the effect says so or the fault is Applied.
type Effect string

// Faults of the network.
const (
	// Unreachable fails as a refused connection does, so the request provably
	// never left. Over HTTP it is too late for that, and this is LostRequest.
	Unreachable Effect = "unreachable"
	// LostRequest drops the connection.
	LostRequest Effect = "lost_request"
	// LostReply carries the request out, then drops the connection.
	LostReply Effect = "lost_reply"
	// LateWrite drops the connection, and holds a write until [Fake.LandWrites].
	LateWrite Effect = "late_write"
)

// Faulty replies.
const (
	BadGateway           Effect = "bad_gateway"             // 502
	BadGatewayAfterWrite Effect = "bad_gateway_after_write" // carried out, then 502
	HTMLPage             Effect = "html_page"               // 200 with a maintenance page
	EmptyReply           Effect = "empty_reply"             // 200 with no body
	Garbled              Effect = "garbled"                 // 200 with JSON that is cut short
	Oversized            Effect = "oversized"               // 200 with more than 8 MiB
	Redirect             Effect = "redirect"                // 307 to a path that is a violation to request
	BlockHeader          Effect = "block_header"            // 403 with X-Blocked
	BlockHeader200       Effect = "block_header_200"        // carried out, and the usual reply has X-Blocked
	BlockPage            Effect = "block_page"              // 200 with the block page
	BlockPage403         Effect = "block_page_403"          // 403 with the block page
	RateLimited          Effect = "rate_limited"            // 429 with Retry-After in seconds
	RateLimitedDate      Effect = "rate_limited_date"       // 429 with Retry-After as a date
	RateLimitedBare      Effect = "rate_limited_bare"       // 429 with no headers
	TokenDead            Effect = "token_dead"              // 401; the token stays good
	TokenDead403         Effect = "token_dead_403"          // 403 with access-error-2
	TokenDead200         Effect = "token_dead_200"          // 200 with access-error-2
	TokenDeadMessage     Effect = "token_dead_message"      // 403 whose message says that the user must be logged in
	Forbidden            Effect = "forbidden"               // 403
	StatusFalse          Effect = "status_false"            // 200 with "status": false and an error as a string
	StatusFalseObject    Effect = "status_false_object"     // the same, with the error as an object
	BadRequest           Effect = "bad_request"             // 400
	Unprocessable        Effect = "unprocessable"           // 422
	Gone                 Effect = "gone"                    // 410
	InvalidClient        Effect = "invalid_client"          // 401 invalid_client, for the token endpoint
	InvalidGrant         Effect = "invalid_grant"           // 400 invalid_grant, for the token endpoint
)

// Always is the Times of a fault that stays until it is removed.
const Always = -1

// Fault is a failure on demand. A call meets the oldest fault that matches it.
type Fault struct {
	// Effect may be empty, for a fault that only has hooks or headers.
	Effect Effect

	// Each of these that is set narrows the calls that match.
	Endpoint                    osmclient.Endpoint
	UserID, SectionID, PatrolID int64
	// Times is how many calls meet the fault, or [Always]. The default is one.
	Times int

	// Applied carries the request out before the faulty reply, whatever that says.
	Applied bool
	// RetryAfter is the wait that a 429 asks for. The default is a minute.
	RetryAfter time.Duration
	// Header is set on the reply, as for X-Deprecated. A name with no values is removed.
	Header http.Header

	// Before runs before the request is carried out. After runs when it has been
	// and the reply is decided, but not sent: stall there for a read that is out
	// of date on arrival, or kill the caller between a write and its reply. ctx
	// ends when the caller gives up, and a hook that waits must return then.
	Before, After func(ctx context.Context, call Call)
}

// Inject adds a fault, and returns a function that removes it. It panics on an
// Effect that is not one of this package's.
func (f *Fake) Inject(fault Fault) (remove func()) {
	if _, canned := cannedReplies[fault.Effect]; !canned && !slices.Contains(otherEffects, fault.Effect) {
		panic(fmt.Sprintf("osmtest: there is no effect %q", fault.Effect))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	fault.Times = cmp.Or(fault.Times, 1)
	f.faults = append(f.faults, &fault)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.faults = slices.DeleteFunc(f.faults, func(other *Fault) bool { return other == &fault })
	}
}

// ClearFaults removes every fault. Writes that are held stay so.
func (f *Fake) ClearFaults() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.faults = nil
}

// LandWrites applies the writes that [LateWrite] holds, oldest first, and
// returns how many there were.
func (f *Fake) LandWrites() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := f.held
	f.held = nil
	for _, call := range held {
		f.write(call)
	}
	return len(held)
}

// DropWrites forgets the writes that [LateWrite] holds, and returns how many there were.
func (f *Fake) DropWrites() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	n := len(f.held)
	f.held = nil
	return n
}

// takeFault returns the zero Fault if none matches.
func (f *Fake) takeFault(call Call) Fault {
	for i, fault := range f.faults {
		if matches(fault.Endpoint, call.Endpoint) && matches(fault.UserID, call.UserID) &&
			matches(fault.SectionID, call.SectionID) && matches(fault.PatrolID, call.PatrolID) {
			if fault.Times > 0 {
				fault.Times--
			}
			if fault.Times == 0 {
				f.faults = slices.Delete(f.faults, i, i+1)
			}
			return *fault
		}
	}
	return Fault{}
}

func matches[T comparable](want, got T) bool {
	var unset T
	return want == unset || want == got
}

func (fault Fault) carriesOut() bool {
	switch fault.Effect {
	case "", LostReply, LateWrite, BadGatewayAfterWrite, BlockHeader200:
		return true
	case Unreachable, LostRequest:
		return false
	default:
		return fault.Applied
	}
}

// spoil returns what is sent in place of the usual reply.
func (fault Fault) spoil(r response, now time.Time) response {
	if canned, ok := cannedReplies[fault.Effect]; ok {
		r.status, r.body = canned.status, canned.body
	}
	wait := cmp.Or(fault.RetryAfter, time.Minute)
	switch fault.Effect {
	case Unreachable, LostRequest, LostReply, LateWrite:
		r.lost = fault.Effect
	case BadGateway, BadGatewayAfterWrite, RateLimitedBare:
		clear(r.header)
	case Oversized:
		r.status, r.body = http.StatusOK, "{}"+strings.Repeat(" ", 8<<20)
	case Redirect:
		r.header.Set("Location", "/redirected")
	case BlockHeader, BlockHeader200:
		r.header.Set("X-Blocked", "Too many invalid requests")
	case RateLimited:
		r.header.Set("Retry-After", seconds(wait))
	case RateLimitedDate:
		r.header.Set("Retry-After", now.Add(wait+time.Second-1).UTC().Format(http.TimeFormat))
	}
	for name, values := range fault.Header {
		r.header.Del(name)
		for _, value := range values {
			r.header.Add(name, value)
		}
	}
	return r
}

// seconds rounds up, so that a client that waits as told is never early.
func seconds(d time.Duration) string {
	return strconv.FormatInt(int64((d+time.Second-1)/time.Second), 10)
}

var otherEffects = []Effect{"", Unreachable, LostRequest, LostReply, LateWrite, Oversized, BlockHeader200}

// The bodies name a member, so that a test notices a client that repeats one.
const (
	blockPage   = "<!DOCTYPE html>\n<html><head><title>Online Scout Manager (OSM): Blocked</title></head><body>" + MemberName + "</body></html>"
	outagePage  = "<!DOCTYPE html>\n<html><head><title>Online Scout Manager (OSM): Maintenance</title></head><body>" + MemberName + "</body></html>"
	refusal     = `{"status":false,"error":"Refused for ` + MemberName + `"}`
	codedError  = `{"status":false,"error":{"code":"access-error-1","message":"Refused for ` + MemberName + `"}}`
	deadToken   = `{"status":false,"error":{"code":"access-error-2","message":"Not signed in, ` + MemberName + `"}}`
	loggedOut   = `{"status":false,"error":{"message":"You must be logged in to do that, ` + MemberName + `"}}`
	wrongClient = `{"error":"invalid_client","error_description":"` + MemberName + `"}`
	wrongGrant  = `{"error":"invalid_grant","error_description":"` + MemberName + `"}`
)

type canned struct {
	status int
	body   string
}

var cannedReplies = map[Effect]canned{
	BadGateway:           {http.StatusBadGateway, outagePage},
	BadGatewayAfterWrite: {http.StatusBadGateway, outagePage},
	HTMLPage:             {http.StatusOK, outagePage},
	EmptyReply:           {http.StatusOK, ""},
	Garbled:              {http.StatusOK, `{"501":{"members":[{"firstname":"` + MemberName},
	Redirect:             {http.StatusTemporaryRedirect, ""},
	BlockHeader:          {http.StatusForbidden, refusal},
	BlockPage:            {http.StatusOK, blockPage},
	BlockPage403:         {http.StatusForbidden, blockPage},
	RateLimited:          {http.StatusTooManyRequests, refusal},
	RateLimitedDate:      {http.StatusTooManyRequests, refusal},
	RateLimitedBare:      {http.StatusTooManyRequests, refusal},
	TokenDead:            {http.StatusUnauthorized, refusal},
	TokenDead403:         {http.StatusForbidden, deadToken},
	TokenDead200:         {http.StatusOK, deadToken},
	TokenDeadMessage:     {http.StatusForbidden, loggedOut},
	Forbidden:            {http.StatusForbidden, codedError},
	StatusFalse:          {http.StatusOK, refusal},
	StatusFalseObject:    {http.StatusOK, codedError},
	BadRequest:           {http.StatusBadRequest, refusal},
	Unprocessable:        {http.StatusUnprocessableEntity, refusal},
	Gone:                 {http.StatusGone, refusal},
	InvalidClient:        {http.StatusUnauthorized, wrongClient},
	InvalidGrant:         {http.StatusBadRequest, wrongGrant},
}
