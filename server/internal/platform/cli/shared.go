package cli

import (
	"cmp"
	"crypto/rand"
	"strings"

	"github.com/patrolsync/patrolsync/internal/text"
)

// Log is the logging settings of every program.
type Log struct {
	Level  string `setting:"LOG_LEVEL" default:"info" oneof:"debug info warn error" help:"debug, info, warn or error."`
	Format string `setting:"LOG_FORMAT" oneof:"text json" help:"text or json. The default is text on a terminal, else json."`
}

// Ops is the operator's settings of every program.
type Ops struct {
	InstanceID   string `setting:"INSTANCE_ID" help:"This process's name in logs and claims. The default is HOSTNAME, else random."`
	OpsAddr      string `setting:"OPS_ADDR" default:"127.0.0.1:9090" help:"Where metrics and the operator API listen."`
	OpsToken     string `setting:"OPS_TOKEN" help:"The bearer token of the operator API and /metrics. Without one the API is served on loopback only."`
	AdminEnabled bool   `setting:"INTERNAL_ADMIN_ENABLED" default:"false" help:"Let an operator see payloads, act on messages, and unblock."`
}

// Check implements Checker.
func (o *Ops) Check(p *Problems) {
	p.Address("OPS_ADDR", o.OpsAddr)
	o.InstanceID = cmp.Or(o.InstanceID, strings.TrimSpace(p.Getenv("HOSTNAME")), strings.ToLower(rand.Text()[:8]))
	if len(o.InstanceID) > 255 || !text.Storable(o.InstanceID) {
		p.Add("INSTANCE_ID", "must be text of at most 255 bytes")
	}
}
