package httpapi_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/app"
)

func TestEveryOperationIsFullyDescribed(t *testing.T) {
	for _, describe := range []func() (*huma.OpenAPI, error){app.Document, app.OperatorDocument} {
		doc, err := describe()
		require.NoError(t, err)
		require.Greater(t, len(doc.Paths), 10)
		checkDocument(t, doc)
	}
}

func checkDocument(t *testing.T, doc *huma.OpenAPI) {
	for _, item := range doc.Paths {
		for _, op := range []*huma.Operation{item.Get, item.Post, item.Put, item.Patch, item.Delete} {
			if op != nil {
				t.Run(op.OperationID, func(t *testing.T) { checkOperation(t, doc, op) })
			}
		}
	}
}

func checkOperation(t *testing.T, doc *huma.OpenAPI, op *huma.Operation) {
	assert.NotEmpty(t, op.Summary)
	assert.NotEmpty(t, op.Tags)
	assert.NotNil(t, op.Security, "an open route says so with an empty list")
	for _, prefix := range []string{"/api/admin/", "/api/v1/", "/ws/"} {
		// Redeeming a pass is what starts a session.
		if strings.HasPrefix(op.Path, prefix) && op.OperationID != "redeemPass" {
			assert.NotEmpty(t, op.Security)
		}
	}
	for _, requirement := range op.Security {
		assert.Contains(t, op.Responses, "401")
		for name := range requirement {
			assert.Contains(t, doc.Components.SecuritySchemes, name)
		}
	}
	for _, param := range op.Parameters {
		assert.NotEmpty(t, param.Description, param.Name)
		checkExample(t, doc, param.Name, param.Schema, param.Example)
	}
	if op.RequestBody != nil {
		assert.Subset(t, op.Responses, []string{"400", "413"})
		for _, media := range op.RequestBody.Content {
			checkExample(t, doc, "request", media.Schema, media.Example)
		}
	}
	assert.Contains(t, op.Responses, "default")
	for status, response := range op.Responses {
		assert.NotEmpty(t, response.Description, status)
		if header, ok := map[string]string{"302": "Location", "429": "Retry-After"}[status]; ok {
			assert.Contains(t, response.Headers, header)
		}
		for name, header := range response.Headers {
			assert.NotEmpty(t, header.Description, name)
		}
		for contentType, media := range response.Content {
			switch {
			case status >= "400":
				assert.NotEmpty(t, media.Examples, "%s must explain a code, as in \"`not_found`: no such board.\"", status)
				for _, example := range media.Examples {
					checkExample(t, doc, status, media.Schema, example.Value)
				}
			case contentType != "image/png" && contentType != "application/vnd.sqlite3":
				checkExample(t, doc, status, media.Schema, media.Example)
			}
		}
	}
}

func checkExample(t *testing.T, doc *huma.OpenAPI, where string, schema *huma.Schema, example any) {
	t.Helper()
	require.NotNil(t, example, "%s needs an example in the folder examples", where)
	encoded, err := json.Marshal(example)
	require.NoError(t, err)
	var value any
	require.NoError(t, json.Unmarshal(encoded, &value))
	var result huma.ValidateResult
	huma.Validate(doc.Components.Schemas, schema, huma.NewPathBuffer(nil, 0), huma.ModeWriteToServer, value, &result)
	assert.Empty(t, result.Errors, "the example of %s does not fit its schema", where)
}
