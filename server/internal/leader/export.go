package leader

import (
	"cmp"
	"context"
	"encoding/csv"
	"io"
	"iter"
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
	rowTimeout    = time.Minute
)

var exportColumns = []string{
	"Time", "Patrol", "Points", "Reason", "Leader", "Status", "Why not in OSM", "Before", "After", "Applied", "Patrol id", "Award id", "Undoes", "Undone by", "Points given",
}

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
		Description: "UTF-8 with a byte order mark and CRLF line ends. Newest first, with times in OSM_TIMEZONE. Points is what a row added to its total, so with include=osm a patrol's rows sum to the end of its series. " +
			"Text that a spreadsheet would take for a formula, a number or a date starts with an apostrophe. If the database fails part-way, the connection is broken.",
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
	leader := scores.LeaderOf(ctx)
	refused := leader.IsRefused(in.SectionID)
	scope, err := in.scope(ctx)
	if err != nil && !refused {
		return nil, err
	}
	rows := func(yield func([]string, error) bool) {
		for entry, err := range r.Scores.OSM.Statement(ctx, leader.UserID, scope.LedgerSection(), req.Period) {
			wanted := req.SeenInOSM && entry.Change != 0 || !entry.SeenInOSM && !entry.BroughtForward
			// A leader whom OSM has refused the section gets what their history shows.
			visible := !refused || entry.UserID == leader.UserID && slices.Contains(scoresync.UnsyncedStatuses(), entry.Status)
			if (err != nil || wanted && visible) && !yield(r.exportRow(entry), err) {
				return
			}
		}
	}
	section := leader.Listed(in.SectionID)
	return &huma.StreamResponse{Body: func(stream huma.Context) {
		_, w := humago.Unwrap(stream)
		w.Header().Set("Content-Type", "text/csv; charset=utf-8")
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": fileName(section.Name, time.Now().In(r.Zone))}))
		if err := writeRows(w, rows); err != nil {
			_ = httpapi.Internal(ctx, err) // Too late for a reply, but it is logged.
			// Break the connection, so that part of the history cannot pass for all of it.
			_ = http.NewResponseController(w).SetWriteDeadline(time.Unix(1, 0))
		}
	}}, nil
}

func writeRows(w http.ResponseWriter, rows iter.Seq2[[]string, error]) error {
	if _, err := io.WriteString(w, byteOrderMark); err != nil {
		return err
	}
	out, control := csv.NewWriter(w), http.NewResponseController(w)
	out.UseCRLF = true
	// The headings go at once, so that a failure after them reads as a download that broke.
	if err := cmp.Or(out.WriteAll([][]string{exportColumns}), control.Flush()); err != nil {
		return err
	}
	for row, err := range rows {
		if err == nil {
			err = cmp.Or(control.SetWriteDeadline(time.Now().Add(rowTimeout)), out.Write(row))
		}
		if err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

func (r Routes) exportRow(a scoresync.Entry) []string {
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
	var given *int64
	if !a.SeenInOSM && !a.BroughtForward {
		given = &a.Points
	}
	return []string{
		when(a.MadeAt), asText(a.PatrolName), number(&a.Change), asText(a.Note), asText(a.UserName), string(a.Status), toAward(a.Award).Message,
		number(a.Before), number(a.After), when(a.AppliedAt), number(&a.PatrolID), a.ID, a.Undoes, asText(a.Undo.UserName), number(given),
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
