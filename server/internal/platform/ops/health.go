package ops

import (
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

const checkTimeout = 3 * time.Second

// Check is something without which the program cannot do its job.
type Check struct {
	Name string
	Ping func(context.Context) error
}

// Health is the reply of a probe that passed.
type Health struct {
	Status string `json:"status" enum:"ok"`
}

// RegisterHealth adds the liveness and readiness probes to api.
func RegisterHealth(api huma.API, checks []Check, log *slog.Logger) {
	ok := func(context.Context, *struct{}) (*httpapi.Body[Health], error) {
		return httpapi.Reply(Health{Status: "ok"}), nil
	}
	huma.Register(api, huma.Operation{
		OperationID: "getHealth", Method: http.MethodGet, Path: "/api/health", Tags: []string{"Health"},
		Summary: "Say whether the process is alive",
	}, ok)
	huma.Register(api, huma.Operation{
		OperationID: "getReady", Method: http.MethodGet, Path: "/api/ready", Tags: []string{"Health"},
		Summary:     "Say whether the process can do its job",
		Description: "The database must answer and, on OPS_ADDR, the worker must be able to claim messages. OSM and Redis have no part in it.",
		Responses:   httpapi.Errors{503: "`not_ready`: the message names what is down."}.Responses(api),
	}, func(ctx context.Context, in *struct{}) (*httpapi.Body[Health], error) {
		var down []string
		for _, check := range checks {
			if err := check.run(ctx); err != nil {
				log.WarnContext(ctx, "not ready", "component", "ops", "event", "not_ready", "check", check.Name, "error", err)
				down = append(down, check.Name)
			}
		}
		if len(down) > 0 {
			return nil, httpapi.Errorf(http.StatusServiceUnavailable, "not_ready", "Not answering: %s.", strings.Join(down, ", "))
		}
		return ok(ctx, in)
	})
}

func (c Check) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	return c.Ping(ctx)
}
