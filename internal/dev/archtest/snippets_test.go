package archtest

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// given is what a snippet in the manual may use without declaring it.
const given = `
type Order struct{}

var (
	ctx          context.Context
	t            *testing.T
	db           *sql.DB
	tx           *sql.Tx
	store        *sqlstore.Store
	handler      outbox.Handler
	client       rueidis.Client
	pubsubClient *pubsub.Client
	osm          osmclient.Client
	guard        *ratelimit.Guard
	logins       *credentials.Manager
	cache        *patrolcache.Cache
	scores       *scoresync.Service

	order                       Order
	body, key                   []byte
	attributes                  map[string]string
	eventID, code               string
	clientID, clientSecret      string
	userID, sectionID, patrolID int64

	send        func(context.Context, []outbox.Delivery) error
	bill        func(context.Context, Order) error
	sendReceipt func(context.Context) error
	placeOrder  func(context.Context, outbox.Enqueuer, int) error
)
`

// outside are the imports that every snippet has, besides the public packages.
var outside = []string{
	"context", "crypto/rand", "database/sql", "errors", "fmt", "log", "net/http", "net/http/httptest", "sync/atomic", "testing", "time",
	"cloud.google.com/go/pubsub/v2", "github.com/redis/rueidis", "github.com/stretchr/testify/require",
	"github.com/prometheus/client_golang/prometheus", "github.com/jackc/pgx/v5", "os", "os/signal",
}

var goFence = regexp.MustCompile("(?ms)^ *```go\r?\n(.*?)^ *```")

// checker type-checks snippets against the compiled packages.
type checker struct {
	files    *token.FileSet
	importer types.Importer
	header   string
}

func newChecker(t *testing.T) checker {
	paths := append([]string{}, outside...)
	for _, pkg := range load(t).public() {
		paths = append(paths, module+pkg)
	}
	list := exec.Command("go", append([]string{"list", "-export", "-f", "{{.ImportPath}}={{.Export}}"}, paths...)...)
	list.Stderr = t.Output()
	output, err := list.Output()
	require.NoError(t, err)
	c, compiled := checker{files: token.NewFileSet(), header: "package snippet\n"}, map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), "=")
		compiled[path] = file
		c.header += fmt.Sprintf("import %q\n", path)
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	return c
}

// check takes a whole file, declarations or statements. It lets a snippet leave a result unused.
func (c checker) check(where, snippet string) (faults []string) {
	snippet = "\n//line " + where + "\n" + snippet
	var (
		file *ast.File
		err  error
	)
	for _, source := range []string{snippet, c.header + given + snippet, c.header + given + "func _() (err error) {{" + snippet + "}\nreturn\n}"} {
		if file, err = parser.ParseFile(c.files, "", source, 0); err == nil {
			break
		}
	}
	if err != nil {
		return []string{err.Error()}
	}
	config := types.Config{Importer: c.importer, Error: func(err error) {
		if !strings.Contains(err.Error(), "and not used") {
			faults = append(faults, err.Error())
		}
	}}
	_, _ = config.Check("snippet", c.files, []*ast.File{file}, nil) // Error has heard of each fault.
	return faults
}

func TestTheManualsGoSnippetsCompile(t *testing.T) {
	c := newChecker(t)
	require.NotEmpty(t, c.check("wrong:1", `err = store.Enqueue(ctx, outbox.Message{Subject: "orders"})`), "a wrong snippet must fail")

	found := 0
	for _, page := range manual(t) {
		content, err := os.ReadFile(page)
		require.NoError(t, err)
		text := string(content)
		for _, at := range goFence.FindAllStringSubmatchIndex(text, -1) {
			found++
			where := fmt.Sprintf("%s:%d", strings.TrimPrefix(page, root+"/"), 1+strings.Count(text[:at[2]], "\n"))
			assert.Empty(t, c.check(where, text[at[2]:at[3]]), "if %s needs a new variable, add it to given", where)
		}
	}
	require.NotZero(t, found)
}
