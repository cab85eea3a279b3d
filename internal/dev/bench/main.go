// Command bench measures the outbox beside River, Watermill and hand-written
// SQL, on a Postgres of its own. It prints Markdown, and its progress on stderr.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

type options struct {
	only, systems      *regexp.Regexp
	rounds             int
	scale              float64
	chart, docs, relay string
	before             rates
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parse(args []string, log io.Writer) (o options, err error) {
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	flags.SetOutput(log)
	only := flags.String("only", "", "run the scenarios that match this `regexp`")
	systems := flags.String("systems", "", "run the contenders that match this `regexp`")
	flags.IntVar(&o.rounds, "rounds", 3, "how often to run each contender, but for the longest trials, which run once")
	flags.Float64Var(&o.scale, "scale", 1, "multiply every number of messages by this")
	flags.StringVar(&o.chart, "chart", "", "write an SVG chart to this `file`")
	flags.StringVar(&o.docs, "docs", "", "record the run in outbox/results.md and images/ of this `directory`")
	flags.StringVar(&o.relay, "relay", "", "time this outbox-relay `binary`, and build none")
	flags.Func("before", "compare with the earlier run whose output is in this `file`", func(path string) (err error) {
		o.before, err = readRates(path)
		return err
	})
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("%q is not a flag: pick scenarios with -only", flags.Arg(0))
	}
	if o.rounds < 1 || !(o.scale > 0 && o.scale <= 100) {
		return o, errors.New("-rounds must be at least 1, and -scale above 0 and at most 100")
	}
	if o.only, err = regexp.Compile(*only); err != nil {
		return o, err
	}
	o.systems, err = regexp.Compile(*systems)
	return o, err
}

func run(ctx context.Context, args []string, out, log io.Writer) (err error) {
	o, err := parse(args, log)
	if err != nil {
		return err
	}
	var (
		picked []scenario
		names  []string
	)
	for _, s := range scenarios(o.scale) {
		names = append(names, s.name)
		s.contenders = slices.DeleteFunc(s.contenders, func(c contender) bool { return !o.systems.MatchString(c.name) })
		if o.only.MatchString(s.name) && len(s.contenders) > 0 {
			picked = append(picked, s)
		}
	}
	if len(picked) == 0 {
		return fmt.Errorf("-only and -systems match nothing: the scenarios are %v", names)
	}

	if o.docs != "" { // It is checked first, so that a wrong path does not waste a run.
		if err := checkDocs(o.docs); err != nil {
			return fmt.Errorf("-docs must be the manual's directory: %w", err)
		}
	}

	l, err := startLab(ctx, o.relay, log)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.close()) }()
	machine := fmt.Sprintf("%s. Load average at the start: %s.\n", l.describe(), loadAverage())
	fmt.Fprint(out, machine)

	var results []result
	for _, s := range picked {
		r, err := s.measure(ctx, l, o.rounds, log)
		if err != nil {
			return err
		}
		r.print(out)
		results = append(results, r)
	}
	printTargets(out, results, o.before)
	if o.chart != "" {
		err = os.WriteFile(o.chart, chart(results), 0o644)
	}
	if o.docs != "" {
		err = errors.Join(err, recordRun(o.docs, machine, results, o.before))
	}
	return err
}
