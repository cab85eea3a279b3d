package cli_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

func TestAVariableThatLooksMeantAsASettingGetsAWarning(t *testing.T) {
	type settings struct {
		Groups   string `setting:"OSM_ALLOWED_GROUPS"`
		ClientID string `setting:"OSM_CLIENT_ID"`
		DataDir  string `setting:"DATA_DIR"`
		Database string `setting:"DATABASE_URL"`
		Redis    string `setting:"REDIS_URL"`
	}
	for name, want := range map[string]string{
		"osm_allowed_groups": "OSM_ALLOWED_GROUPS", "Osm-Allowed-Groups": "OSM_ALLOWED_GROUPS", "OSM_ALOWED_GROUP": "OSM_ALLOWED_GROUPS",
		"OSM_ALLOWED_GROUP_IDS": "OSM_ALLOWED_GROUPS", "ALLOWED_GROUPS": "OSM_ALLOWED_GROUPS", "OSM_GROUPS": "OSM_ALLOWED_GROUPS",
		"export DATA_DIR": "DATA_DIR", "DATADIR": "DATA_DIR", "DATABSAE_URL": "DATABASE_URL", "osm_client_id": "OSM_CLIENT_ID",
		// These are settings, or belong to other programs.
		"DATA_DIR": "", "CLIENT_ID": "", "PATH": "", "XDG_DATA_DIRS": "", "TEST_DATABASE_URL": "", "REDIS_PORT": "", "URL": "", "": "",
	} {
		var warnings []string
		_, err := cli.Program{
			Grammar: &settings{}, Getenv: func(name string) string { return map[string]string{"OSM_CLIENT_ID": "set"}[name] },
			Environ: []string{name + "=hunter2"}, Warn: func(warning string) { warnings = append(warnings, warning) },
		}.Parse(nil)
		require.NoError(t, err)
		if want == "" {
			assert.Empty(t, warnings)
		} else {
			assert.Equal(t, []string{`"` + name + `" is not a setting, and is ignored. Did you mean ` + want + "?"}, warnings)
		}
	}
}
