package archtest

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryPublicPackageHasAnExampleThatRuns(t *testing.T) {
	packages := load(t).public()
	require.Contains(t, packages, "ratelimit/redislimit")
	for _, pkg := range packages {
		names, err := filepath.Glob(filepath.Join(root, pkg, "*_test.go"))
		require.NoError(t, err)
		runs := false
		for _, name := range names {
			file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
			require.NoError(t, err)
			runs = runs || slices.ContainsFunc(doc.Examples(file), func(e *doc.Example) bool { return e.Output != "" })
			ast.Inspect(file, func(node ast.Node) bool {
				selector, ok := node.(*ast.SelectorExpr)
				runs = runs || ok && slices.Contains([]string{"RedisExample", "NATSExample", "PostgresExample"}, selector.Sel.Name)
				return true
			})
		}
		assert.True(t, runs, "%s needs an Example with an Output comment, or one that testenv runs on a server", pkg)
	}
}
