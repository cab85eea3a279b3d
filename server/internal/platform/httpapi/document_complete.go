package httpapi

import (
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"
)

//go:embed examples
var exampleFiles embed.FS

// examples has parameters by name and bodies by schema. A key of the form
// "<operation> <name, status or request>" comes first.
type examples struct{ Parameters, Bodies map[string]any }

// headerMeanings describes the reply headers that mean the same on every route.
var headerMeanings = map[string]string{
	"ETag":       "Send it as `If-None-Match` to get a 304 while nothing has changed.",
	"Location":   "Where to go.",
	"Set-Cookie": "Sets or clears a cookie.",
}

// bodyErrors are the replies that any operation with a body can give.
var bodyErrors = map[string]string{
	"400": "`invalid_request`: the message names the field.",
	"408": "`request_timeout`: the body did not arrive in full.",
	"413": "`request_too_large`: the body is over 64 KiB.",
}

// CompleteDocument adds to each operation its examples, and what follows from its kind:
// the errors of a body, a redirect's header, and that it needs no credentials
// if it names none. Call it after the last operation is registered.
func CompleteDocument(doc *huma.OpenAPI) error {
	all, err := readExamples()
	if err != nil {
		return err
	}
	for _, item := range doc.Paths {
		for _, op := range operations(item) {
			if op.Security == nil {
				op.Security = []map[string][]string{}
			}
			addBodyErrors(op)
			for status, response := range op.Responses {
				describeHeaders(status, response)
			}
			all.addTo(op)
		}
	}
	return nil
}

func readExamples() (all examples, err error) {
	files, err := exampleFiles.ReadDir("examples")
	for _, file := range files {
		content, _ := exampleFiles.ReadFile("examples/" + file.Name()) // An embedded file that is listed can be read.
		// Decoding into a map keeps the entries that it has.
		if err := json.Unmarshal(content, &all); err != nil {
			return all, fmt.Errorf("read examples/%s: %w", file.Name(), err)
		}
	}
	return all, err
}

func addBodyErrors(op *huma.Operation) {
	if op.RequestBody == nil {
		return
	}
	for status, description := range bodyErrors {
		if op.Responses[status] == nil {
			schema := op.Responses["default"].Content["application/json"].Schema
			op.Responses[status] = &huma.Response{Description: description, Content: map[string]*huma.MediaType{"application/json": {Schema: schema}}}
		}
	}
}

func describeHeaders(status string, response *huma.Response) {
	if status == "302" {
		if response.Headers == nil {
			response.Headers = map[string]*huma.Param{}
		}
		response.Headers["Location"] = &huma.Param{Schema: &huma.Schema{Type: huma.TypeString}}
	}
	for name, header := range response.Headers {
		header.Description = cmp.Or(header.Description, header.Schema.Description, headerMeanings[name])
	}
}

func (e examples) addTo(op *huma.Operation) {
	for _, param := range op.Parameters {
		param.Example = find(e.Parameters, op, param.Name, param.Name)
	}
	if op.RequestBody != nil {
		for _, media := range op.RequestBody.Content {
			media.Example = find(e.Bodies, op, "request", schemaName(media))
		}
	}
	for status, response := range op.Responses {
		for _, media := range response.Content {
			if schemaName(media) == "Error" {
				media.Examples = errorExamples(response.Description)
			} else {
				media.Example = find(e.Bodies, op, status, schemaName(media))
			}
		}
	}
}

func find(among map[string]any, op *huma.Operation, part, shared string) any {
	if own, ok := among[op.OperationID+" "+part]; ok {
		return own
	}
	return among[shared]
}

func schemaName(media *huma.MediaType) string {
	if media.Schema == nil {
		return ""
	}
	return path.Base(media.Schema.Ref)
}

// errorCode finds the codes in a description such as "`a` or `b`: what they mean."
var errorCode = regexp.MustCompile("`([a-z_]+)`(?: or `([a-z_]+)`)?: ([^.]+)")

// errorExamples makes an example of each code that a reply's description explains.
func errorExamples(description string) map[string]*huma.Example {
	found := map[string]*huma.Example{}
	for _, match := range errorCode.FindAllStringSubmatch(description, -1) {
		meaning := strings.ReplaceAll(match[3], "`", "")
		for _, code := range match[1:3] {
			body := map[string]any{"error": code, "message": strings.ToUpper(meaning[:1]) + meaning[1:] + "."}
			if code == "rate_limited" {
				body["retry_after"], body["blocked_until"] = 60, "2026-01-08T19:31:00Z"
			}
			if code != "" {
				found[code] = &huma.Example{Value: body}
			}
		}
	}
	return found
}
