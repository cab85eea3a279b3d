package doctor

import (
	"cmp"
	"context"
	"io"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/operate"
)

// Finding is what doctor says on one topic, for a volunteer who is not at the machine.
type Finding struct {
	Topic   string `json:"topic" doc:"As in the second column of doctor's output."`
	Level   Level  `json:"level" enum:"ok,warn,fail"`
	Summary string `json:"summary" doc:"What was found, in plain words."`
	Advice  string `json:"advice,omitempty" doc:"What to do about a problem."`
	Detail  string `json:"detail,omitempty" doc:"What doctor prints about a problem."`
}

// Level says how bad a finding is.
type Level string

// The levels, from the worst.
const (
	Fail Level = "fail"
	Warn Level = "warn"
	OK   Level = "ok"
)

// words is a topic in plain words. One with no text for good is left out while all is well.
type words struct{ good, bad, advice string }

const (
	inSettings  = "To change a setting, run \"sudo nano /etc/patrolsync.env\" on the server's computer, then run install.sh again."
	askToSignIn = "Look under Leaders, below, for those who must sign in again, and ask them to. Their points are kept until then. If one has left, remove them."
)

var plainWords = map[string]words{
	"settings": {"", "One of the server's settings looks misspelt, so it is being ignored.", "Correct the name that the details give. " + inSettings},
	"address": {"Phones reach the server over a secure connection.", "The server's address is not fully set up for phones.",
		"Change the setting that the details name. " + inSettings},
	"reachable": {"The server answers at its address.", "The server cannot open its own address, so phones and scoreboards may not reach it.",
		"Open the app on a phone with Wi-Fi off. If that fails, check the broadband, the router or tunnel, and that the domain name has been renewed."},
	"database": {"Points are being saved.", "The server cannot save points. Phones keep them meanwhile.",
		"Download a backup now if you can. Then check whether the computer's disk is full or failing."},
	"restore": {"", "The server has been put back to a backup, and has not finished checking it.", "Wait a minute, and check again."},
	"keys": {"", "The server cannot use some leaders' saved logins as they are.",
		"Ask the leaders to sign out and sign in again, or do what the details say."},
	"logins":    {"", "Some leaders' logins to OSM have ended.", askToSignIn},
	"groups":    {"", "The server is set to allow none of the groups that use it.", "Correct OSM_ALLOWED_GROUPS. " + inSettings},
	"caretaker": {"", "The server could not read who looks after it.", "Check again in a minute."},
	"secret": {"OSM accepts this server.", "OSM refuses this server's client id and secret. Points are kept, but none are sent and nobody can sign in.",
		"Stay signed in. Get a new secret from the developer settings in OSM, and put it in the setting OSM_CLIENT_SECRET. " + inSettings},
	"block": {"", "OSM has blocked this server. Points are kept, and none are sent.",
		"Ask OSM's support to lift the block. Wait for their answer before you start sending again, since calling OSM sooner can make the block permanent."},
	"awards": {"No points are stuck on their way to OSM.", "The server could not check whether points are reaching OSM.", "Check again in a minute."},
	"redis":  {"", "Redis, which the server uses for speed, is not answering. No points are lost.", "Start Redis again, or correct REDIS_URL."},
	"backups": {"The server keeps its own backup of each day.", "The server's own daily backups need attention.",
		"Download a backup below. Then free some space on the computer's disk, or do what the details say."},
	"heartbeat": {"An uptime service is told while all is well, and can email you when it is not.", "", ""},
}

// Examine makes doctor's checks from inside the running server. It returns the problems, the
// worst first, and then one finding for each topic that has none.
func Examine(ctx context.Context, cfg Deployment) []Finding {
	d := &doctor{report: report{out: io.Discard}, cfg: cfg}
	d.checkSettings(ctx)
	// On a connection of its own, so that awards do not queue behind the checks.
	if db, err := operate.OpenExisting(ctx, cfg.DatabaseURL); !d.failed("database", err) {
		defer db.Close()
		if d.checkIntact(ctx, db) {
			d.checkContents(ctx, db)
		}
	}
	d.checkAround(ctx, time.Now())

	var findings []Finding
	for _, level := range []Level{Fail, Warn, OK} {
		for _, f := range d.findings {
			if f.Level == level {
				findings = addFinding(findings, f)
			}
		}
	}
	return findings
}

// addFinding gives a finding its topic's words unless it has its own, and says nothing twice.
func addFinding(findings []Finding, f Finding) []Finding {
	plain := plainWords[f.Topic]
	if f.Level == OK {
		if plain.good == "" || slices.ContainsFunc(findings, func(said Finding) bool { return said.Topic == f.Topic }) {
			return findings
		}
		return append(findings, Finding{Topic: f.Topic, Level: OK, Summary: plain.good})
	}
	f.Summary, f.Advice = cmp.Or(f.Summary, plain.bad), cmp.Or(f.Advice, plain.advice)
	if i := slices.IndexFunc(findings, func(said Finding) bool { return said.Summary == f.Summary }); i >= 0 {
		findings[i].Detail += "\n" + f.Detail
		return findings
	}
	return append(findings, f)
}
