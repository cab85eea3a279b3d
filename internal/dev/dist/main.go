// Command dist builds the release archives and their checksums. Run it from the
// root of the checkout.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	versionVariable = "github.com/patrolsync/patrolsync/server/internal/platform/cli.release"
	allTargets      = "linux/amd64 linux/arm64 linux/armv7 darwin/amd64 darwin/arm64 windows/amd64"
)

func main() {
	version := flag.String("version", "", "the version; the default comes from git describe")
	targets := flag.String("targets", allTargets, "the systems to build for")
	out := flag.String("out", "dist", "the directory to write to")
	flag.Parse()
	// A release is static, and holds no path of the machine that built it.
	if err := run(*version, strings.Fields(*targets), *out, "CGO_ENABLED=0", "GOFLAGS=-trimpath"); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

// run adds env to the compiler's environment. The test adds nothing, and so reuses the packages that are already compiled.
func run(version string, targets []string, out string, env ...string) (err error) {
	if version == "" {
		if version, err = output(nil, "git", "describe", "--tags", "--always", "--dirty"); err != nil {
			return fmt.Errorf("%w; outside git, give a version, as in make dist VERSION=v1.0.0", err)
		}
	}
	if !regexp.MustCompile(`^[\w.+-]+$`).MatchString(version) {
		return fmt.Errorf("the version %q may have only letters, digits and . + - _", version)
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	var sums strings.Builder
	for _, target := range targets {
		for _, p := range products {
			name, archive, err := p.build(version, target, env)
			if err != nil {
				return fmt.Errorf("%s for %s: %w", p.name, target, err)
			}
			if err := os.WriteFile(filepath.Join(out, name), archive, 0o644); err != nil {
				return err
			}
			fmt.Println(filepath.Join(out, name))
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		}
	}
	return os.WriteFile(filepath.Join(out, "SHA256SUMS"), []byte(sums.String()), 0o644)
}

func (p product) build(version, target string, env []string) (name string, archive []byte, err error) {
	goos, arch, ok := strings.Cut(target, "/")
	if !ok {
		return "", nil, errors.New("a target is written as in linux/arm64")
	}
	env = append([]string{"GOOS=" + goos, "GOARCH=" + strings.TrimSuffix(arch, "v7"), "GOARM=7"}, env...)
	dir, err := os.MkdirTemp("", "patrolsync-dist-")
	if err != nil {
		return "", nil, err
	}
	defer os.RemoveAll(dir)
	program := "./server/cmd/" + p.name
	if _, err := output(env, "go", "build", "-ldflags", "-s -w -X "+versionVariable+"="+version, "-o", dir, program); err != nil {
		return "", nil, err
	}
	var files contents
	if err := errors.Join(files.add(os.DirFS(dir), "*", 0o755), files.addLicences(program, env), p.add(&files, goos)); err != nil {
		return "", nil, err
	}
	top := strings.Join([]string{p.name, version, goos, arch}, "_")
	if goos == "windows" {
		archive, err = files.zip(top)
		return top + ".zip", archive, err
	}
	archive, err = files.tarGz(top)
	return top + ".tar.gz", archive, err
}

// addLicences gathers the notices that the linked modules ask to be passed on with them.
func (c *contents) addLicences(program string, env []string) error {
	list, err := output(env, "go", "list", "-deps", "-f", "{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}", program)
	goroot, rootErr := output(env, "go", "env", "GOROOT")
	if err := errors.Join(err, rootErr); err != nil {
		return err
	}
	var text []byte
	seen := map[string]bool{"": true}
	for line := range strings.SplitSeq("Go "+goroot+"\n"+list, "\n") {
		module, dir, _ := strings.Cut(line, " ")
		if seen[module] {
			continue
		}
		seen[module] = true
		var notices contents
		for _, pattern := range []string{"LICEN[CS]E*", "COPYING*", "NOTICE*"} {
			if err := notices.add(os.DirFS(dir), pattern, fs.ModePerm); err != nil {
				return err
			}
		}
		for _, notice := range notices {
			text = fmt.Appendf(text, "==== %s: %s\n\n%s\n", module, notice.name, notice.content)
		}
	}
	*c = append(*c, file{name: "THIRD-PARTY.txt", mode: 0o644, content: text})
	return nil
}

func output(env []string, program string, args ...string) (string, error) {
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), env...), os.Stderr
	printed, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", program, args[0], err)
	}
	return strings.TrimSpace(string(printed)), nil
}
