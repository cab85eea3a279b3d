package cli

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// misspellings returns a warning for each variable of environ that is no setting, but looks meant as one.
func (p Program) misspellings(settings []string) (warnings []string) {
	for _, variable := range p.Environ {
		name, _, _ := strings.Cut(variable, "=")
		// On Windows, a name in any case is the setting.
		if slices.Contains(settings, name) || runtime.GOOS == "windows" && slices.Contains(settings, strings.ToUpper(name)) {
			continue
		}
		if setting := p.nearest(name, settings); setting != "" {
			warnings = append(warnings, fmt.Sprintf("%q is not a setting, and is ignored. Did you mean %s?", name, setting))
		}
	}
	slices.Sort(warnings)
	return warnings
}

// nearest returns the setting that name is within a few letters of. Failing that, it returns
// one that is not set and has all the words of name, as OSM_ALLOWED_GROUPS has ALLOWED_GROUPS.
func (p Program) nearest(name string, settings []string) (best string) {
	words := strings.FieldsFunc(strings.ToUpper(name), func(r rune) bool { return strings.ContainsRune("_-. \ufeff", r) })
	if len(words) > 1 && words[0] == "EXPORT" {
		words = words[1:]
	}
	least := math.MaxInt
	for _, setting := range settings {
		distance := levenshtein.ComputeDistance(strings.Join(words, "_"), setting)
		hasAll := len(words) > 1 && !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(strings.Split(setting, "_"), word) })
		if near := distance <= min(len(setting)/4, 3); distance < least && (near || hasAll && p.Getenv(setting) == "") {
			best, least = setting, distance
		}
	}
	return best
}
