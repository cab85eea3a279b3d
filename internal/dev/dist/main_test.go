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
	relay, sums := strings.Replace(top, "patrolsync", "outbox-relay", 1), ""
	for _, name := range []string{top + ".tar.gz", relay + ".tar.gz"} {
		sums += fmt.Sprintf("%x  %s\n", sha256.Sum256(read(name)), name)
		shell("tar xzf " + name)
	}
	assert.Equal(t, sums, string(read("SHA256SUMS")))
	assert.Equal(t, "THIRD-PARTY.txt deploy docs outbox-relay", shell("cd "+relay+"; LC_ALL=C ls | xargs"))
	assert.Regexp(t, `^outbox-relay v1\.2\.3 `, shell(relay+"/outbox-relay --version"))
	assert.FileExists(t, relay+"/docs/outbox/relay.md")
	t.Chdir(top)
	assert.Regexp(t, `^patrolsync v1\.2\.3 `, shell("./patrolsync --version"))
	assert.NoFileExists(t, "outbox-relay")
	assert.NoDirExists(t, "deploy/monitoring")
	assert.Contains(t, string(read("THIRD-PARTY.txt")), "modernc.org/sqlite: LICENSE")
	assert.NotContains(t, string(read("THIRD-PARTY.txt")), "nats-io", "only the relay links a broker's client")
	assert.FileExists(t, "docs/group/README.md")
	if runtime.GOOS == "linux" {
		assert.FileExists(t, "deploy/Caddyfile")
		assert.FileExists(t, "deploy/patrolsync.service")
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
