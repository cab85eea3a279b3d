package ops

import (
	"maps"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// Named gives an operation its id and summary in the OpenAPI document.
func Named(id, summary string) func(*huma.Operation) {
	return func(op *huma.Operation) { op.OperationID, op.Summary = id, summary }
}

// documentGroups describes what the two groups' guards add to each of their routes.
func documentGroups(operator, admin *huma.Group) {
	operator.OpenAPI().Components.SecuritySchemes["operator"] = &huma.SecurityScheme{
		Type: "http", Scheme: "bearer", Description: "OPS_TOKEN. Where it is not set, a caller on loopback needs none.",
	}
	operator.UseSimpleModifier(func(op *huma.Operation) {
		op.Tags, op.Security = []string{"Operator"}, []map[string][]string{{"operator": {}}}
		errs := httpapi.Errors{
			401: "`unauthorized`: the bearer token is missing or wrong.",
			403: "`forbidden`: no token is set, and the request is not from loopback or is from another site's page.",
		}
		if len(op.Parameters) > 0 {
			errs[400] = "`invalid_request`: the message names the parameter."
		}
		maps.Copy(op.Responses, errs.Responses(operator))
	})
	admin.UseSimpleModifier(func(op *huma.Operation) {
		maps.Copy(op.Responses, httpapi.Errors{404: "`not_found`: INTERNAL_ADMIN_ENABLED is not true."}.Responses(admin))
	})
}
