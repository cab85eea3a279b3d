package cli

import (
	"io"
	"log/slog"
	"os"

	"golang.org/x/term"
)

// levelCritical is where the libraries log what needs a person at once.
const levelCritical = slog.LevelError + 4

// NewLogger returns a logger that writes to out.
func NewLogger(out io.Writer, cfg Log) *slog.Logger {
	var level slog.Level
	_ = level.UnmarshalText([]byte(cfg.Level)) // Checked with the settings; a blank one leaves info.
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: nameCritical}
	if cfg.Format == "text" || cfg.Format == "" && isTerminal(out) {
		return slog.New(slog.NewTextHandler(out, options))
	}
	return slog.New(slog.NewJSONHandler(out, options))
}

func nameCritical(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key != slog.LevelKey {
		return attr
	}
	if level, ok := attr.Value.Any().(slog.Level); ok && level >= levelCritical {
		return slog.String(slog.LevelKey, "CRITICAL")
	}
	return attr
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
