package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/alecthomas/kong"
)

// Program is a command line's grammar and its surroundings.
type Program struct {
	Name, Description string
	// Grammar is a pointer to a struct, as kong takes it.
	Grammar any
	Getenv  func(string) string
	// Environ is the whole environment, as os.Environ gives it. Warn hears of each
	// variable in it that looks like a misspelt setting. Set both or neither.
	Environ []string
	Warn    func(warning string)
	// Stdout receives the help. The default discards it.
	Stdout io.Writer
}

// Checker is a command that checks what tags cannot, and completes its settings.
type Checker interface {
	Check(*Problems)
}

// Parse fills in the grammar. It returns nil and no error if it printed help.
func (p Program) Parse(args []string) (*kong.Context, error) {
	problems := &Problems{Getenv: p.Getenv}
	if p.Stdout == nil {
		p.Stdout = io.Discard
	}
	helped := false
	var settings []string
	parser, err := kong.New(p.Grammar,
		kong.Name(p.Name), kong.Description(p.Description),
		kong.Writers(p.Stdout, p.Stdout), kong.Exit(func(int) { helped = true }),
		kong.PostBuild(func(k *kong.Kong) error { return adopt(k.Model, problems, &settings) }),
		kong.Resolvers(kong.ResolverFunc(p.fromEnvironment)),
	)
	if err != nil {
		return nil, err
	}
	ctx, err := parser.Parse(args)
	if helped {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%w (see %s --help)", err, p.Name)
	}
	for _, warning := range p.misspellings(settings) {
		p.Warn(warning)
	}
	command := p.Grammar
	if selected := ctx.Selected(); selected != nil {
		command = selected.Target.Addr().Interface()
	}
	if checker, ok := command.(Checker); ok {
		checker.Check(problems)
	}
	return ctx, problems.err()
}

// Load fills in a struct of settings from values, with no command line and no environment.
func Load(settings any, values map[string]string) error {
	_, err := Program{Grammar: settings, Getenv: func(name string) string { return values[name] }}.Parse(nil)
	return err
}

func (p Program) fromEnvironment(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
	if name := flag.Tag.Get("setting"); name != "" && p.Getenv(name) != "" {
		return p.Getenv(name), nil
	}
	return nil, nil
}

// adopt gives each setting its flag name, its line of help and its decoder, and adds it to names.
func adopt(model *kong.Application, problems *Problems, names *[]string) error {
	return kong.Visit(model, func(node kong.Visitable, next kong.Next) error {
		if flag, ok := node.(*kong.Flag); ok && flag.Tag.Has("setting") {
			name := flag.Tag.Get("setting")
			*names = append(*names, name)
			flag.Name = strings.ReplaceAll(strings.ToLower(name), "_", "-")
			flag.Help += " [" + name + "]"
			flag.Mapper = decoder{name: name, problems: problems}
		}
		return next(nil)
	})
}
