#!/bin/bash
# Installs patrolsync from an unpacked archive as a systemd service behind Caddy, or upgrades it.
# Every step can be repeated, so after a failure it is safe to run again.
set -euo pipefail
umask 022
# In other locales, a range such as a-z also matches accented letters.
export LC_ALL=C

archive=$(dirname "$(realpath "$0")")
# Tests set DESTDIR to install under a directory of their own.
root=${DESTDIR:-}
settings=$root/etc/patrolsync.env
program=$root/usr/local/bin/patrolsync
ctl=$root/usr/local/sbin/patrolsyncctl
data=$root/var/lib/patrolsync
backups=$root/var/backups/patrolsync
# The checksum of the last file that --restore put in place.
restored=$data/restored.sha256
caddyfile=$root/etc/caddy/Caddyfile
# While this file exists, each run writes Caddy's site to it.
site=$root/etc/caddy/patrolsync.caddy
import="import $site"

usage() {
  cat <<'END'
Usage: sudo ./install.sh [--tunnel | --caddy] [--port NUMBER] [--backed-up] [--restore FILE]

The first run asks three questions, and installs patrolsync and Caddy. A later
run takes a backup, upgrades, and keeps the settings in /etc/patrolsync.env. It
also keeps the proxy and the port, unless an option changes them.

  --tunnel        Leave Caddy out: a tunnel or another proxy provides HTTPS.
  --caddy         Have Caddy provide HTTPS. This is the default.
  --port NUMBER   The port for the server on 127.0.0.1. The default is 8080.
  --backed-up     Upgrade without taking a backup, because you have taken one.
  --restore FILE  Bring a group back from a backup, such as one downloaded in
                  the app. Every leader then signs in again.
END
}

die() {
  echo "install.sh: $*" >&2
  exit 1
}

is_port() { [[ $1 =~ ^[1-9][0-9]{0,4}$ ]] && (($1 <= 65535)); }

set_port() {
  is_port "$1" || die "--port needs a number from 1 to 65535."
  port=$1
}

set_backup() {
  [[ $1 ]] || die "--restore needs the name of a backup's file."
  [[ -f $1 ]] || die "there is no file $1. Nothing was changed."
  backup=$1
}

setting() (
  unset "$1"
  load_settings "$root"
  printf %s "${!1:-}"
)

listen_address() {
  local listen port
  listen=$(setting LISTEN_ADDR) port=$(setting PORT)
  echo "${listen:-:${port:-8080}}"
}

check_machine() {
  ((EUID == 0)) || die "run it as root: sudo $0"
  command -v systemctl >/dev/null || die "this needs Linux with systemd. For other ways to run patrolsync, see docs/server/README.md."
  [[ -f $archive/patrolsync ]] || die "run the copy in an unpacked release archive, which has the program beside it."
  local version want
  want=$(wanted_archive)
  [[ $want ]] || die "there is no archive for this machine, which is $(uname -m) with a $(getconf LONG_BIT)-bit system."
  version=$("$archive/patrolsync" --version) || true
  [[ $version == *" linux/${want%v7}" ]] ||
    die "the program does not suit this machine's $(getconf LONG_BIT)-bit system. Take the archive whose name has linux_$want."
  echo "$version"
}

# Prints the architecture of the system's programs, which on a Raspberry Pi is often not the
# kernel's. The kernel would run either, but the service's sandbox allows only the system's own.
wanted_archive() {
  case $(uname -m)/$(getconf LONG_BIT) in
  x86_64/64) echo amd64 ;;
  aarch64/64) echo arm64 ;;
  aarch64/32 | armv[78]l/32) echo armv7 ;;
  esac
}

# Asks the question $2 until the function $1 accepts the answer, and leaves what that
# printed in $answer. Further arguments go to read. A refused answer is never shown
# back, since it may be the secret, pasted in the wrong place.
ask() {
  local typed
  while true; do
    printf '%s: ' "$2"
    IFS= read -r "${@:3}" typed || [[ $typed ]] || die "the input ended before an answer. Nothing was changed."
    [[ -t 0 && $# -eq 2 ]] || echo
    if answer=$("$1" "$(tidy "$typed")"); then
      return
    fi
    echo "$answer"
  done
}

# Prints the address as https://host, or fails and prints why it cannot be used.
clean_address() {
  local address=${1,,} label='[a-z0-9]([a-z0-9-]*[a-z0-9])?'
  if [[ ! $address =~ ^(https?://)?([a-z0-9.-]*[a-z0-9])\.?(:([0-9]+))?(/+admin(/callback)?)?/*$ ]]; then
    echo "Give a name such as scores.example.org, with no path and no spaces in it."
    return 1
  fi
  local host=${BASH_REMATCH[2]} port=${BASH_REMATCH[4]:-443}
  if ! is_port "$port"; then
    echo "The port after the colon must be from 1 to 65535. Most addresses need none."
    return 1
  fi
  if [[ $host != localhost && ! $host =~ ^($label\.)+[a-z][a-z0-9-]*[a-z0-9]$ || $host == *.local ]]; then
    echo "Phones trust HTTPS only at a public DNS name, such as scores.example.org. For a network with no internet, see docs/group/camp.md."
    return 1
  fi
  address=https://$host:$port
  echo "${address%:443}"
}

clean_credential() {
  if [[ ! $1 =~ ^[[:graph:]]+$ || $1 == *[\'\"\\]* ]]; then
    echo "Paste it by itself, as OSM shows it. It is one word, with no spaces or quotes in it."
    return 1
  fi
  printf %s "$1"
}

clean_secret() {
  if [[ $1 == "$client_id" ]]; then
    echo "That is the client id again. The secret is the other value that OSM showed."
    return 1
  fi
  clean_credential "$1"
}

# Restores the backup into a folder that is then deleted, so that a bad one is refused before anything is asked or changed.
try_backup() (
  local trial
  trial=$(mktemp -d)
  trap 'rm -rf "$trial"' EXIT
  env -i DATA_DIR="$trial" "$archive/patrolsync" restore - <"$backup" >/dev/null || die "$backup cannot be restored."
)

ask_questions() {
  [[ -z $backup ]] || printf '%s\n' \
    "Give the address that the group had before, so that its phones, boards and links go on working." \
    "The backup has no OSM secret. If you did not keep that, make a new application in OSM." ""
  ask clean_address "The address that leaders will open, such as scores.example.org"
  public_url=$answer
  printf '\nIn OSM, create an OAuth application with this redirect URI:\n\n  %s/admin/callback\n\n' "$public_url"
  ask clean_credential "Its client id"
  client_id=$answer
  ask clean_secret "Its secret (nothing shows as you paste it)" -s
  client_secret=$answer
}

install_caddy() {
  if [[ ! -f $caddyfile ]]; then
    command -v apt-get >/dev/null || die "install Caddy (https://caddyserver.com/docs/install), then run this again."
    echo "Installing Caddy."
    { apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -qy caddy; } </dev/null ||
      die "apt-get could not install Caddy. Mend that, or install it another way, then run this again."
  fi
  touch "$site"
}

# Caddy stays installed, since it may serve other sites.
remove_site() {
  local others
  [[ -f $site ]] || return 0
  if grep -sqxF "$import" "$caddyfile"; then
    others=$(grep -vxF "$import" "$caddyfile") || true
    printf '%s\n' "$others" >"$caddyfile"
    systemctl try-reload-or-restart caddy || echo "Caddy did not take the change: see journalctl -u caddy"
  fi
  rm "$site"
  echo "Caddy no longer serves patrolsync. If it serves nothing else: sudo systemctl disable --now caddy"
}

# The site has a file of its own, so that whatever else Caddy serves is left alone.
configure_caddy() {
  local address listen
  address=$(clean_address "$(setting PUBLIC_URL)") || die "PUBLIC_URL in $settings is wrong. $address"
  listen=$(listen_address)
  sed -e "1i # install.sh rewrites this file from /etc/patrolsync.env." \
    -e "s|{\$PUBLIC_URL}|$address|; s|{\$UPSTREAM_HOST[^}]*}|127.0.0.1|; s|{\$UPSTREAM_PORT[^}]*}|${listen##*:}|" \
    "$archive/deploy/Caddyfile" >"$site"
  grep -qxF "$import" "$caddyfile" || printf '\n%s\n' "$import" >>"$caddyfile"
  { systemctl enable --quiet caddy && systemctl reload-or-restart caddy; } ||
    die "Caddy did not start. Another web server may have port 80 or 443: see journalctl -u caddy. To use that server as the proxy, run this again with --tunnel."
}

install_user() {
  if [[ -z $(server_user "$root") ]]; then
    useradd ${root:+--prefix "$root"} --system --user-group --no-log-init --home-dir /var/lib/patrolsync --shell /usr/sbin/nologin patrolsync
  fi
  user=$(server_user "$root")
  install -d -m 700 -o "${user%:*}" -g "${user#*:}" "$data" "$backups"
}

# The program waits beside the installed one, where the server's user can try it.
stage_programs() {
  trap 'rm -f "$program.new"' EXIT
  install -D "$archive/patrolsync" "$program.new"
  install -D "$archive/deploy/patrolsyncctl" "$ctl"
}

# The file appears whole or not at all, since its presence is what makes the next run an upgrade.
write_settings() {
  install -m 640 -g "${user#*:}" /dev/null "$settings.new"
  printf '%s\n' >"$settings.new" \
    "# patrolsync serve --help lists every setting. After a change, run install.sh again." \
    "PUBLIC_URL=$public_url" \
    "OSM_CLIENT_ID='$client_id'" \
    "OSM_CLIENT_SECRET='$client_secret'" \
    "# The address that an uptime service gives you, to get an email when something breaks." \
    "HEARTBEAT_URL=" \
    "LISTEN_ADDR=127.0.0.1:${port:-8080}" \
    "TRUSTED_PROXIES=127.0.0.1" \
    "DATA_DIR=$data" \
    "BACKUP_DIR=$backups"
  mv "$settings.new" "$settings"
}

change_port() {
  local listen
  listen=$(listen_address)
  [[ ${listen##*:} != "$port" ]] || return 0
  cp -p "$settings" "$settings.new"
  awk -v line="LISTEN_ADDR=${listen%:*}:$port" '!/^[ \t]*LISTEN_ADDR[ \t]*=/; END { print line }' "$settings" >"$settings.new"
  mv "$settings.new" "$settings"
  echo "The server's port is now $port."
}

# A mistyped setting, or an archive that is older than the database, must not stop a server that works.
check_upgrade() {
  local report
  report=$(exec_as_server "$root" "$program.new" doctor 2>&1) || true
  # A restore replaces the database, however broken that is.
  if ! grep -qE '^ok +settings ' <<<"$report" || { [[ -z $backup ]] && grep -qE '^FAIL +database ' <<<"$report"; }; then
    echo "$report"
    die "this release would not start, so nothing was upgraded or restarted. The settings are in $settings."
  fi
}

# The installed release takes the backup, so that it can also open it.
back_up() {
  # An earlier run may have stopped before the server first started.
  if [[ ! -x $program ]] || [[ -z $(setting DATABASE_URL) && ! -f $(setting DATA_DIR)/patrolsync.db ]]; then
    return
  fi
  "$ctl" backup "$backups/before-upgrade-$(date +%F-%H%M%S)-$$.db" ||
    die "the backup failed, so nothing was upgraded. If you have taken one yourself, run this again with --backed-up."
  find "$backups" -maxdepth 1 -name 'before-upgrade-*.db' -mtime +13 -delete
}

# Leaves the file alone if it has been restored here already, since running the same
# command again, as after a failure further on, must not undo what leaders have done since.
skip_repeated_restore() {
  if [[ -f $data/patrolsync.db ]] && sha256sum <"$backup" | cmp -s - "$restored"; then
    echo "That backup has been restored here already, so the data is left as it is. To go back to it: sudo patrolsyncctl restore FILE"
    backup=""
  fi
}

# The key to the backup's logins was lost with the old machine. Root opens the file, since the server's user may not be allowed to.
restore_backup() {
  ! systemctl is-active --quiet patrolsync || systemctl stop patrolsync
  if ! (exec_as_server "$root" "$program.new" restore --sign-out -) <"$backup"; then
    [[ ! -x $program ]] || systemctl restart patrolsync
    die "the backup was not restored. Mend that, then run this again with --restore."
  fi
  sha256sum <"$backup" >"$restored"
}

install_service() {
  # A rename leaves the running server its old file, and never leaves half a program.
  mv "$program.new" "$program"
  install -D -m 644 --compare --backup "$archive/deploy/patrolsync.service" "$root/etc/systemd/system/patrolsync.service"
  systemctl daemon-reload
  systemctl enable --quiet patrolsync
  systemctl restart patrolsync || die "the server did not start: see journalctl -u patrolsync"
}

# The server needs a moment for its schema and first backup, and Caddy for its certificate.
run_doctor() {
  local report status=0 deadline=$((SECONDS + 45))
  echo "Waiting for the server to answer."
  while
    sleep 1
    report=$("$ctl" doctor 2>&1) || status=$?
    ((status == 0 && SECONDS < deadline)) && systemctl is-active --quiet patrolsync &&
      grep -qE '^warn +(reachable|database|backups +(there|the newest)) ' <<<"$report"
  do :; done
  printf '\n%s\n\n' "$report"
  systemctl is-active --quiet patrolsync || die "the server is not running: see journalctl -u patrolsync. If its port is taken, run this again with --port and another."
  ((status == 0)) || die "mend what doctor says above, then run this again. To correct an answer that you gave: sudo nano $settings"
  if grep -qE '^warn +reachable ' <<<"$report"; then
    echo "The server is running, but this machine cannot open its address yet. Check the DNS name, and the ports or the tunnel."
    echo "If you mistyped the address, correct PUBLIC_URL in $settings, and run this again."
  else
    echo "The server is running. Open $(setting PUBLIC_URL)/admin/ on a phone, and sign in."
  fi
  [[ -z $backup ]] || echo "The group is back. Every leader signs in again. The app then asks them to confirm their boards and links, and to check any points that may already be in OSM."
  echo "To check it again: sudo patrolsyncctl doctor"
}

proxy="" port="" backed_up=false backup=""
while (($#)); do
  case $1 in
  --tunnel | --caddy) proxy=${1#--} ;;
  --backed-up) backed_up=true ;;
  --port=*) set_port "${1#*=}" ;;
  --port) set_port "${2:-}" && shift ;;
  --restore=*) set_backup "${1#*=}" ;;
  --restore) set_backup "${2:-}" && shift ;;
  -h | --help) usage && exit ;;
  *) usage >&2 && die "there is no option $1." ;;
  esac
  shift
done

check_machine
# shellcheck source=SCRIPTDIR/patrolsyncctl
source "$archive/deploy/patrolsyncctl"
[[ -z $backup ]] || skip_repeated_restore
[[ -z $backup ]] || try_backup
if [[ -f $settings ]]; then
  echo "Upgrading, with the settings in $settings."
  install_user
  stage_programs
  check_upgrade
  # A restore keeps the database that it replaces.
  [[ $backup ]] || $backed_up || back_up
  # A first run that failed late has left its settings, and these options may be the remedy.
  [[ $proxy != caddy ]] || install_caddy
  [[ -z $port ]] || change_port
else
  ask_questions
  [[ $proxy == tunnel ]] || install_caddy
  install_user
  stage_programs
  write_settings
fi
[[ $proxy != tunnel ]] || remove_site
[[ -z $backup ]] || restore_backup
install_service
if [[ -f $site ]]; then
  configure_caddy
fi
run_doctor
