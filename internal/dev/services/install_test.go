package services

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInstallerFitsTheMachine(t *testing.T) {
	for _, c := range []struct {
		root       bool
		have, want string
	}{
		{true, "apt-get micromamba", "apt-get"},
		{true, "brew micromamba", "micromamba"},
		{false, "apt-get sudo brew", "brew"},
		{false, "apt-get sudo micromamba", "micromamba"},
		{false, "apt-get sudo", "sudo"},
	} {
		commands := redisProgram.installCommands(c.root, func(name string) bool { return slices.Contains(strings.Fields(c.have), name) })
		require.Equal(t, c.want, commands[0][0], "%+v", c)
	}
}

func TestInstallIsAnnouncedFirst(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	absent := program{name: "Absent", binary: "absent-server", conda: "absent"}
	var out strings.Builder
	_, err := absent.ensure(t.Context(), &out)
	require.ErrorContains(t, err, "Absent is missing")

	installer := filepath.Join(dir, "micromamba")
	require.NoError(t, os.WriteFile(installer, []byte("#!/bin/sh\necho working\n/bin/cp $0 $PATH/absent-server\n"), 0o700))
	path, err := absent.ensure(t.Context(), &out)
	require.NoError(t, err)
	require.Equal(t, filepath.Join(dir, "absent-server"), path)
	require.Regexp(t, `^Absent is not installed.*\n +micromamba create .*\nworking\n$`, out.String())
}
