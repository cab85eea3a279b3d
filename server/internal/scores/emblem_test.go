package scores

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnEmblemIsExactlyOneEmoji(t *testing.T) {
	for _, emoji := range []string{"🦊", "⚜", "⚜️", "👍🏽", "🐻‍❄️", "🐦‍🔥", "🇬🇧", "🏴󠁧󠁢󠁳󠁣󠁴󠁿", "1️⃣", "🏳️‍🌈", "👩🏽‍❤️‍💋‍👨🏻", "\U0001FACE"} {
		assert.True(t, isEmoji(emoji), "%+q", emoji)
	}
	for _, text := range []string{
		"", "A", "1", "狐", "é", "→", ":)", "🦊🦊", "🦊 🦊", "🦊a", "a🦊", "🇬", "🇬🇧🇫🇷", "🏽", "\ufe0f", "\u200d", "🦊\u200d", "🦊\u0301", "🦊\n", "\u202e🦊", "\xff", "<b>",
		strings.Repeat("🦊\u200d", 9) + "🦊",
	} {
		assert.False(t, isEmoji(text), "%+q", text)
	}
}
