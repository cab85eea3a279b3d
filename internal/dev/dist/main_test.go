package main

import (
	"archive/zip"
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheDemoWorksFromAnUnpackedArchive(t *testing.T) {
	t.Chdir("../../..")
	out, top := t.TempDir(), "patrolsync_v1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH
	require.NoError(t, run("v1.2.3", []string{runtime.GOOS + "/" + runtime.GOARCH}, out))
	t.Chdir(out)
	read := func(name string) []byte {
		content, err := os.ReadFile(name)
		require.NoError(t, err)
		return content
	}
	shell := func(script string) string {
		printed, err := output([]string{"TMPDIR=" + out}, "sh", "-ec", script)
		require.NoError(t, err)
		return printed
	}
	assert.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(read(top+".tar.gz")), top), string(read("SHA256SUMS")))
	shell("tar xzf *.tar.gz")
	t.Chdir(top)
	assert.Regexp(t, `^patrolsync v1\.2\.3 .*\noutbox-relay v1\.2\.3 `, shell("./patrolsync --version; ./outbox-relay --version"))
	assert.Contains(t, string(read("THIRD-PARTY.txt")), "modernc.org/sqlite: LICENSE")
	for _, name := range []string{"docs/setup.md", "deploy/Caddyfile", "deploy/patrolsync.service", "deploy/monitoring/alerts.yml", "deploy/monitoring/dashboard.json"} {
		assert.FileExists(t, name)
	}
	if runtime.GOOS == "linux" {
		assert.Contains(t, shell("test -x deploy/patrolsyncctl; ./install.sh --help"), "Usage: sudo ./install.sh")
	}

	demo := exec.Command(filepath.Join(out, top, "patrolsync"), "demo", "--port=0", "--osm-port=0", "--ops-port=0")
	stdout, err := demo.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, demo.Start())
	defer func() {
		require.NoError(t, demo.Process.Signal(os.Interrupt))
		assert.NoError(t, demo.Wait())
	}()
	var printed, last string
	for lines := bufio.NewScanner(stdout); !strings.HasSuffix(last, "/totals") && lines.Scan(); printed += last + "\n" {
		last = lines.Text()
	}
	_, script, _ := strings.Cut(printed, "counted once:")
	assert.Regexp(t, `(?s)"success":true.*Eagles \(501\) +5\n`, shell(script))
}

func TestZipKeepsNamesAndContent(t *testing.T) {
	archive, err := contents{{name: "docs/a.md", mode: 0o644, content: []byte("text")}}.zip("top")
	require.NoError(t, err)
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	require.NoError(t, err)
	content, err := fs.ReadFile(files, "top/docs/a.md")
	require.NoError(t, err)
	assert.Equal(t, "text", string(content))
}

func TestWrongInputIsNamed(t *testing.T) {
	assert.ErrorContains(t, run("v1 final", nil, t.TempDir()), "version")
	assert.ErrorContains(t, run("v1", []string{"linux"}, t.TempDir()), "linux/arm64")
}
