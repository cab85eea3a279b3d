package servertest

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
)

// PatrolsPath is where a board gets its scores.
const PatrolsPath = "/api/v1/patrols"

// Board is a client with a board's token.
type Board struct {
	Client
	Token string
	// Path is the leaders' route for the board.
	Path string
}

// AskCode starts the pairing of a board.
func (c Client) AskCode() pairing.DeviceAuthorization {
	c.t.Helper()
	return c.askCodeAs("test-board")
}

func (c Client) askCodeAs(clientID string) pairing.DeviceAuthorization {
	c.t.Helper()
	return Decode[pairing.DeviceAuthorization](c.Post("/device/authorize", `{"client_id": "`+clientID+`", "scope": "section:member:read"}`).Want(http.StatusOK))
}

// Poll asks once for a board's token.
func (c Client) Poll(code pairing.DeviceAuthorization) Reply {
	return c.Post("/device/token", `{"grant_type": "urn:ietf:params:oauth:grant-type:device_code", "client_id": "test-board", "device_code": "`+code.DeviceCode+`"}`)
}

// Pair pairs a new board with a section, given as its id or as "null".
func (l Leader) Pair(section any) Board {
	l.t.Helper()
	return l.PairAs("test-board", section)
}

// PairAs is Pair for a board that gives another client_id.
func (l Leader) PairAs(clientID string, section any) Board {
	l.t.Helper()
	unpaired := l.With("Cookie", "", "X-CSRF-Token", "")
	code := unpaired.askCodeAs(clientID)
	body := fmt.Sprintf(`{"userCode": %q, "sectionId": %v, "name": "Hall"}`, code.UserCode, section)
	paired := Decode[manage.Scoreboard](l.Post(manage.Path, body).Want(http.StatusCreated))
	token := Decode[pairing.DeviceToken](unpaired.Poll(code).Want(http.StatusOK)).AccessToken
	l.cluster.addSecret(code.DeviceCode)
	l.cluster.addSecret(token)
	return Board{Client: unpaired.With("Authorization", "Bearer "+token), Token: token, Path: manage.Path + "/" + paired.ID}
}

// Boards returns the boards that the leader manages.
func (l Leader) Boards() []manage.Scoreboard {
	l.t.Helper()
	return Decode[manage.ScoreboardList](l.Get(manage.Path).Want(http.StatusOK)).Scoreboards
}

// On returns the same board, talking to another replica.
func (b Board) On(r *Replica) Board {
	b.Client = r.Public.With(b.header...)
	return b
}

// Scores returns what the board shows.
func (b Board) Scores() device.BoardScores {
	b.t.Helper()
	return Decode[device.BoardScores](b.Get(PatrolsPath).Want(http.StatusOK))
}

// Connect opens the board's socket, and waits for the refresh that every socket gets.
func (b Board) Connect() *Socket {
	b.t.Helper()
	s := b.Open("/ws/device")
	require.Equal(b.t, `{"type":"refresh-scores"}`, s.Next())
	return s
}

// Socket is a WebSocket that is being read. It is closed when the test ends.
type Socket struct {
	*websocket.Conn

	t        testing.TB
	messages chan string
	// ended is set before messages is closed.
	ended error
}

// Dial opens a WebSocket with the client's headers, or returns the status that refused it.
func (c Client) Dial(path string, subprotocols ...string) (*Socket, int) {
	c.t.Helper()
	header := http.Header{}
	c.addHeaders(header)
	conn, response, err := websocket.Dial(c.t.Context(), c.URL+path, &websocket.DialOptions{HTTPHeader: header, Subprotocols: subprotocols}) //nolint:bodyclose // Dial does.
	require.NotNil(c.t, response, err)
	if err != nil {
		return nil, response.StatusCode
	}
	s := &Socket{Conn: conn, t: c.t, messages: make(chan string, 1000)}
	c.t.Cleanup(func() { _ = conn.CloseNow() })
	go func() {
		defer close(s.messages)
		for s.ended == nil {
			var message []byte
			if _, message, s.ended = conn.Read(context.Background()); s.ended == nil {
				s.messages <- string(message)
			}
		}
	}()
	return s, response.StatusCode
}

// Open is Dial that must succeed.
func (c Client) Open(path string, subprotocols ...string) *Socket {
	c.t.Helper()
	s, status := c.Dial(path, subprotocols...)
	require.Equal(c.t, http.StatusSwitchingProtocols, status)
	return s
}

// Next returns the next message, or "" once the socket has closed.
func (s *Socket) Next() string {
	s.t.Helper()
	select {
	case message := <-s.messages:
		return message
	case <-time.After(patience):
		require.FailNow(s.t, "gave up waiting for a message")
		return ""
	}
}

// Until reads up to a message, and returns those before it.
func (s *Socket) Until(want string) (before []string) {
	s.t.Helper()
	for got := s.Next(); got != want; got = s.Next() {
		require.NotEmpty(s.t, got, "the socket closed before %s", want)
		before = append(before, got)
	}
	return before
}

// Closed reads to the end, and returns the code that the server closed with.
func (s *Socket) Closed() websocket.StatusCode {
	s.t.Helper()
	s.Until("")
	return websocket.CloseStatus(s.ended)
}

// StartTwo starts two replicas. SQLite serves only one, which it returns twice.
func (c *Cluster) StartTwo() (a, b *Replica) {
	c.t.Helper()
	a = c.Start()
	if _, single := sqldb.SQLitePath(c.Settings["DATABASE_URL"]); single {
		return a, a
	}
	b = c.Start()
	Await(c.t, "the replicas to hear each other", func() bool { return len(c.Logs.Find("event", "bus_listening")) >= 2 })
	return a, b
}
