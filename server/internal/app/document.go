package app

import (
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Document returns the OpenAPI document of LISTEN_ADDR. It needs no settings and no database.
func Document() (*huma.OpenAPI, error) {
	return routes{Auth: signin.NewAuth(signin.AuthConfig{})}.register(http.NewServeMux())
}

// OperatorDocument is Document for OPS_ADDR.
func OperatorDocument() (*huma.OpenAPI, error) {
	api := ops.New(ops.Config{Gatherer: ops.NewRegistry(), Logger: slog.New(slog.DiscardHandler)})
	operate.RegisterBlock(api, nil, nil)
	return api.Operator.OpenAPI(), httpapi.CompleteDocument(api.Operator.OpenAPI())
}
