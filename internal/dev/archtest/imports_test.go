package archtest

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	root   = "../../.."
	module = "github.com/patrolsync/patrolsync/"
)

var (
	frameworks = []string{"go.uber.org/fx", "github.com/danielgtaylor/huma"}
	heavy      = append([]string{
		"github.com/jackc", "modernc.org", "github.com/uptrace", "github.com/redis",
		"github.com/prometheus", "cloud.google.com", "github.com/twmb", "github.com/nats-io", "go.opentelemetry.io",
	}, frameworks...)
	osm = []string{"osmclient", "ratelimit", "patrolcache", "credentials", "outbox/scoresync"}
	// light packages define an interface, or implement one in memory.
	light = append([]string{
		"outbox", "outbox/memstore", "outbox/event", "outbox/forward", "outbox/publish", "outbox/dedupe", "outbox/periodic",
		"osmclient/osmtest", "ratelimit/kvlimit", "osmclient/osmscript", "outbox/kv", "outbox/kv/memkv", "outbox/driver", "outbox/sqlitestore", "outbox/console",
	}, osm...)
	// rooms says which of the folders of server/internal each may link. So no package of
	// routes knows another, and none knows how the server is put together.
	rooms = map[string][]string{
		"platform":  {},
		"relay":     {"platform"},
		"scores":    {},
		"operate":   {"platform"},
		"push":      {"platform", "scores"},
		"signin":    {"platform", "scores", "push"},
		"leader":    {"platform", "scores", "push", "signin"},
		"board":     {"platform", "scores", "push", "signin"},
		"leavers":   {"platform", "scores", "push", "signin", "board", "operate"},
		"caretaker": {"platform", "scores", "push", "signin", "board", "operate", "leavers"},
		"app":       {"platform", "scores", "push", "signin", "leader", "board", "operate", "leavers", "caretaker"},
		"demo":      {"platform", "scores", "push", "signin", "leader", "board", "operate", "leavers", "caretaker", "app"},
		"e2e":       {"platform", "scores", "push", "signin", "leader", "board", "leavers", "caretaker", "operate", "app"},
	}
	// clients says what each backend or adapter may link of the heavy modules: its own client.
	clients = map[string][]string{
		"outbox/pgstore":             {"github.com/jackc"},
		"outbox/dedupe/pgdedupe":     {"github.com/jackc"},
		"outbox/dedupe/sqldedupe":    {"github.com/jackc"},
		"outbox/outboxotel":          {"go.opentelemetry.io"},
		"outbox/outboxprom":          {"github.com/prometheus"},
		"outbox/publish/gcppubsub":   {"cloud.google.com"},
		"outbox/publish/redisstream": {"github.com/redis"},
		"outbox/publish/kafka":       {"github.com/twmb"},
		"outbox/publish/jetstream":   {"github.com/nats-io"},
	}
)

// source maps each package, named from the root, to its files other than tests.
// It is parsed here and not by `go list`, so that the test cache sees each file.
type source map[string][]*ast.File

func load(t *testing.T) source {
	t.Helper()
	packages := source{}
	require.NoError(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && (entry.Name()[0] == '.' || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		pkg := path.Dir(strings.TrimPrefix(filepath.ToSlash(name), root+"/"))
		packages[pkg] = append(packages[pkg], file)
		return err
	}))
	require.Contains(t, packages.links("outbox/sqlstore"), "modernc.org/sqlite", "indirect imports must be seen")
	return packages
}

// links returns what pkg imports, itself or through this module's packages.
func (s source) links(pkg string) []string {
	seen := map[string]bool{}
	for queue := []string{pkg}; len(queue) > 0; queue = queue[1:] {
		for _, file := range s[queue[0]] {
			for _, spec := range file.Imports {
				name, _ := strconv.Unquote(spec.Path.Value)
				if name = strings.TrimPrefix(name, module); !seen[name] {
					seen[name] = true
					queue = append(queue, name)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(seen))
}

// public returns the packages that users can import.
func (s source) public() (names []string) {
	for pkg, files := range s {
		hasCode := slices.ContainsFunc(files, func(file *ast.File) bool { return len(file.Decls) > 0 })
		if hasCode && files[0].Name.Name != "main" && !slices.Contains(strings.Split(pkg, "/"), "internal") {
			names = append(names, pkg)
		}
	}
	slices.Sort(names)
	return names
}

func under(pkg string, trees ...string) bool {
	return slices.ContainsFunc(trees, func(tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") })
}

func TestImportRules(t *testing.T) {
	packages := load(t)
	for pkg := range packages {
		forbid := func(rule string, trees ...string) {
			for _, name := range packages.links(pkg) {
				assert.False(t, under(name, trees...), "%s links %s, but %s", pkg, name, rule)
			}
		}
		forbid("the module uses no cgo", "C")
		if slices.Contains(light, pkg) {
			forbid("drivers belong in the backends below it", heavy...)
		}
		if own, listed := clients[pkg]; listed {
			forbid("a backend links only its own client", slices.DeleteFunc(slices.Clone(heavy), func(name string) bool { return slices.Contains(own, name) })...)
		}
		if !under(pkg, "internal/dev", "server/internal/e2e") {
			forbid("only tests and make use those", "internal/dev", "server/internal/e2e")
		}
		if pkg == "outbox/memstore" {
			for _, file := range packages[pkg] {
				for _, spec := range file.Imports {
					assert.NotContains(t, spec.Path.Value, "/internal/", "a copy of memstore must compile in another module")
				}
			}
		}
		if under(pkg, "server/internal/scores") {
			forbid("its rules know no HTTP", "server/internal/platform", "github.com/danielgtaylor/huma")
		}
		if !under(pkg, "server") {
			forbid("only the server uses fx and huma", frameworks...)
		}
		if !under(pkg, "server", "examples", "internal/dev/bench") {
			forbid("the libraries do not depend on the server", "server")
		}
		if under(pkg, "outbox") && !under(pkg, "outbox/scoresync") || pkg == "server/cmd/outbox-relay" {
			forbid("the outbox and the relay know nothing of OSM", osm...)
		}
		if under(pkg, "examples") {
			for _, file := range packages[pkg] {
				for _, spec := range file.Imports {
					assert.NotContains(t, spec.Path.Value, module+"internal", "%s must use the public packages alone", pkg)
				}
			}
		}
	}
}

func TestEachRoomOfTheServerLinksOnlyThoseBelowIt(t *testing.T) {
	roomOf := func(pkg string) (room string, inside bool) {
		room, inside = strings.CutPrefix(pkg, "server/internal/")
		room, _, _ = strings.Cut(room, "/")
		return room, inside
	}
	packages := load(t)
	for pkg := range packages {
		room, inside := roomOf(pkg)
		if !inside {
			continue
		}
		require.Contains(t, rooms, room, "server/internal has a fixed list of folders")
		for _, name := range packages.links(pkg) {
			if other, inside := roomOf(name); inside && other != room {
				assert.Contains(t, rooms[room], other, "%s links %s", pkg, name)
			}
		}
	}
}

func (s source) inspect(visit func(pkg string, node ast.Node)) {
	for pkg, files := range s {
		for _, file := range files {
			ast.Inspect(file, func(node ast.Node) bool { visit(pkg, node); return true })
		}
	}
}

func TestLibrariesReadNoEnvironmentAndHaveNoInit(t *testing.T) {
	load(t).inspect(func(pkg string, node ast.Node) {
		if under(pkg, "server", "examples", "internal/dev") {
			return
		}
		switch node := node.(type) {
		case *ast.SelectorExpr:
			if x, ok := node.X.(*ast.Ident); ok && x.Name == "os" {
				assert.NotContains(t, []string{"Getenv", "LookupEnv", "Environ", "ExpandEnv"}, node.Sel.Name, "%s reads the environment", pkg)
			}
		case *ast.FuncDecl:
			assert.False(t, node.Recv == nil && node.Name.Name == "init", "%s has an init function", pkg)
		}
	})
}

func TestServerHasNoSQLAboutAwardsOrMessages(t *testing.T) {
	tables := regexp.MustCompile(`\b(FROM|INTO|UPDATE|JOIN)\s+\w*(outbox|award|score|submission|ledger)`)
	load(t).inspect(func(pkg string, node ast.Node) {
		if literal, ok := node.(*ast.BasicLit); ok && under(pkg, "server") {
			assert.NotRegexp(t, tables, literal.Value, "in %s", pkg)
		}
	})
}

func TestTopLevelIsFixed(t *testing.T) {
	allowed := []string{
		"outbox", "osmclient", "ratelimit", "patrolcache", "credentials", "server", "examples", "client-python",
		"internal", "docs", "Makefile", "go.mod", "go.sum", "README.md",
		// These are made by building and running, and git ignores them.
		"bin", "data", "dist",
	}
	names, err := filepath.Glob(root + "/[^.]*")
	require.NoError(t, err)
	require.NotEmpty(t, names)
	for _, name := range names {
		if !slices.Contains(allowed, filepath.Base(name)) {
			// A developer's own files are none of this test's business.
			assert.NoError(t, exec.Command("git", "check-ignore", "-q", name).Run(), "%s does not belong at the top level", filepath.Base(name))
		}
	}
}
