package leader

import (
	"context"
	"encoding/csv"
	"io"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	// byteOrderMark makes Excel read the file as UTF-8.
	byteOrderMark = "\uFEFF"
	pageTimeout   = time.Minute
)

var exportColumns = []string{"Time", "Patrol", "Points", "Note", "Leader", "Status", "Reason", "Before", "After", "Applied", "Patrol id", "Award id", "Undoes", "Undone by"}

func (r Routes) registerExport(api huma.API) {
	responses := httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api)
	text := &huma.Schema{Type: huma.TypeString}
	responses["200"] = &huma.Response{
		Description: "The awards.", Content: map[string]*huma.MediaType{"text/csv": {Schema: text}},
		Headers: map[string]*huma.Param{"Content-Disposition": {Description: "Names the file by its section and the date.", Schema: text}},
	}
	huma.Register(api, huma.Operation{
		OperationID: "exportAwards", Method: http.MethodGet, Path: "/sections/{sectionId}/awards.csv", Tags: []string{"History"},
		Summary: "Export a section's awards for a spreadsheet", Responses: responses,
		Description: "Newest first, with times in OSM_TIMEZONE. Text that a spreadsheet would take for a formula, a number or a date starts with an apostrophe.",
	}, r.export)
}

type exportInput struct {
	InSection
	Selection
}

func (r Routes) export(ctx context.Context, in *exportInput) (*huma.StreamResponse, error) {
	req, err := r.historyRequest(ctx, in.InSection, in.Selection)
	if err != nil {
		return nil, in.explain(ctx, err)
	}
	req.Limit = scoresync.MaxPageSize
	first, err := r.page(ctx, req)
	if err != nil {
		return nil, in.explain(ctx, err)
	}
	section := scores.LeaderOf(ctx).Listed(in.SectionID)
	return &huma.StreamResponse{Body: func(stream huma.Context) {
		_, w := humago.Unwrap(stream)
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": fileName(section.Name, time.Now().In(r.Zone))}))
		if err := r.writePages(ctx, w, req, first); err != nil {
			_ = httpapi.Internal(ctx, err) // Too late for a reply, but it is logged.
			// Break the connection, so that part of the history cannot pass for all of it.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
		}
	}}, nil
}

func (r Routes) writePages(ctx context.Context, w http.ResponseWriter, req scoresync.HistoryRequest, page scoresync.Page) error {
	if _, err := io.WriteString(w, byteOrderMark); err != nil {
		return err
	}
	out := csv.NewWriter(w)
	out.UseCRLF = true
	for rows := [][]string{exportColumns}; ; rows = nil {
		err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(pageTimeout))
		if err == nil {
			err = out.WriteAll(append(rows, httpapi.List(page.Awards, r.exportRow)...))
		}
		if err != nil || page.Next == "" {
			return err
		}
		req.Cursor = page.Next
		if page, err = r.page(ctx, req); err != nil {
			return err
		}
	}
}

func (r Routes) exportRow(a scoresync.Award) []string {
	number := func(n *int64) string {
		if n == nil {
			return ""
		}
		return strconv.FormatInt(*n, 10)
	}
	when := func(t time.Time) string {
		if t.IsZero() {
			return ""
		}
		return t.In(r.Zone).Format(time.DateTime)
	}
	return []string{
		when(a.MadeAt), asText(a.PatrolName), number(&a.Points), asText(a.Note), asText(a.UserName), string(a.Status), toAward(a).Message,
		number(a.Before), number(a.After), when(a.AppliedAt), number(&a.PatrolID), a.ID, a.Undoes, a.Undo.ID,
	}
}

var (
	formula = regexp.MustCompile(`^[ \n]*[=+\-@\t\r]`)
	// value matches what a spreadsheet turns into a truth value, an error, a number, a date or
	// a time: text with a digit and no words but those of dates and numbers, such as 3-1 or 5 May.
	value = regexp.MustCompile(`(?i)^\s*(true|false|#[a-z/0]+[!?]?|` + notWords + `\d` + notWords + `)\s*$`)
)

const notWords = `(\PL|e|[ap]m?|jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)*`

// asText keeps a spreadsheet from reading what a person typed as anything but text.
func asText(cell string) string {
	if formula.MatchString(cell) || value.MatchString(cell) {
		return "'" + cell
	}
	return cell
}

// fileName names an export by its section and the date, in characters that any system takes.
func fileName(section string, now time.Time) string {
	words := strings.FieldsFunc(strings.ToLower(section), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.Join(slices.Concat([]string{"awards"}, words, []string{now.Format(time.DateOnly)}), "-") + ".csv"
}
