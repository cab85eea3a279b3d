package app

import (
	"log/slog"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/platform/apidoc"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

// Document returns the OpenAPI document of LISTEN_ADDR. It needs no settings and no database.
func Document() (*huma.OpenAPI, error) {
	return routes{Auth: auth.New(auth.Config{})}.register(http.NewServeMux())
}

// OperatorDocument is Document for OPS_ADDR.
func OperatorDocument() (*huma.OpenAPI, error) {
	api := ops.New(ops.Config{Gatherer: ops.NewRegistry(), Logger: slog.New(slog.DiscardHandler)})
	registerBlock(api, nil, nil)
	return api.Operator.OpenAPI(), apidoc.Complete(api.Operator.OpenAPI())
}
