package e2e_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

// The stand-ins note their arguments in $DESTDIR/calls. That for systemctl also runs the
// server, as its user and with its settings. That for apt-get fails while $DESTDIR/offline exists.
const (
	fakeSystemctl = `#!/bin/sh
echo "systemctl $*" >>"$DESTDIR/calls"
pid=$(cat "$DESTDIR/pid" 2>/dev/null)
running() { [ -n "$pid" ] && grep -qs '^State:.[^Z]' "/proc/$pid/status"; }
stop() { if running; then kill "$pid"; fi; while running; do sleep 0.1; done; }
case $* in
"is-active --quiet patrolsync") running ;;
"stop patrolsync") stop ;;
"restart patrolsync")
	stop
	"$DESTDIR/usr/local/sbin/patrolsyncctl" serve </dev/null >>"$DESTDIR/journal" 2>&1 &
	echo $! >"$DESTDIR/pid" ;;
esac
`
	fakeAptGet = `#!/bin/sh
echo "apt-get $*" >>"$DESTDIR/calls"
[ ! -e "$DESTDIR/offline" ] || exit 100
[ "$1" = install ] || exit 0
mkdir -p "$DESTDIR/etc/caddy"
printf ':80 {\n\tfile_server\n}' >"$DESTDIR/etc/caddy/Caddyfile"
`
)

// machine is a directory that stands for a new computer, with an unpacked archive beside it.
type machine struct {
	t             *testing.T
	cluster       *servertest.Cluster
	root, archive string
	env           []string
	// port is the server's, and host is that of the HTTPS proxy in front of it.
	port, host string
}

func newMachine(t *testing.T) *machine {
	if os.Geteuid() != 0 {
		testenv.Missing(t, "root, to run the server as another user")
	}
	c, dir := servertest.New(t, servertest.SQLite), t.TempDir()
	// The server's user must be able to reach its files.
	require.NoError(t, os.Chmod(filepath.Dir(dir), 0o755))
	m := &machine{t: t, cluster: c, root: dir + "/root", archive: dir + "/un packed", port: freePort(t)}
	m.env = []string{
		"PATH=" + dir + "/bin:/usr/sbin:/usr/bin:/sbin:/bin", "DESTDIR=" + m.root, "SSL_CERT_FILE=" + dir + "/proxy.pem",
		"OSM_BASE_URL=" + c.Settings["OSM_BASE_URL"], "OPS_ADDR=127.0.0.1:0", "SYNC_INTERACTIVE_WAIT=60s",
	}
	m.shell(`mkdir -p "$1/deploy" "$2/bin" "$DESTDIR/etc"
		cp "$3" "$1/patrolsync"
		cd ../../deploy; cp install.sh "$1"; cp Caddyfile patrolsync.service patrolsyncctl "$1/deploy"
		cd "$DESTDIR/etc"; touch passwd group shadow gshadow login.defs ../calls`, m.archive, dir, servertest.Command(t, nil).Path)
	require.NoError(t, os.WriteFile(dir+"/bin/systemctl", []byte(fakeSystemctl), 0o755))
	require.NoError(t, os.WriteFile(dir+"/bin/apt-get", []byte(fakeAptGet), 0o755))
	t.Cleanup(func() { m.shell("systemctl stop patrolsync") })
	m.startProxy(dir + "/proxy.pem")
	return m
}

// startProxy does Caddy's job on loopback, with a certificate for localhost that it writes to certFile.
func (m *machine) startProxy(certFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(m.t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(day)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	require.NoError(m.t, err)
	require.NoError(m.t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o644))
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: "127.0.0.1:" + m.port})
	forward.ErrorLog = log.New(io.Discard, "", 0)
	proxy := httptest.NewUnstartedServer(forward)
	proxy.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: key}}}
	proxy.StartTLS()
	m.t.Cleanup(proxy.Close)
	m.host = strings.Replace(proxy.URL, "https://127.0.0.1", "localhost", 1)
}

func (m *machine) shell(script string, args ...string) string {
	m.t.Helper()
	cmd := exec.Command("/bin/sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Env = m.env
	output, err := cmd.CombinedOutput()
	require.NoError(m.t, err, string(output))
	return string(output)
}

func (m *machine) read(path string) string { return m.shell(`cat "$DESTDIR/$1"`, path) }

func (m *machine) answers() string {
	return m.host + "\n" + osmtest.ClientID + "\n" + osmtest.ClientSecret + "\n"
}

// install runs the script with what is typed, checks its exit code, and returns what it prints.
func (m *machine) install(code int, typed string, args ...string) string {
	m.t.Helper()
	cmd := exec.Command(m.archive+"/install.sh", append([]string{"--port", m.port}, args...)...)
	cmd.Env, cmd.Stdin = m.env, strings.NewReader(typed)
	output, _ := cmd.CombinedOutput()
	require.Equal(m.t, code, cmd.ProcessState.ExitCode(), string(output))
	assert.NotContains(m.t, string(output)+m.read("calls"), osmtest.ClientSecret)
	return string(output)
}

// signIn signs the sample leader in to the installed server.
func (m *machine) signIn() servertest.Client {
	return signInAt(m.t, m.cluster, servertest.NewClient(m.t, "http://127.0.0.1:"+m.port))
}

func TestInstallThenUpgrade(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.shell(`touch "$DESTDIR/offline"`)
	assert.Contains(t, m.install(1, m.answers()), "could not install Caddy")
	m.shell(`rm "$DESTDIR/offline"`)

	untidy := "  " + strings.ToUpper(m.host) + "/ \r\n\r\n \"" + osmtest.ClientID + "\"\r\n" + osmtest.ClientID + "\r\nSecret: " + osmtest.ClientSecret + "\r\n" + osmtest.ClientSecret + "\u00a0\r\n"
	printed := m.install(0, untidy)
	assert.Regexp(t, `(?s)by itself.*client id again.*by itself.*\nok +reachable .*\nok +backups +1 in .*Open https://`+m.host+`/admin/ `, printed)
	assert.Equal(t, "640\n", m.shell(`stat -c %a "$DESTDIR/etc/patrolsync.env"`))
	assert.NotEqual(t, "0\n", m.shell(`stat -c %u "$DESTDIR/var/lib/patrolsync/patrolsync.db"`), "the server must not run as root")
	assert.Regexp(t, `(?s)\nhttps://`+m.host+` \{\n.*dynamic a 127\.0\.0\.1 `+m.port+` \{`, m.read("etc/caddy/patrolsync.caddy"))
	assert.Regexp(t, `(?s)install -qy caddy.*daemon-reload.*enable --quiet patrolsync.*reload-or-restart caddy`, m.read("calls"))
	phone := m.signIn()
	giveEagles(phone, 5).Want(200)
	m.shell(`"$DESTDIR/usr/local/sbin/patrolsyncctl" doctor --strict`)

	// A shell would take the space and the & for commands.
	heartbeat := newHeartbeat(t)
	m.shell(`printf 'HEARTBEAT_URL=%s\r\nTRUSTED_PROXIES=127.0.0.1, ::1' "$1" >>"$DESTDIR/etc/patrolsync.env"`, heartbeat.url)
	settings := m.read("etc/patrolsync.env")
	assert.Regexp(t, `(?s)Upgrading.*Wrote .*before-upgrade-.*\nok +reachable `, m.install(0, ""))
	assert.Equal(t, settings, m.read("etc/patrolsync.env"))
	assert.Equal(t, ":80 {\n\tfile_server\n}\nimport "+m.root+"/etc/caddy/patrolsync.caddy\n", m.read("etc/caddy/Caddyfile"))
	servertest.Await(t, "the heartbeat", func() bool { return heartbeat.calls.Load() > 0 })
	giveEagles(phone, 2).Want(200)
	assert.EqualValues(t, 7, m.cluster.Total(eagles))
	assert.NotContains(t, m.read("journal"), osmtest.ClientSecret)

	m.shell(`printf '\nosm_allowed_groups=5\nuser=root\nexport LOG_LEVEL=debug' >>"$DESTDIR/etc/patrolsync.env"`)
	assert.Regexp(t, `(?s)Did you mean LOG_LEVEL.*Did you mean OSM_ALLOWED_GROUPS`, m.shell(`"$DESTDIR/usr/local/sbin/patrolsyncctl" doctor`))

	// The backup is from before the second award, and only root can read it.
	m.shell(`install -m 600 "$DESTDIR"/var/backups/patrolsync/before-upgrade-* "$DESTDIR/mine.db"
		"$DESTDIR/usr/local/sbin/patrolsyncctl" restore "$DESTDIR/mine.db"`)
	servertest.Await(t, "the restored server", func() bool {
		_, since, restored := strings.Cut(m.read("journal"), `"quarantined"`)
		return restored && strings.Contains(since, "listening")
	})

	m.shell(`printf '\nSYNC_SETTLE=soon' >>"$DESTDIR/etc/patrolsync.env"`)
	assert.Regexp(t, `(?s)SYNC_SETTLE .*nothing was upgraded or restarted`, m.install(1, ""))
	giveEagles(m.signIn(), 1).Want(200)
}

func TestInstallUpgradesOnlyAfterABackup(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.install(0, m.answers(), "--tunnel")
	// Bytes at the end of a program make it another file, which runs as before.
	m.shell(`printf next >>"$1/patrolsync"`, m.archive)
	const isUpgraded = `cmp -s "$1/patrolsync" "$DESTDIR/usr/local/bin/patrolsync"`
	servertest.Await(t, "the server", func() bool { return strings.Contains(m.read("journal"), "listening") })
	phone := m.signIn()
	giveEagles(phone, 5).Want(200)

	m.shell(`chmod 700 "$DESTDIR/var/backups"`)
	assert.Contains(t, m.install(1, ""), "nothing was upgraded")
	m.shell("! "+isUpgraded, m.archive)
	m.shell(`chmod 755 "$DESTDIR/var/backups"`)

	assert.Regexp(t, `\nok +database .*up to date`, m.install(0, ""))
	m.shell(isUpgraded, m.archive)
	giveEagles(phone, 2).Want(200)
	assert.EqualValues(t, 7, m.cluster.Total(eagles))
	assert.NotContains(t, m.read("calls"), "caddy")

	db := testenv.Open(t, "sqlite:"+m.root+"/var/lib/patrolsync/patrolsync.db")
	_, err := db.ExecContext(t.Context(), "UPDATE patrolsync_schema SET version = version + 1")
	require.NoError(t, err)
	assert.Regexp(t, `(?s)run the newer release.*nothing was upgraded`, m.install(1, ""), "an older archive")

	backup := strings.TrimSpace(m.shell(`ls "$DESTDIR"/var/backups/patrolsync/before-upgrade-*`))
	report := m.shell(`OSM_CLIENT_ID=x OSM_CLIENT_SECRET=x DATABASE_URL="sqlite:$2" "$1" doctor`, m.archive+"/patrolsync", backup)
	assert.Regexp(t, `\nok +database .*\nwarn +restore `, report, "the backup must open")
}

func TestInstallNamesTheArchiveForTheSystemAndNotForItsKernel(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for _, c := range [][4]string{
		{"aarch64", "32", "arm64", "has linux_armv7"}, {"aarch64", "64", "arm", "has linux_arm64"}, {"armv7l", "32", "amd64", "has linux_armv7"},
		{"armv6l", "32", "arm", "there is no archive"},
		{"aarch64", "32", "arm", "The address that leaders"}, {"aarch64", "64", "arm64", "The address that leaders"},
	} {
		m.shell(`says() { printf '#!/bin/sh\necho %s\n' "$2" >"$1"; chmod +x "$1"; }
			says "$1/../bin/uname" "$2"; says "$1/../bin/getconf" "$3"; says "$1/patrolsync" "patrolsync v1 go1 linux/$4"`, m.archive, c[0], c[1], c[2])
		assert.Contains(t, m.install(1, ""), c[3], c)
	}
}

// Each run ends at the question after the address, so no address is ever opened.
func TestInstallCleansAnAddressOrAsksAgain(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for _, typed := range []string{
		"scores.example.org", " HTTPS://Scores.Example.ORG/ \r", "http://scores.example.org//", "scores.example.org.:443",
		"'https://scores.example.org/admin/'", "https://scores.example.org/admin/callback",
	} {
		assert.Contains(t, m.install(1, typed+"\n"), "\n  https://scores.example.org/admin/callback\n", typed)
	}
	wrong := []string{
		"", "scores", "scores example.org", "192.168.1.20", "pi.local", "example.org/scores", "ftp://example.org", "a..org", "-a.org",
		"example.org:0", "example.org:99999", "me@example.org", "example.org {", "$(id).org", "écoles.example.org", osmtest.ClientSecret,
	}
	printed := m.install(1, strings.Join(wrong, "\n")+"\n")
	assert.Equal(t, len(wrong)+1, strings.Count(printed, "The address that leaders will open"), printed)
	assert.Contains(t, printed, "Nothing was changed")
	assert.Contains(t, m.install(1, "", "--port", "http"), "--port needs a number")
	assert.Empty(t, m.shell(`find "$DESTDIR" -type f -size +0`))
}
