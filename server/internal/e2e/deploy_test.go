package e2e_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func readDeploy(t *testing.T, name string) string {
	content, err := os.ReadFile(filepath.Join("../../deploy", name))
	require.NoError(t, err)
	return string(content)
}

// captures returns what the pattern's first group matches, each time.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// queries returns the PromQL of the alerts and of the dashboard.
func queries(t *testing.T) []string {
	rules := readDeploy(t, "monitoring/alerts.yml")
	all := captures(`(?s) expr: (?:\|-)?(.*?)\n +(?:for|labels):`, rules)
	require.Len(t, all, strings.Count(rules, "- alert:"))
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(readDeploy(t, "monitoring/dashboard.json")), &dashboard))
	require.NotEmpty(t, dashboard.Panels)
	for _, panel := range dashboard.Panels {
		require.Equal(t, panel.Type == "row", len(panel.Targets) == 0, panel.Title)
		for _, target := range panel.Targets {
			all = append(all, target.Expr)
		}
	}
	return all
}

func TestAlertsAndDashboardNameOnlyWhatIsExported(t *testing.T) {
	t.Parallel()
	exported := everyMetric(t)

	// What is left of a query without its groupings, ranges, functions and operators is its selectors.
	others := regexp.MustCompile(`\b(by|on) \([^)]*\)|\[[^]]*]|\b(max|min|sum|count|and|unless)\b|\b[a-z_]+\(`)
	selector := regexp.MustCompile(`\b([a-z_]\w*)(?:{([^}]*)})?`)
	for _, query := range queries(t) {
		selectors := selector.FindAllStringSubmatch(others.ReplaceAllString(query, " "), -1)
		require.NotEmpty(t, selectors, query)
		grouped := strings.Split(strings.Join(captures(`\bby \(([^)]*)\)`, query), ", "), ", ")
		for _, s := range selectors {
			// Prometheus itself adds this series, and the labels job and instance.
			if s[1] == "up" {
				continue
			}
			series := strings.Join(captures(`(?m)^(`+s[1]+`[{ ].*)$`, exported), "\n")
			require.NotEmpty(t, series, "%s is not exported, in %s", s[1], query)
			for _, matcher := range captures(`(\w+=~?"[^"]*")`, s[2]) {
				if !strings.HasPrefix(matcher, "job=") {
					assert.Regexp(t, strings.Replace(matcher, "=~", "=", 1), series, query)
				}
			}
			for _, label := range grouped {
				// The server has only a default subscription, which has no label.
				if !slices.Contains([]string{"", "job", "instance", "subscription"}, label) {
					assert.Regexp(t, `[{,]`+label+`="`, series, query)
				}
			}
		}
	}

	assert.Equal(t, captures(`(?m)^# TYPE (\w+)`, exported), captures(`(?m)^# HELP (\w+) \S`, exported), "each series needs its help text")
}

func TestEachAlertHasTestsAndSaysWhatToDo(t *testing.T) {
	t.Parallel()
	rules, cases := readDeploy(t, "monitoring/alerts.yml"), readDeploy(t, "monitoring/alerts_test.yml")
	alerts := captures(`- alert: (\w+)`, rules)
	require.NotEmpty(t, alerts)
	assert.ElementsMatch(t, alerts, captures(`alertname: (\w+)\n +exp_alerts:\n`, cases))
	assert.Subset(t, captures(`alertname: (\w+)\n +exp_alerts: \[]`, cases), alerts)
	assert.Len(t, captures(`summary: .+\n +description: "(.+)"`, rules), len(alerts))
}

func TestDeploymentsNameOnlyRealSettings(t *testing.T) {
	t.Parallel()
	known := slices.Concat(
		captures(`\[([A-Z_]+)]`, run(t, 0, nil, "serve", "--help")),
		[]string{"POSTGRES_USER", "POSTGRES_PASSWORD", "UPSTREAM_HOST", "UPSTREAM_PORT", "CGO_ENABLED", "AF_INET", "AF_INET6", "AF_UNIX"},
	)
	for _, name := range []string{
		"Dockerfile", "Caddyfile", "env.example", "compose.yaml", "compose.replicas.yaml", "patrolsync.service",
		"kubernetes/patrolsync.yaml",
	} {
		named := captures(`\b([A-Z]+_[A-Z0-9_]+)\b`, readDeploy(t, name))
		require.NotEmpty(t, named, name)
		for _, setting := range named {
			assert.Contains(t, known, setting, name)
		}
	}
}
