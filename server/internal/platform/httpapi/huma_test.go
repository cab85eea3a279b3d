package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/danielgtaylor/huma/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestANumberOfAnySizeIsRefusedByItsField(t *testing.T) {
	type row struct {
		Points int64  `json:"points,omitempty" minimum:"-9" maximum:"9"`
		ID     int64  `json:"id,omitempty"`
		Name   string `json:"name,omitempty"`
	}
	type table struct {
		Rows []row `json:"rows"`
	}
	mux := http.NewServeMux()
	huma.Post(New(mux, huma.Info{}), "/", func(_ context.Context, in *Body[table]) (*Body[table], error) { return in, nil })
	post := func(fields string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		mux.ServeHTTP(reply, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(`{"rows": [{}, {`+fields+`}]}`)))
		return reply
	}
	for _, field := range []string{"points", "id", "name", "unknown"} {
		for _, number := range []string{"1e999999", "-1E+999999", "1e308", "9223372036854775808", strings.Repeat("9", 400), "1000.5"} {
			var refusal Error
			reply := post(`"` + field + `": ` + number)
			require.Equal(t, http.StatusBadRequest, reply.Code, "%s: %s", field, number)
			require.NoError(t, json.Unmarshal(reply.Body.Bytes(), &refusal))
			assert.Equal(t, "rows[1]."+field, refusal.Field, number)
			assert.Contains(t, refusal.Message, field, number)
		}
	}
	assert.JSONEq(t, `{"rows": [{}, {"points": 5, "id": 100, "name": "1e999999"}]}`, post(`"points": 5.0, "id": 1e2, "name": "1e999999"`).Body.String())
	assert.Contains(t, post(`"id": 9223372036854775807`).Body.String(), `{"id":9223372036854775807}`)
}
