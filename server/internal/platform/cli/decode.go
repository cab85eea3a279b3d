package cli

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

// decoder notes a wrong value and carries on with the default.
type decoder struct {
	name     string
	problems *Problems
}

func (d decoder) Decode(ctx *kong.DecodeContext, target reflect.Value) error {
	text := "true"
	if target.Kind() != reflect.Bool || ctx.Scan.Peek().Type == kong.FlagValueToken {
		if err := ctx.Scan.PopValueInto("value", &text); err != nil {
			return err
		}
	}
	text = cmp.Or(strings.TrimSpace(text), ctx.Value.Default)
	value, want := parse(text, target.Interface(), ctx.Value.Tag)
	if want != "" {
		// No secret is quoted: plain strings never fail here.
		d.problems.Add(d.name, "is %q, and must be %s", text, want)
		value, _ = parse(ctx.Value.Default, target.Interface(), ctx.Value.Tag)
	}
	target.Set(reflect.ValueOf(value))
	return nil
}

// parse returns text as a value of like's type, or else what text should have been.
func parse(text string, like any, tag *kong.Tag) (value any, want string) {
	switch like.(type) {
	case time.Duration:
		return inRange(text, tag, time.ParseDuration, "a duration such as 15s or 5m")
	case int:
		return inRange(text, tag, strconv.Atoi, "a whole number")
	case bool:
		text = strings.ToLower(text)
		on := slices.Contains([]string{"true", "yes", "on", "1"}, text)
		if !on && !slices.Contains([]string{"false", "no", "off", "0"}, text) {
			want = "true or false"
		}
		return on, want
	}
	if !tag.Has("oneof") || text == "" {
		return text, ""
	}
	choices := strings.Fields(tag.Get("oneof"))
	if text = strings.ToLower(text); !slices.Contains(choices, text) {
		want = "one of " + strings.Join(choices, ", ")
	}
	return text, want
}

func inRange[T int | time.Duration](text string, tag *kong.Tag, parse func(string) (T, error), kind string) (value T, want string) {
	lowest := cmp.Or(tag.Get("min"), "0")
	low, _ := parse(lowest)
	high, unbounded := parse(tag.Get("max"))
	value, err := parse(text)
	switch {
	case err == nil && value >= low && (unbounded != nil || value <= high):
		return value, ""
	case unbounded != nil:
		return value, fmt.Sprintf("%s, at least %s", kind, lowest)
	default:
		return value, fmt.Sprintf("%s, from %s to %s", kind, lowest, tag.Get("max"))
	}
}
