package services

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// program says where a server's binary may be, and which packages hold it.
type program struct {
	name, binary     string
	apt, brew, conda string
	// dirs are patterns of the directories off PATH that packages install into.
	dirs []string
	// module, if set, is the Go package and version from which it is built, in place of any package.
	module string
}

// PostgresInstalled reports whether StartPostgres would install nothing.
func PostgresInstalled() bool { return postgresProgram.find() != "" }

// PostgresTool returns the path of a program that comes with Postgres, or "".
func PostgresTool(name string) string {
	tool := postgresProgram
	tool.binary = name
	return tool.find()
}

// RedisInstalled reports whether StartRedis would install nothing.
func RedisInstalled() bool { return redisProgram.find() != "" }

// Install installs whichever of the servers is missing, saying so on out first.
func Install(ctx context.Context, out io.Writer) (err error) {
	programs := []program{postgresProgram, redisProgram, natsProgram, pgbouncerProgram}
	for _, version := range NATSVersions() {
		programs = append(programs, natsVersion(version))
	}
	for _, p := range programs {
		_, failure := p.ensure(ctx, out)
		err = errors.Join(err, failure)
	}
	return err
}

// find returns the binary's path, or "".
func (p program) find() string {
	if path, err := exec.LookPath(p.binary); err == nil && p.module == "" {
		return path
	}
	for _, dir := range append([]string{filepath.Join(p.condaPrefix(), "bin")}, p.dirs...) {
		if paths, _ := filepath.Glob(filepath.Join(dir, p.binary)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	return ""
}

// ensure returns the binary's path, installing it first if need be.
func (p program) ensure(ctx context.Context, out io.Writer) (string, error) {
	if path := p.find(); path != "" {
		return path, nil
	}
	const advice = "install it yourself, or set TEST_DATABASE_URL and TEST_REDIS_URL"
	commands := p.installCommands(os.Geteuid() == 0, onPath)
	if len(commands) == 0 {
		return "", fmt.Errorf("%s is missing, and there is no apt-get, brew or micromamba to get it with: %s", p.name, advice)
	}
	_, _ = fmt.Fprintf(out, "%s is not installed. Installing it with:\n", p.name)
	for _, command := range commands {
		_, _ = fmt.Fprintf(out, "    %s\n", strings.Join(command, " "))
	}
	for _, command := range commands {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.Stdout, cmd.Stderr = out, out
		if err := cmd.Run(); err != nil {
			return "", fmt.Errorf("%s failed (%w), so %s is still missing: %s", strings.Join(command, " "), err, p.name, advice)
		}
	}
	if path := p.find(); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s was installed, but %s is not on PATH", p.name, p.binary)
}

// installCommands prefers the ways that ask for no password.
func (p program) installCommands(root bool, have func(string) bool) [][]string {
	update := []string{"apt-get", "update", "-q"}
	install := []string{"env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "-qy", "--no-install-recommends", p.apt}
	switch {
	case p.module != "":
		return [][]string{{"env", "GOBIN=" + filepath.Join(p.condaPrefix(), "bin"), "go", "install", p.module}}
	case root && have("apt-get"):
		return [][]string{update, install}
	case !root && have("brew"):
		return [][]string{{"brew", "install", p.brew}}
	case have("micromamba"):
		return [][]string{{"micromamba", "create", "-qy", "-p", p.condaPrefix(), "-c", "conda-forge", p.conda}}
	case have("apt-get") && have("sudo"):
		return [][]string{append([]string{"sudo"}, update...), append([]string{"sudo"}, install...)}
	}
	return nil
}

func (p program) condaPrefix() string {
	cache, err := os.UserCacheDir()
	// Root's home is closed to the user that Postgres runs as.
	if err != nil || os.Geteuid() == 0 {
		cache = "/var/cache"
	}
	return filepath.Join(cache, "patrolsync", p.conda)
}

func onPath(name string) bool {
	_, err := exec.LookPath(name)
	return err == nil
}
