package pairing

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/skip2/go-qrcode"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	grantType = "urn:ietf:params:oauth:grant-type:device_code"
	// tokenExpiry is what boards that insist on one are told. A token lasts until it is unpaired.
	tokenExpiry = 20 * 365 * 24 * time.Hour
	// qrModule is the side of one square of a QR code, in pixels.
	qrModule = 16
	// maxShortURI is what a QR code of 29 by 29 holds, the largest that fits an LED panel.
	maxShortURI = 53
)

// DeviceRequest is a form, or the same as JSON. Other fields are ignored.
type DeviceRequest struct {
	ClientID   string `json:"client_id" doc:"What kind of board this is, for the leader who approves it." example:"hall-board"`
	GrantType  string `json:"grant_type,omitempty" doc:"For the token." enum:"urn:ietf:params:oauth:grant-type:device_code"`
	DeviceCode string `json:"device_code,omitempty" doc:"For the token."`
}

// DeviceAuthorization is what a board shows and polls with.
type DeviceAuthorization struct {
	DeviceCode string `json:"device_code" doc:"A secret, for /device/token."`
	UserCode   string `json:"user_code" example:"BDWP-HQTK"`
	URI        string `json:"verification_uri"`
	Complete   string `json:"verification_uri_complete"`
	Short      string `json:"verification_uri_short" doc:"The same in fewer bytes, for a QR code."`
	ExpiresIn  int    `json:"expires_in" example:"600"`
	Interval   int    `json:"interval" doc:"The seconds between polls." example:"5"`
}

// DeviceToken is a board's credential.
type DeviceToken struct {
	AccessToken string `json:"access_token"`
	TokenType   string `json:"token_type" enum:"Bearer"`
	ExpiresIn   int    `json:"expires_in" doc:"Twenty years. The token in fact lasts until the board is unpaired."`
}

func (s *Pairings) registerDevice(mux *http.ServeMux, api huma.API) {
	doc := api.OpenAPI()
	post := func(id, path, summary string, reply map[string]*huma.MediaType, errs httpapi.Errors, handle func(*http.Request, DeviceRequest) (any, error)) {
		body, responses := httpapi.JSON[DeviceRequest](doc), errs.Responses(api)
		body["application/x-www-form-urlencoded"] = body["application/json"]
		responses["200"] = &huma.Response{Description: "OK", Content: reply}
		doc.AddOperation(&huma.Operation{
			OperationID: id, Method: http.MethodPost, Path: path, Tags: []string{"Devices"}, Summary: summary,
			RequestBody: &huma.RequestBody{Required: true, Content: body}, Responses: responses,
		})
		mux.HandleFunc("POST "+path, func(w http.ResponseWriter, r *http.Request) {
			var out any
			in, err := readRequest(r)
			if err == nil {
				out, err = handle(r, in)
			}
			if err != nil {
				httpapi.AsError(r.Context(), err).Write(w)
				return
			}
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(out) // It fails only if the board has gone.
		})
	}
	post("authorizeDevice", "/device/authorize", "Ask for a pairing code", httpapi.JSON[DeviceAuthorization](doc), httpapi.Errors{
		400: "`invalid_request`: the message names the field.",
		401: "`invalid_client`: the client_id is not in DEVICE_CLIENT_IDS.",
		429: "`rate_limited`: over 30 codes a minute for this address.",
	}, s.authorize)
	post("getDeviceToken", "/device/token", "Poll for the board's token", httpapi.JSON[DeviceToken](doc), httpapi.Errors{
		400: "`authorization_pending` or `slow_down`: poll again. `access_denied` or `expired_token`: start again. `invalid_request` or `unsupported_grant_type`: mend the request.",
	}, s.token)

	responses := httpapi.Errors{400: "`invalid_request`: the code is malformed."}.Responses(api)
	responses["200"] = &huma.Response{Description: "The QR code.", Content: map[string]*huma.MediaType{"image/png": {}}}
	doc.AddOperation(&huma.Operation{
		OperationID: "getDeviceQR", Method: http.MethodGet, Path: "/device/qr", Tags: []string{"Devices"},
		Summary: "Draw a code's short verification URI as a QR code", Responses: responses,
		Parameters: []*huma.Param{{Name: "code", In: "query", Required: true, Description: "The user code.", Schema: &huma.Schema{Type: huma.TypeString}}},
	})
	mux.HandleFunc("GET /device/qr", s.qr)
}

// readRequest goes by the body and not its Content-Type, so that `curl -d` works with either kind.
func readRequest(r *http.Request) (in DeviceRequest, err error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return in, httpapi.BodyError(err)
	}
	if body = bytes.TrimSpace(body); bytes.HasPrefix(body, []byte("{")) {
		err = json.Unmarshal(body, &in)
	} else {
		var form url.Values
		form, err = url.ParseQuery(string(body))
		in = DeviceRequest{ClientID: form.Get("client_id"), GrantType: form.Get("grant_type"), DeviceCode: form.Get("device_code")}
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return in, httpapi.Invalid("%s must be a string", wrong.Field).About(wrong.Field)
	}
	if err != nil {
		return in, httpapi.Invalid("body must be a form, or a JSON object whose values are strings")
	}
	return in, nil
}

func (s *Pairings) authorize(r *http.Request, in DeviceRequest) (any, error) {
	clientID, err := httpapi.Name("client_id", in.ClientID)
	if err != nil {
		return nil, err
	}
	if len(s.cfg.ClientIDs) > 0 && !slices.Contains(s.cfg.ClientIDs, clientID) {
		return nil, httpapi.Errorf(http.StatusUnauthorized, "invalid_client", "This client_id may not pair. Whoever runs the server can add it to DEVICE_CLIENT_IDS.").About("client_id")
	}
	address := s.cfg.Proxies.Caller(r)
	if wait, ok := s.newCodes.Take(address); !ok {
		return nil, httpapi.RateLimited("This address has asked for too many pairing codes.", wait)
	}
	now, deviceCode := time.Now(), rand.Text()
	req := request{
		DeviceHash: scores.HashSecret(deviceCode), ClientID: clientID, Address: address.String(), State: waiting,
		CreatedAt: now.UnixMicro(), ExpiresAt: now.Add(codeLife).UnixMicro(),
	}
	for stored := false; !stored; {
		req.UserCode = board.NewCode()
		if stored, err = sqldb.Changed(s.db.NewInsert().Model(&req).On("CONFLICT (user_code) DO NOTHING").Exec(r.Context())); err != nil {
			return nil, err
		}
	}
	s.note(r.Context(), "requested", req.device(), "client_id", clientID)
	return DeviceAuthorization{
		DeviceCode: deviceCode, UserCode: req.UserCode, ExpiresIn: int(codeLife.Seconds()), Interval: int(interval.Seconds()),
		URI: s.cfg.PublicURL + pagePath, Complete: s.cfg.PublicURL + pageFor(req.UserCode), Short: shortURI(s.cfg.PublicURL, req.UserCode),
	}, nil
}

func refuse(code, message string) *httpapi.Error {
	return httpapi.Errorf(http.StatusBadRequest, code, "%s", message)
}

func errExpired() error {
	return refuse("expired_token", "This code has run out or has been used. Ask for a new one.")
}

func errDenied() error { return refuse("access_denied", "A leader refused this board.") }

func (s *Pairings) token(r *http.Request, in DeviceRequest) (any, error) {
	switch {
	case in.GrantType == "":
		return nil, httpapi.Invalid("grant_type is required").About("grant_type")
	case in.GrantType != grantType:
		return nil, refuse("unsupported_grant_type", "grant_type must be "+grantType).About("grant_type")
	case in.DeviceCode == "":
		return nil, httpapi.Invalid("device_code is required").About("device_code")
	}
	ctx, req := r.Context(), request{DeviceHash: scores.HashSecret(strings.TrimSpace(in.DeviceCode))}
	err := s.db.NewSelect().Model(&req).WherePK().Where("expires_at > ?", time.Now().UnixMicro()).Scan(ctx)
	switch {
	case errors.Is(err, sql.ErrNoRows):
		return nil, errExpired()
	case err != nil:
		return nil, err
	case req.State == denied:
		return nil, errDenied()
	case req.State == waiting:
		return nil, s.wait(ctx, req, r.Header.Get("Authorization") != "")
	}
	token, err := s.redeem(ctx, req)
	return DeviceToken{AccessToken: token, TokenType: "Bearer", ExpiresIn: int(tokenExpiry.Seconds())}, err
}

// wait answers a poll that no leader has answered.
func (s *Pairings) wait(ctx context.Context, req request, withHeader bool) error {
	// x/oauth2 by default sends each poll with a header, and at once again without. That is one poll.
	repeat := req.PolledWithHeader && !withHeader
	if !repeat && time.Since(time.UnixMicro(req.PolledAt)) < interval/2 {
		return refuse("slow_down", "Wait for the interval between polls.")
	}
	req.PolledAt, req.PolledWithHeader = time.Now().UnixMicro(), withHeader
	if _, err := s.db.NewUpdate().Model(&req).Column("polled_at", "polled_with_header").WherePK().Exec(ctx); err != nil {
		return err
	}
	return refuse("authorization_pending", "No leader has entered the code yet.")
}

// redeem spends an approved request, once. Its row stays under a key that no
// device code hashes to, so that a leader who repeats the approval finds it.
func (s *Pairings) redeem(ctx context.Context, req request) (token string, err error) {
	err = s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		first, err := sqldb.Changed(tx.NewUpdate().Model(&req).Set("device_hash = device_hash || '-spent'").WherePK().Exec(ctx))
		if err != nil {
			return err
		}
		if !first {
			return errExpired()
		}
		if token, err = board.IssueToken(ctx, tx, req.BoardID); errors.Is(err, board.ErrNoBoard) {
			return errDenied()
		}
		return err
	})
	if err != nil {
		return "", err
	}
	// The app shows the board as waiting until now. If this read fails, the board's socket tells it soon.
	if b, err := s.cfg.Boards.Store.ByID(ctx, req.BoardID); err == nil {
		s.cfg.Boards.Store.Announce(b)
	}
	return token, nil
}

// qr does not look the code up, so it tells a guesser nothing.
func (s *Pairings) qr(w http.ResponseWriter, r *http.Request) {
	code, ok := board.ParseCode(r.URL.Query().Get("code"))
	if !ok {
		httpapi.Invalid("code must be a user code, such as BDWP-HQTK").About("code").Write(w)
		return
	}
	image, err := qrcode.Encode(shortURI(s.cfg.PublicURL, code), qrcode.Medium, -qrModule)
	if err != nil {
		httpapi.Internal(r.Context(), err).Write(w)
		return
	}
	w.Header().Set("Content-Type", "image/png")
	_, _ = w.Write(image)
}

// shortURI drops the code's dash if that is one byte too many.
func shortURI(publicURL, code string) string {
	if uri := publicURL + "/d/" + code; len(uri) <= maxShortURI {
		return uri
	}
	return publicURL + "/d/" + strings.ReplaceAll(code, "-", "")
}
