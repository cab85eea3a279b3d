package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/alecthomas/kong"
)

// release is set by the linker, for builds that have no version of their own.
var release string

// Version returns the version: the linker's, else the one that Go recorded.
func Version() string {
	var recorded string
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	return cmp.Or(release, recorded, "(devel)")
}

// VersionFlag is the type of a command line's --version.
type VersionFlag bool

// BeforeReset is kong's earliest hook, so no setting is needed or checked.
func (VersionFlag) BeforeReset(app *kong.Kong) error {
	_, err := fmt.Fprintf(app.Stdout, "%s %s %s %s/%s\n", app.Model.Name, Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	app.Exit(0)
	return err
}
