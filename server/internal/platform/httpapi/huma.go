package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patrolsync/patrolsync/internal/text"
)

// maxFaults bounds how many faults of one request its reply lists.
const maxFaults = 5

// configureHuma sets the options that huma keeps in globals.
var configureHuma = sync.OnceFunc(func() {
	huma.DefaultArrayNullable = false
	huma.NewError = func(status int, message string, errs ...error) huma.StatusError {
		return fromHuma(context.Background(), status, message, errs)
	}
	huma.NewErrorWithContext = func(ctx huma.Context, status int, message string, errs ...error) huma.StatusError {
		return fromHuma(ctx.Context(), status, message, errs)
	}
})

// New returns an API whose operations are served by mux. A handler's *Error is
// its reply, and any other error is logged and answered with a 500.
func New(mux *http.ServeMux, info huma.Info) huma.API {
	configureHuma()
	return jsonOnly{humago.New(mux, huma.Config{
		OpenAPI: &huma.OpenAPI{
			Info:           &info,
			Components:     &huma.Components{SecuritySchemes: map[string]*huma.SecurityScheme{}},
			OnAddOperation: []huma.AddOpFunc{addDefaultResponse},
		},
		Formats: map[string]huma.Format{"application/json": huma.DefaultJSONFormat},
	})}
}

// jsonOnly reads a body as JSON whatever its Content-Type, so that `curl -d` works.
type jsonOnly struct{ huma.API }

func (jsonOnly) Unmarshal(_ string, data []byte, v any) error {
	if !utf8.Valid(data) {
		return errors.New("is not UTF-8")
	}
	// Windows tools start a UTF-8 file with a byte order mark.
	err := json.Unmarshal(plainIntegers(bytes.TrimPrefix(data, []byte("\uFEFF"))), v)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("has a value of the wrong form or size in %q", wrong.Field)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("is not valid JSON, at byte %d", syntax.Offset)
	}
	return err
}

// stringOrNumber finds strings too, so that the digits inside one are passed over.
var stringOrNumber = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|-?\d[\d.eE+-]*`)

// outOfRange stands in for a number that no field can hold. It is no integer, so
// validation refuses it and names its field, which an error in decoding would not.
const outOfRange = "999999999999999.5"

// plainIntegers rewrites numbers such as 5.0 and 1e2, which JSON Schema counts as
// integers and encoding/json does not. Every number in a request is an int64.
func plainIntegers(data []byte) []byte {
	if !json.Valid(data) {
		return data
	}
	return stringOrNumber.ReplaceAllFunc(data, func(token []byte) []byte {
		if _, err := strconv.ParseInt(string(token), 10, 64); err == nil || token[0] == '"' {
			return token
		}
		n, _ := strconv.ParseFloat(string(token), 64) // The syntax is valid, and too large a number is infinite.
		switch {
		case n >= 1<<53:
			return []byte(outOfRange)
		case n <= -1<<53:
			return []byte("-" + outOfRange)
		case n != math.Trunc(n):
			return token
		}
		return strconv.AppendInt(nil, int64(n), 10)
	})
}

// fromHuma turns huma's own errors into ours, without the values that they quote.
func fromHuma(ctx context.Context, status int, message string, errs []error) *Error {
	switch {
	case status == http.StatusRequestEntityTooLarge:
		return tooLarge()
	case status == http.StatusRequestTimeout || message == "cannot read request body":
		return Errorf(http.StatusRequestTimeout, "request_timeout", "The body did not arrive in full. Send it again.")
	case status >= http.StatusInternalServerError:
		return Internal(ctx, errors.Join(errs...))
	}
	var faults, fields []string
	for _, err := range errs {
		if detail, ok := errors.AsType[*huma.ErrorDetail](err); ok {
			field := detail.Location
			if _, rest, nested := strings.Cut(field, "."); nested {
				field = rest
			}
			field = text.Clean(field, 100)
			faults, fields = append(faults, field+": "+text.Clean(detail.Message, 200)), append(fields, field)
		}
	}
	if len(faults) == 0 {
		return Invalid("%s", message)
	}
	slices.Sort(faults)
	if more := len(faults) - maxFaults; more > 0 {
		faults = append(faults[:maxFaults], fmt.Sprintf("and %d more", more))
	}
	refusal := Invalid("%s", strings.Join(faults, "; "))
	if len(slices.Compact(fields)) == 1 {
		refusal.Field = fields[0]
	}
	return refusal
}

// Errors documents an operation's error replies, by status.
type Errors map[int]string

// Responses returns the replies as an operation lists them. Operation.Errors
// is no use here, since huma adds to it a 422 that is never sent.
func (e Errors) Responses(api huma.API) map[string]*huma.Response {
	responses := map[string]*huma.Response{}
	for status, description := range e {
		responses[strconv.Itoa(status)] = errorResponse(api.OpenAPI(), description)
	}
	if response := responses["429"]; response != nil {
		response.Headers = map[string]*huma.Param{
			"Retry-After": {Description: "The seconds to wait.", Schema: &huma.Schema{Type: huma.TypeInteger}},
		}
	}
	return responses
}

func addDefaultResponse(doc *huma.OpenAPI, op *huma.Operation) {
	op.Responses["default"] = errorResponse(doc, "Any other error, such as 500 `internal_error`: the server had a fault.")
}

func errorResponse(doc *huma.OpenAPI, description string) *huma.Response {
	return &huma.Response{Description: description, Content: JSON[Error](doc)}
}

// JSON describes a body of type T, for a reply that huma cannot infer.
func JSON[T any](doc *huma.OpenAPI) map[string]*huma.MediaType {
	return map[string]*huma.MediaType{"application/json": {Schema: doc.Components.Schemas.Schema(reflect.TypeFor[T](), true, "")}}
}

// Guard is a middleware that answers with check's error, if it has one.
func Guard(check func(http.ResponseWriter, *http.Request) *Error) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		if refusal := check(w, r); refusal != nil {
			refusal.Write(w)
			return
		}
		next(ctx)
	}
}
