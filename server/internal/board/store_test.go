package board

import (
	"fmt"
	"io/fs"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/osmclient"
)

// Leader 7 paired every board. Leader 8 is a guest with section 2, and leader 9 manages too.
const releasedRows = `
INSERT INTO patrolsync_boards (id, user_id, name, section_id, schedule, extras, invitation, timer, version, created_at, last_seen_at) VALUES
	('renamed', 7, '', 1, 'null', '{}', NULL, '{}', 0, 1, 0),
	('first', 7, '', NULL, '[{"day":"tue","start":"18:30","end":"20:00","sectionId":3},{"day":"mon","start":"18:30","end":"20:00","sectionId":0}]',
		'{}', NULL, '{}', 0, 2, 0),
	('shared', 7, '', 1, '[{"day":"fri","start":"18:00","end":"19:00","sectionId":0}]',
		'{"pairer":6,"adapter":true,"guests":[2],"addedBy":{"2":8},"invitation":{"code":"BDWP-HQTK","from":7,"expiresAt":"2999-01-01T00:00:00Z"},"nights":[' ||
		'{"day":"wed","start":"18:00","end":"19:00","sectionId":2,"guest":2},' ||
		'{"day":"thu","start":"18:00","end":"19:00","sectionId":0,"owner":8,"guest":2},' ||
		'{"day":"sat","start":"18:00","end":"19:00","sectionId":0,"owner":9}]}', 'BDWP-HQTK', '{}', 0, 3, 0),
	('empty', 7, '', NULL, '[]', '{}', NULL, '{}', 0, 4, 0);
INSERT INTO patrolsync_board_sections VALUES ('renamed', 1), ('first', 3), ('shared', 1);
INSERT INTO patrolsync_board_shares VALUES ('shared', 1, 0), ('shared', 2, 8), ('shared', 0, 7), ('shared', 0, 8), ('shared', 0, 9)`

func TestTheSplitScheduleAndBothIndexesAreMigratedWhole(t *testing.T) {
	released := fstest.MapFS{}
	for _, name := range []string{"migrations/0001_boards.sql", "migrations/0002_boards.sql"} {
		script, err := fs.ReadFile(migrations, name)
		require.NoError(t, err)
		released[name] = &fstest.MapFile{Data: script}
	}
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, db := t.Context(), testenv.Open(t, url)
		require.NoError(t, sqldb.Schema{Name: Schema.Name, Files: released}.Migrate(ctx, db))
		_, err := db.ExecContext(ctx, releasedRows)
		require.NoError(t, err)
		require.NoError(t, Schema.Migrate(ctx, db))

		store := NewStore(testenv.Wrap(t, db), nil)
		boardsOf := func(userID, sectionID int64) (lines []string) {
			var account credentials.Account
			account.UserID, account.Sections = userID, []osmclient.Section{{ID: sectionID}}
			boards, err := store.LinkedTo(ctx, account)
			require.NoError(t, err)
			for _, b := range boards {
				lines = append(lines, fmt.Sprint(b.ID, " ", b.Schedule))
			}
			return lines
		}
		// A night is its slot, the owner of its game teams, and its guest section.
		const (
			first  = "first [{{tue 18:30 20:00 3} 0 0} {{mon 18:30 20:00 0} 7 0}]"
			shared = "shared [{{fri 18:00 19:00 0} 7 0} {{wed 18:00 19:00 2} 0 2} {{thu 18:00 19:00 0} 8 2} {{sat 18:00 19:00 0} 9 0}]"
		)
		assert.Equal(t, []string{"renamed []", first, shared, "empty []"}, boardsOf(7, 99))
		assert.Equal(t, []string{"renamed []", shared}, boardsOf(99, 1))
		assert.Equal(t, []string{shared}, boardsOf(99, 2))
		assert.Equal(t, []string{first}, boardsOf(99, 3))
		assert.Equal(t, []string{shared}, boardsOf(9, 99))

		b, err := store.ByID(ctx, "shared")
		require.NoError(t, err)
		assert.Equal(t, "6 true [2] map[2:8] BDWP-HQTK", fmt.Sprintf("%v %v %v %v %v", b.PairedBy, b.Adapter, b.Guests, b.AddedBy, b.Invitation.Code(nil)))
		_, err = db.ExecContext(ctx, "SELECT schedule FROM patrolsync_boards")
		assert.Error(t, err, "a process of an earlier release must not be able to read a board")
	})
}
