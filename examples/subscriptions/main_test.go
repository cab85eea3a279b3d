package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func Example() {
	main()
	// Output:
	// billing got {"order":42}
	// mail got {"order":42}
}

func TestTheManualShowsThisProgram(t *testing.T) {
	source, err := os.ReadFile("main.go")
	require.NoError(t, err)
	page, err := os.ReadFile("../../docs/outbox/README.md")
	require.NoError(t, err)
	_, program, _ := strings.Cut(string(source), "\n")
	require.Contains(t, string(page), "```go\n"+program+"```\n")
}
