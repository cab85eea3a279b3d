package caretaker

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

const (
	backupType = "application/vnd.sqlite3"
	// downloadTimeout allows for a slow SD card and a slow line.
	downloadTimeout = 10 * time.Minute
)

func (r Routes) sqlitePath() (string, bool) { return sqldb.SQLitePath(r.Deployment.DatabaseURL) }

func (r Routes) registerBackup(api huma.API) {
	op := operation(api, http.MethodPost, "/backup", "downloadBackup", "Download a backup that has no key or token in it", httpapi.Errors{
		409: "`conflict`: the database is Postgres, its disk is too full, or another download is under way.",
	})
	op.Responses["200"] = &huma.Response{
		Description: "A SQLite file, for `install.sh --restore` or `patrolsync restore`.",
		Content:     map[string]*huma.MediaType{backupType: {Schema: &huma.Schema{Type: huma.TypeString, Format: "binary"}}},
		Headers:     map[string]*huma.Param{"Content-Disposition": {Description: "Names the file by the date.", Schema: &huma.Schema{Type: huma.TypeString}}},
	}
	register(api, http.MethodPost, "/backup/saved", "confirmBackup", "Say that a whole backup has arrived, which puts the reminder off for a term", nil, r.confirmDownload)
	// One at a time, since each needs room on the disk for two copies.
	var busy sync.Mutex
	huma.Register(api, op, func(ctx context.Context, _ *struct{}) (*huma.StreamResponse, error) {
		return &huma.StreamResponse{Body: func(stream huma.Context) {
			_, w := humago.Unwrap(stream)
			err := conflict("Another download is under way. Try again in a minute.")
			if busy.TryLock() {
				defer busy.Unlock()
				err = r.download(ctx, w)
			}
			if err != nil {
				httpapi.AsError(ctx, err).Write(w)
			}
		}}, nil
	})
}

// download returns an error only if it has sent nothing.
func (r Routes) download(ctx context.Context, w http.ResponseWriter) error {
	live, sqlite := r.sqlitePath()
	if !sqlite {
		return conflict("This server keeps its data in Postgres, so back it up with pg_dump.")
	}
	if err := http.NewResponseController(w).SetWriteDeadline(time.Now().Add(downloadTimeout)); err != nil {
		return err
	}
	err := backup.Download(ctx, live, func(file *os.File, size int64) error {
		name := time.Now().In(r.Deployment.Backups.Zone).Format("patrolsync-backup-2006-01-02.db")
		w.Header().Set("Content-Type", backupType)
		w.Header().Set("Content-Disposition", "attachment; filename="+name)
		// By this, a browser knows a download that was cut short.
		w.Header().Set("Content-Length", strconv.FormatInt(size, 10))
		if _, err := io.Copy(w, file); err == nil {
			r.log(ctx, "backup_downloaded", "a caretaker downloaded a backup", "bytes", size)
		}
		return nil
	})
	if errors.Is(err, backup.ErrNoRoom) {
		return conflict("The server's disk is too full to make a backup. Free some space on it, and try again.")
	}
	return err
}

// confirmDownload is a request of its own, since only the browser knows that the whole file has arrived.
func (r Routes) confirmDownload(ctx context.Context, _ *struct{}) (*struct{}, error) {
	return nil, r.Store.Downloaded(ctx)
}
