package scores

import (
	"context"
	"regexp"
	"strconv"
	"strings"

	"github.com/clipperhouse/uax29/v2/graphemes"
)

// maxEmblemBytes has room for the longest emoji, a couple with two skin tones, which takes 35.
const maxEmblemBytes = 40

// The forms of an emoji, from Unicode Technical Standard #51. A picture may have a skin tone, a
// request for colour, or the tags of a flag such as Scotland's. Joiners make several pictures into one.
var (
	flagOrKeycap = regexp.MustCompile(`^(?:[\x{1F1E6}-\x{1F1FF}]{2}|[0-9#*]\x{FE0F}?\x{20E3})$`)
	picture      = regexp.MustCompile(`^(.)\x{FE0F}?(?:[\x{1F3FB}-\x{1F3FF}]|[\x{E0020}-\x{E007E}]+\x{E007F})?$`)
)

// isEmoji reports whether text is exactly one emoji.
func isEmoji(text string) bool {
	if len(text) > maxEmblemBytes {
		return false
	}
	for part := range strings.SplitSeq(text, "\u200d") {
		if match := picture.FindStringSubmatch(part); match == nil || !isPictographic(match[1]) {
			return flagOrKeycap.MatchString(text)
		}
	}
	return true
}

// isPictographic reports whether a character has Unicode's property Extended_Pictographic, which package
// unicode lacks. Only such a character is joined to an emoji by a joiner, and stands apart from a letter.
func isPictographic(character string) bool {
	joins := func(before string) bool { return graphemes.FromString(before+character).First() != before }
	return joins("🦊\u200d") && !joins("a")
}

// SetEmblem gives one patrol an emblem, or none if that is blank. It leaves the other patrols as they are.
func (s *SettingsStore) SetEmblem(ctx context.Context, scope Scope, patrolID int64, emblem string) (Settings, error) {
	// A pasted emoji may come with a request to draw it without colour.
	emblem = strings.ReplaceAll(strings.TrimSpace(emblem), "\ufe0e", "\ufe0f")
	if emblem != "" && !isEmoji(emblem) {
		return Settings{}, invalid("emblem", "An emblem is one emoji, such as 🦊.")
	}
	return s.update(ctx, scope, func(settings *Settings) {
		key := strconv.FormatInt(patrolID, 10)
		if delete(settings.PatrolEmblems, key); emblem != "" {
			settings.PatrolEmblems[key] = emblem
		}
	})
}
