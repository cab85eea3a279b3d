package app

import (
	"path/filepath"
	"strings"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// Database is all the settings of the commands that only use the database.
type Database struct {
	DataDir     string `setting:"DATA_DIR" default:"./data" help:"Where the SQLite database and its key file are kept."`
	DatabaseURL string `setting:"DATABASE_URL" help:"postgres://… or sqlite:<path>. The default is SQLite in DATA_DIR."`
}

func (d Database) defaultFile() string { return filepath.Join(d.DataDir, "patrolsync.db") }

// Check implements cli.Checker.
func (d *Database) Check(p *cli.Problems) {
	if d.DatabaseURL == "" {
		d.DatabaseURL = "sqlite:" + d.defaultFile()
	}
	if err := sqldb.Check(d.DatabaseURL); err != nil {
		p.Add("DATABASE_URL", "is wrong: %v", err)
	} else if _, sqlite := sqldb.SQLitePath(d.DatabaseURL); !sqlite && !strings.Contains(d.DatabaseURL, "?") {
		d.DatabaseURL = strings.TrimRight(d.DatabaseURL, "/")
	}
}

// SQLitePath returns the database's file, unless it is a Postgres.
func (d Database) SQLitePath() (path string, ok bool) { return sqldb.SQLitePath(d.DatabaseURL) }

// Storage says where the server keeps things.
type Storage struct {
	Database      `embed:""`
	RedisURL      string `setting:"REDIS_URL" help:"redis://… or rediss://… of one node, to take locks, budgets and the cache off the database. Awards still sync while it is down."`
	RedisPrefix   string `setting:"REDIS_PREFIX" default:"patrolsync" help:"What this deployment's Redis keys start with."`
	EncryptionKey string `setting:"ENCRYPTION_KEY" help:"32 bytes in base64, then any old keys after commas. Required with Postgres; with SQLite the default is a key file in DATA_DIR."`
	BackupDir     string `setting:"BACKUP_DIR" help:"Where to keep a backup of SQLite from each of the last 14 days, or none. The default is backups in DATA_DIR."`

	// Redis is nil without REDIS_URL.
	Redis *rueidis.ClientOption `kong:"-"`
}

func (s *Storage) check(p *cli.Problems) {
	s.Check(p)
	const makeOne = "make one with `openssl rand -base64 32`"
	_, sqlite := s.SQLitePath()
	if s.EncryptionKey != "" {
		if _, err := credentials.ParseKeys(s.EncryptionKey); err != nil {
			p.Add("ENCRYPTION_KEY", "is wrong: %v; %s", err, makeOne)
		}
	} else if !sqlite && sqldb.Check(s.DatabaseURL) == nil {
		p.Add("ENCRYPTION_KEY", "is required with Postgres: %s", makeOne)
	}
	s.checkBackupDir(p)
	if s.RedisURL != "" {
		options, err := cli.ParseRedisURL(s.RedisURL, "redis://user:password@host:6379/0")
		if err != nil {
			p.Add("REDIS_URL", "%v", err)
		}
		s.Redis = &options
	}
}

// checkBackupDir leaves BackupDir empty if no backups are to be made.
func (s *Storage) checkBackupDir(p *cli.Problems) {
	switch path, sqlite := s.SQLitePath(); {
	case strings.EqualFold(s.BackupDir, "none"):
		s.BackupDir = ""
	case s.BackupDir != "" && !sqlite:
		p.Add("BACKUP_DIR", "works with SQLite only: unset it, and back Postgres up with pg_dump")
	case s.BackupDir != "" || !sqlite:
	case filepath.Clean(path) == s.defaultFile():
		s.BackupDir = filepath.Join(s.DataDir, "backups")
	default:
		// Two databases in one folder must not take each other's backups for their own.
		s.BackupDir = path + "-backups"
	}
}
