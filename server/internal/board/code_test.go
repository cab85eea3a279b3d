package board

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCodesAsPeopleTypeThem(t *testing.T) {
	for _, typed := range []string{"BDWP-HQTK", "bdwphqtk", " Bdwp hqtk\r\n", "b d w p – h q t k", "BDWP\u00a0\u2212HQTK\u200b"} {
		code, _ := ParseCode(typed)
		assert.Equal(t, "BDWP-HQTK", code, typed)
	}
	for _, typed := range []string{"", "BDWP-HQT", "BDWP-HQTKK", "BDWP-HQT0", "BDWP-HQTſ", "BDWP_HQTK", "BDWP-HQTK\x00", "BDWP-HQT\xff"} {
		_, ok := ParseCode(typed)
		assert.False(t, ok, typed)
	}
}

func FuzzParseUserCode(f *testing.F) {
	for _, seed := range []string{NewCode(), "bdwp hqtk", "--------", "BDWP-HQTKB", "\xff", "ᛒDWP‑HQTK"} {
		f.Add(seed)
	}
	form, other := regexp.MustCompile(`^[`+alphabet+`]{4}-[`+alphabet+`]{4}$`), regexp.MustCompile(`[^A-Za-z0-9]`)
	f.Fuzz(func(t *testing.T, typed string) {
		code, ok := ParseCode(typed)
		padded, _ := ParseCode(" -" + typed + "\n")
		require.Equal(t, code, padded)
		if !ok {
			require.Empty(t, code)
			require.NotRegexp(t, form, typed)
			return
		}
		require.Regexp(t, form, code)
		require.Equal(t, strings.ToUpper(other.ReplaceAllString(typed, "")), strings.ReplaceAll(code, "-", ""))
		again, _ := ParseCode(strings.ToLower(code))
		require.Equal(t, code, again)
	})
}
