package main

import (
	"errors"
	"os"
)

// A product is a program that has an archive of its own.
type product struct {
	name string
	// add puts in what goes with the program on one system.
	add func(files *contents, goos string) error
}

var products = []product{{"patrolsync", addForAGroup}, {"outbox-relay", addForTheRelay}}

func addForAGroup(files *contents, goos string) error {
	err := errors.Join(
		files.addPages("group/*", "server/*", "changelog"),
		files.add(os.DirFS("."), "docs/images/app-*.png", 0o644),
		files.add(os.DirFS("."), "docs/images/board.png", 0o644),
	)
	if goos != "linux" {
		return err
	}
	return errors.Join(err,
		files.add(os.DirFS("server/deploy"), "install.sh", 0o755),
		files.add(os.DirFS("server"), "deploy/patrolsyncctl", 0o755),
		files.add(os.DirFS("server"), "deploy/Caddyfile", 0o644),
		files.add(os.DirFS("server"), "deploy/*.service", 0o644),
	)
}

func addForTheRelay(files *contents, _ string) error {
	return errors.Join(
		files.addPages("outbox/*", "changelog"),
		files.add(os.DirFS("."), "docs/openapi-operator.json", 0o644),
		files.add(os.DirFS("."), "docs/images/console.png", 0o644),
		files.add(os.DirFS("."), "docs/images/benchmarks.svg", 0o644),
		files.add(os.DirFS("server"), "deploy/monitoring/*.yml", 0o644),
		files.add(os.DirFS("server"), "deploy/monitoring/*.json", 0o644),
	)
}

func (c *contents) addPages(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, c.add(os.DirFS("."), "docs/"+name+".md", 0o644))
	}
	return err
}
