package main

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheManualAndTheManifestNameOnlyRealSettings(t *testing.T) {
	r := &rig{t: t, env: []string{"BE_THE_RELAY=1"}}
	known := "[PUBSUB_EMULATOR_HOST]" // Google's client reads this one.
	for _, command := range []string{"forward", "publish"} {
		help, err := r.command(command, "--help").Output()
		require.NoError(t, err)
		known += string(help)
	}
	for _, file := range []string{"../../../docs/outbox/relay.md", "../../deploy/kubernetes/outbox-relay.yaml"} {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		named := regexp.MustCompile(`\b[A-Z]+_[A-Z0-9_]+\b`).FindAllString(string(text), -1)
		require.NotEmpty(t, named, file)
		for _, setting := range named {
			assert.Contains(t, known, "["+setting+"]", file)
		}
	}
}
